import com.github.luben.zstd.Zstd;
import com.sun.jna.Library;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.UnpooledByteBufAllocator;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.Arrays;
import net.jpountz.lz4.LZ4Factory;
import org.xerial.snappy.Snappy;
import sun.misc.Unsafe;

/** Misuses the real library that a line of input names. Needs JDK 11. */
public class Libraries {
    public interface C extends Library {
        int mmap(long at, long size, int protection, int flags, int file, long offset);
        long strlen(int text);
        long strlen(Pointer text);
    }

    static final class Direct {
        static { Native.register("c"); }
        static native int mmap(long at, long size, int protection, int flags, int file, long offset);
        static native long strlen(int text);
    }

    static final long PLACE = 0x1200654000L;  // The low half of this address is never mapped.
    static final int LARGE = 40 << 20;
    static volatile long sink;

    static ByteBuffer freed() throws Exception {
        ByteBuffer buffer = ByteBuffer.allocateDirect(LARGE);
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        ((Unsafe) field.get(null)).invokeCleaner(buffer);
        return buffer;
    }

    static void jna(String way) {
        C c = Native.load("c", C.class);
        Memory memory = new Memory(LARGE);
        Pointer alias = new Pointer(Pointer.nativeValue(memory));
        sink = c.strlen(alias);
        memory.close();
        switch (way) {
            case "jna-truncated": sink = c.strlen(c.mmap(PLACE, 4096, 3, 0x22, -1, 0)); break;
            case "jna-direct": sink = Direct.strlen(Direct.mmap(PLACE, 4096, 3, 0x22, -1, 0)); break;
            case "jna-closed": sink = c.strlen(memory); break;
            case "jna-alias": sink = c.strlen(alias); break;
            default: sink = c.strlen(null);
        }
    }

    static void netty() {
        ByteBuf buffer = new UnpooledByteBufAllocator(true).directBuffer(LARGE);
        ByteBuffer view = buffer.nioBuffer(0, LARGE);
        view.getLong(0);
        buffer.release();
        sink = view.getLong(4096);
    }

    static void snappy() throws Exception {
        byte[] text = new byte[600];
        Arrays.fill(text, (byte) 'x');
        byte[] packed = Snappy.compress(text);
        Snappy.uncompress(packed);
        Object[] neighbours = new Object[100];
        byte[] out = new byte[64];
        for (int i = 0; i < neighbours.length; i++) neighbours[i] = new int[] {i};
        Snappy.uncompress(packed, 0, packed.length, out, 0);
        System.gc();
        sink = neighbours.length + out.length;
    }

    public static void main(String[] args) throws Exception {
        System.out.println("READY");
        String way = new BufferedReader(new InputStreamReader(System.in)).readLine();
        ByteBuffer out = ByteBuffer.allocateDirect(1 << 16);
        switch (way) {
            case "netty": netty(); break;
            case "snappy": snappy(); break;
            case "lz4": LZ4Factory.nativeInstance().fastCompressor().compress(freed(), 0, 1000, out, 0, 2000); break;
            case "zstd": Zstd.compressBound(1); Zstd.compressDirectByteBuffer(out, 0, 2000, freed(), 0, 1000, 3); break;
            default: jna(way);
        }
    }
}
