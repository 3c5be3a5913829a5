import com.sun.jna.Callback;
import com.sun.jna.FunctionMapper;
import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Collections;
import java.util.Map;

/** Calls crossings.c through JNA, before and after it reads a line. Java 8 source. */
public class Mapping {
    interface Doubler extends Callback {
        int apply(int value);
    }

    interface Sums extends Library {
        int add(int left, int right);

        int apply(Doubler doubler, int value);
    }

    interface LibC extends Library {
        int strlen(String text);
    }

    static class Direct {
        static native int negate(int value);

        static native int square(int value);

        static int plain() { return 1; }
    }

    static void round(Sums sums, LibC libc, int number) {
        sums.add(number, 2);
        Direct.square(number);
        Direct.negate(number);
        libc.strlen("round " + number);
        sums.apply(value -> 2 * value, number);
    }

    public static void main(String[] args) throws Exception {
        FunctionMapper prefix = (library, method) -> "sums_" + method.getName();
        Map<String, Object> options = Collections.singletonMap(Library.OPTION_FUNCTION_MAPPER, prefix);
        Sums sums = Native.load(args[0], Sums.class, options);
        LibC libc = Native.load("c", LibC.class);
        Native.register(Direct.class, NativeLibrary.getInstance(args[0], options));
        round(sums, libc, 1);
        System.out.println("READY");
        new BufferedReader(new InputStreamReader(System.in)).readLine();
        round(sums, libc, 2);
    }
}
