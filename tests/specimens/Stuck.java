import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Hangs in several ways at once on Windows, through stuck.c, and prints READY. Usage: Stuck LIBRARY.
 * The line "safepoint" then stalls the whole JVM; that needs -Xbatch -XX:+UseSerialGC.
 */
public class Stuck {
    static final Object REGISTRY = new Object(), LEFT = new Object();
    static final ReentrantLock RIGHT = new ReentrantLock();
    static final CountDownLatch ALL = new CountDownLatch(9);
    static final String[] NAMES = {"first", "second"};
    static volatile long sink;
    static volatile boolean looping;

    static native void enter(int section);
    static native void lockSlim();
    static native void sleepInC();

    static void meet() throws InterruptedException { ALL.countDown(); ALL.await(); }

    static int checksum(int rounds) {
        int sum = 1;
        for (int i = 0; i < rounds; i++) for (int j = 0; j < rounds; j++) sum = sum * 31 + (j ^ sum >>> 7);
        return sum;
    }

    interface Body { void run() throws Exception; }

    static void start(String name, Body body) {
        Thread thread = new Thread(() -> {
            try { body.run(); } catch (Exception e) { throw new RuntimeException(e); }
        }, name);
        thread.setDaemon(true);
        thread.start();
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        start("stuck-first", () -> { enter(0); meet(); enter(1); });
        start("stuck-second", () -> { enter(1); meet(); enter(0); });
        start("stuck-monitor", () -> { synchronized (REGISTRY) { meet(); enter(2); } });
        start("stuck-section", () -> { enter(2); meet(); synchronized (REGISTRY) { sink++; } });
        start("stuck-left", () -> { synchronized (LEFT) { meet(); RIGHT.lock(); } });
        start("stuck-right", () -> { RIGHT.lock(); meet(); synchronized (LEFT) { sink++; } });
        start("stuck-sleeper", () -> { enter(3); lockSlim(); meet(); sleepInC(); });
        start("stuck-slim", () -> { meet(); lockSlim(); });
        for (int i = 0; i < 30_000; i++) sink += checksum(20);
        meet();
        Thread.sleep(1500);
        System.out.println("READY");
        if (System.in.read() != 's') return;
        start("stuck-loop", () -> { looping = true; sink += checksum(Integer.MAX_VALUE - 1); });
        while (!looping) Thread.yield();
        Thread.sleep(100);
        System.out.println("STALLING");
        System.gc();
    }
}
