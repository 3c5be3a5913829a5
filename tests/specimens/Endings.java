import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Proxy;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;

/** The ways to die that Deaths.java lacks, and those that mislead. Most are in endings.cpp. Java 8 source. */
public class Endings {
    static native void end(String way);

    int size;
    static volatile long sink;
    static volatile boolean never;

    static int sizeOf(Endings endings) { return endings.size; }

    /** The compiled null check is a load that faults, which the JVM's handler would turn into an exception. */
    static void checkNull(String handler) {
        Endings endings = new Endings();
        for (int i = 0; i < 200_000; i++) sink += sizeOf(endings);
        end(handler);
        try { sizeOf(null); } catch (NullPointerException expected) { end("null-write"); }
    }

    static long spin(int rounds) {
        long sum = 0;
        for (int i = 0; i < rounds; i++) sum += sum / (i | 1) / (i | 3) / (i | 5) + i;
        return sum;
    }

    static void missSafepoint() throws Exception {
        for (int i = 0; i < 20_000; i++) sink += spin(100);
        new Thread(() -> { for (;;) sink += spin(Integer.MAX_VALUE - 1); }, "spinner").start();
        for (;;) { Thread.sleep(50); System.gc(); }
    }

    static void faultTogether() {
        for (int i = 0; i < 3; i++) new Thread(() -> end("together"), "faulter-" + i).start();
    }

    static void exhaustMetaspace() {
        List<Object> hoard = new ArrayList<>();
        Class<?>[] types = {Runnable.class};
        for (;;) hoard.add(Proxy.newProxyInstance(new URLClassLoader(new URL[0]), types, (p, m, a) -> null));
    }

    static void exhaustNativeMemory() {
        end("limit-memory");
        sink = new byte[16 << 20].length;
    }

    static void victim() { sink++; }
    static void compileMe(boolean calls) { if (calls) victim(); }

    static void crashCompiler() {
        compileMe(true);
        end("damage-victim");
        for (;;) compileMe(never);
    }

    static int dive(int depth) { return dive(depth + 1) + 1; }

    static void repeat(String name, Runnable body) {
        new Thread(null, () -> { for (;;) try { body.run(); } catch (Throwable expected) { sink++; } }, name, 1 << 18).start();
    }

    /** No way to die: each thread keeps causing a signal that the JVM handles, or an exception that is caught. */
    static void stayHealthy() {
        repeat("nulls", () -> sizeOf(null));
        repeat("zeros", () -> sink = 1 / (never ? 1 : 0));
        repeat("overflows", () -> dive(0));
        repeat("catches", () -> end("catch-all"));
        repeat("collects", System::gc);
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        if (args.length > 1) stayHealthy();
        System.out.println("READY");
        String way = new BufferedReader(new InputStreamReader(System.in)).readLine();
        if (way.startsWith("handler-")) checkNull(way);
        else if (way.equals("safepoint")) missSafepoint();
        else if (way.equals("together")) faultTogether();
        else if (way.equals("metaspace")) exhaustMetaspace();
        else if (way.equals("native-memory")) exhaustNativeMemory();
        else if (way.equals("compiler")) crashCompiler();
        else if (way.equals("internal")) throw new IllegalMonitorStateException("on purpose");
        else end(way);
    }
}
