import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntUnaryOperator;

/**
 * Threads that stand still, "still-*", while others change all around them. Usage: Turmoil LIBRARY [ACTIVITY...].
 * Each line of input starts one more activity, and is answered with the counts so far. Java 8 source.
 */
public class Turmoil {
    static native boolean signalSelf();
    static native void waitInKernel();

    static class Even { }
    static class Odd { }

    /** Loaded, compiled and unloaded again and again. */
    public static class Passing implements IntUnaryOperator {
        static int inner(int n) { return n * 31 + 7; }
        static int outer(int n) { return inner(n) ^ inner(n >> 3); }
        public int applyAsInt(int rounds) {
            int sum = 0;
            for (int i = 0; i < rounds; i++) sum += outer(i);
            return sum;
        }
    }

    static final Object[] kept = new Object[4096];
    static volatile Object nothing;
    static volatile long faults, signals, wrongSignals, sink;

    static void hold(int depth, Object lock) {
        if (depth > 0) hold(depth - 1, lock);
        else synchronized (lock) { for (;;) LockSupport.park(); }
    }

    /** With its compilation forbidden, each call takes a SIGSEGV. */
    static void fault() {
        try { sink += ((int[]) nothing).length; } catch (NullPointerException e) { faults++; }
    }

    static void compile() throws Exception {
        URL[] here = {Turmoil.class.getProtectionDomain().getCodeSource().getLocation()};
        try (URLClassLoader loader = new URLClassLoader(here, null)) {
            sink += ((IntUnaryOperator) loader.loadClass("Turmoil$Passing").newInstance()).applyAsInt(2_000_000);
        }
    }

    static void step(String activity) throws Exception {
        switch (activity) {
            case "allocate": kept[(int) (sink++ & 4095)] = new byte[500]; break;
            case "collect": System.gc(); Thread.sleep(5); break;
            case "compile": compile(); break;
            case "spawn": start("brief", () -> sink++).join(); break;
            case "fault": fault(); break;
            case "signal": if (signalSelf()) signals++; else wrongSignals++; break;
            case "stick": waitInKernel(); break;
            default: throw new IllegalArgumentException(activity);
        }
    }

    static void begin(String activity) {
        start(activity, () -> {
            try { for (;;) step(activity); } catch (Exception e) { throw new AssertionError(e); }
        });
    }

    static Thread start(String name, Runnable body) {
        Thread thread = new Thread(null, body, name, 256 << 10);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        for (int i = 0; i < 20; i++) {
            int depth = i;
            Object lock = i % 2 == 0 ? new Even() : new Odd();
            Thread owner = start("still-owner-" + i, () -> hold(depth, lock));
            while (owner.getState() != Thread.State.WAITING) Thread.yield();
            Thread waiter = start("still-waiter-" + i, () -> hold(depth, lock));
            while (waiter.getState() != Thread.State.BLOCKED) Thread.yield();
        }
        for (int i = 1; i < args.length; i++) begin(args[i]);
        System.out.println("READY");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            if (!line.isEmpty()) begin(line);
            System.out.println("faults " + faults + " signals " + signals + " wrong " + wrongSignals + " COUNTED");
        }
    }
}
