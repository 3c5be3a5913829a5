import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.lang.reflect.Proxy;

/** Calls crossings.c through JNA, unloads it, loads another library, and calls it again. */
public class Reloading {
    interface Sums extends Library {
        int sums_add(int left, int right);
    }

    public static void main(String[] args) {
        for (int round = 0; round < 2; round++) {
            Sums sums = Native.load(args[0], Sums.class);
            sums.sums_add(round, 2);
            ((Library.Handler) Proxy.getInvocationHandler(sums)).getNativeLibrary().close();
            NativeLibrary.getInstance("libutil.so.1");
        }
    }
}
