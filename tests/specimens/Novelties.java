import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/**
 * What the newest JDKs do in their own way, then READY. Needs JDK 21.
 * Two virtual threads deadlock through the initialisation of a class, for which a JDK from 26 on unmounts the waiter.
 * "new-scalar" holds a lock and locals beside objects that were never allocated.
 * "new-spinner" holds an inflated monitor and keeps running; exclude Novelties::spin from compilation.
 */
public class Novelties {
    static class Gate {}
    static class Inflated {}
    static class Pair { int first, second; }

    static final Object GATE = new Gate();
    static final CountDownLatch HELD = new CountDownLatch(1), BEGUN = new CountDownLatch(1);
    static volatile long sink;
    static volatile boolean stop, spinning;

    static class Slow {
        static int value;
        static {
            BEGUN.countDown();
            synchronized (GATE) { value = 1; }
        }
    }

    static void await(CountDownLatch latch) {
        try { latch.await(); } catch (InterruptedException e) { throw new AssertionError(e); }
    }

    static void pause() { while (stop) LockSupport.park(); }

    static int scalar(int before, String after) {
        Pair one = new Pair(), other = new Pair();
        one.first = before;
        other.second = before + 1;
        synchronized (other) { pause(); }
        return one.first + other.second + before + after.length();
    }

    static void spin(Object monitor) {
        synchronized (monitor) {
            try { monitor.wait(1); } catch (InterruptedException e) { throw new AssertionError(e); }
            while (stop) spinning = true;
        }
    }

    static void settle(Thread thread) throws Exception {
        StackTraceElement[] last;
        do {
            last = thread.getStackTrace();
            Thread.sleep(200);
        } while (last.length == 0 || !java.util.Arrays.equals(last, thread.getStackTrace()));
    }

    public static void main(String[] args) throws Exception {
        Thread waiter = Thread.ofVirtual().name("new-waiter").start(() -> {
            synchronized (GATE) {
                HELD.countDown();
                await(BEGUN);
                sink = Slow.value;
            }
        });
        await(HELD);
        Thread initializer = Thread.ofVirtual().name("new-initializer").start(() -> sink = Slow.value);
        await(BEGUN);
        for (int i = 0; i < 20_000; i++) sink += scalar(i, "warm");
        stop = true;
        Thread scalar = Thread.ofPlatform().daemon().name("new-scalar").start(() -> sink = scalar(7, "kept"));
        while (initializer.getState() != Thread.State.BLOCKED || scalar.getState() != Thread.State.WAITING) Thread.sleep(5);
        settle(waiter);
        Thread.ofPlatform().daemon().name("new-spinner").start(() -> spin(new Inflated()));
        while (!spinning) Thread.sleep(5);
        System.out.println("READY");
        System.in.read();
    }
}
