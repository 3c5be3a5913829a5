import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Hangs in one named way, through hangs.cpp or by itself, and prints READY. Usage: Hangs LIBRARY WAY. Java 8 source.
 * The ways in which the JVM itself waits need -Xbatch -XX:+UseSerialGC.
 */
public class Hangs {
    static final Object REGISTRY = new Object();
    static final ReentrantLock POOL = new ReentrantLock();
    static final CountDownLatch BOTH = new CountDownLatch(2);
    static volatile long sink;
    static volatile boolean looping, collecting;

    static native void lock(int mutex);
    static native void readForever();
    /** Inside a JNI critical region, for ever: sleeps, computes, or locks mutex 0. */
    static native void pinForever(byte[] array, int how);
    static native boolean isPinned();
    /** These print READY and never return, so that they work while the JVM stands still. */
    static native void announceWhenSettled();
    static native void announceWhenBusy();
    static native boolean isAnnouncing();

    static void meet() throws InterruptedException { BOTH.countDown(); BOTH.await(); }
    static void borrow() { POOL.lock(); }
    static void idle() { for (;;) LockSupport.park(); }
    static void awaitAnnouncing() throws InterruptedException { while (!isAnnouncing()) Thread.sleep(1); }
    static void allocate() throws InterruptedException {
        while (!isPinned()) Thread.sleep(1);
        for (;;) sink += new byte[(int) (sink & 1) + 100_000].length;
    }

    static int checksum(int rounds) {
        int sum = 1;
        for (int i = 0; i < rounds; i++) for (int j = 0; j < rounds; j++) sum = sum * 31 + (j ^ sum >>> 7);
        return sum;
    }

    interface Body { void run() throws Exception; }

    static void start(String name, Body body) {
        Thread thread = new Thread(null, () -> {
            try { body.run(); } catch (Exception e) { throw new RuntimeException(e); }
        }, name, 256 << 10);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        switch (args[1]) {
            case "mixed":
                start("hang-monitor", () -> { synchronized (REGISTRY) { meet(); lock(0); } });
                start("hang-mutex", () -> { lock(0); meet(); synchronized (REGISTRY) { sink++; } });
                break;
            case "mutexes":
                start("hang-first", () -> { lock(0); meet(); lock(1); });
                start("hang-second", () -> { lock(1); meet(); lock(0); });
                break;
            case "pool":
                int requests = args.length > 2 ? Integer.parseInt(args[2]) : 200;
                start("hang-owner", () -> { borrow(); readForever(); });
                while (!POOL.isLocked()) Thread.sleep(1);
                for (int i = 0; i < requests; i++) start("request-" + i, Hangs::borrow);
                for (int i = 0; i < requests / 2; i++) start("idle-" + i, Hangs::idle);
                break;
            case "critical":
                start("hang-pinning", () -> pinForever(new byte[16], 0));
                start("hang-allocating", Hangs::allocate);
                break;
            case "critical-busy":
                start("hang-pinning", () -> pinForever(new byte[16], 1));
                start("hang-allocating", Hangs::allocate);
                announceWhenBusy();
            case "critical-cycle":
                start("hang-pinning", () -> { meet(); pinForever(new byte[16], 2); });
                start("hang-allocating", () -> { lock(0); meet(); allocate(); });
                break;
            case "safepoint":
                for (int i = 0; i < 30_000; i++) sink += checksum(20);
                start("hang-loop", () -> {
                    while (!collecting) Thread.sleep(1);
                    looping = true;
                    sink += checksum(Integer.MAX_VALUE - 1);
                });
                start("hang-collector", () -> {
                    awaitAnnouncing();
                    collecting = true;
                    // It must not sleep from here on: a safepoint of the JVM's own would leave it looking idle.
                    for (;;) if (looping) System.gc(); else Thread.yield();
                });
                announceWhenBusy();
        }
        announceWhenSettled();
    }
}
