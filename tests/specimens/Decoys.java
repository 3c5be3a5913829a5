import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.concurrent.locks.LockSupport;

/** Dies in a way that looks like something else, which it reads from standard input. Usage: Decoys LIBRARY PLUGIN */
public class Decoys {
    static volatile long sink;

    static native void act(String way, Object with);

    static void readShrunk() throws Exception {
        RandomAccessFile file = new RandomAccessFile("index.dat", "rw");
        ByteBuffer mapped = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 1 << 20);
        file.setLength(0);
        act("read", mapped);
    }

    static void work() { for (;;) sink++; }

    static void pollAtSafepoints() throws Exception {
        Thread worker = new Thread(Decoys::work, "worker");
        worker.setDaemon(true);
        worker.start();
        for (;;) {
            Thread.sleep(50);
            System.gc();
        }
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        System.out.println("READY");
        String way = new BufferedReader(new InputStreamReader(System.in)).readLine();
        if (way.equals("shrunk")) readShrunk();
        act(way, args[1]);
        if (way.equals("profiler") || way.equals("call-trace")) work();
        if (way.equals("poll")) pollAtSafepoints();
        while (way.equals("mappings")) new Thread(LockSupport::park).start();
    }
}
