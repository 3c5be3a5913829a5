import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.ReentrantLock;

/** Virtual threads in deadlocks, in a queue for a lock, and in near misses. Usage: VirtualWaits LIBHANGS [starved]. */
public class VirtualWaits {
    static Thread virtual(String name, Hangs.Body body) {
        return Thread.ofVirtual().name(name).start(() -> {
            try { body.run(); } catch (Exception e) { throw new RuntimeException(e); }
        });
    }

    static void meet(CountDownLatch both) throws InterruptedException { both.countDown(); both.await(); }

    static final ReentrantLock SHARED = new ReentrantLock();

    // A thread that initialises a class is pinned in every release.
    static class First { static { SHARED.lock(); } static void use() {} }
    static class Second { static { SHARED.lock(); } static void use() {} }

    /** The lock ends up free, but the thread that it wakes gets neither of the two carriers. */
    static void starve() throws Exception {
        SHARED.lock();
        Thread first = virtual("first-in-line", SHARED::lock);
        while (first.getState() != Thread.State.WAITING) Thread.sleep(1);
        Thread[] pinned = {virtual("pinned-0", First::use), virtual("pinned-1", Second::use)};
        for (Thread thread : pinned) while (thread.getState() != Thread.State.WAITING) Thread.sleep(1);
        SHARED.unlock();
        Hangs.announceWhenSettled();
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", args.length > 1 ? "2" : "8");
        System.load(args[0]);
        if (args.length > 1) starve();

        ReentrantLock left = new ReentrantLock(), right = new ReentrantLock();
        CountDownLatch unmounted = new CountDownLatch(2);
        virtual("unmounted-a", () -> { left.lock(); meet(unmounted); right.lock(); });
        virtual("unmounted-b", () -> { right.lock(); meet(unmounted); left.lock(); });

        Object monitor = new Object();
        CountDownLatch pinned = new CountDownLatch(2);
        virtual("pinned", () -> { synchronized (monitor) { meet(pinned); Hangs.lock(0); } });
        Hangs.start("platform", () -> { Hangs.lock(0); meet(pinned); synchronized (monitor) { Hangs.sink++; } });

        ReentrantLock result = new ReentrantLock();
        Hangs.start("joiner", () -> { result.lock(); virtual("joined", result::lock).join(); });

        ReentrantLock pool = new ReentrantLock();
        virtual("sleeper", () -> { pool.lock(); Thread.sleep(86_400_000); });
        while (!pool.isLocked()) Thread.sleep(1);
        for (int i = 0; i < 50; i++) virtual("request-" + i, pool::lock);

        ReentrantLock first = new ReentrantLock(), second = new ReentrantLock();
        CountDownLatch near = new CountDownLatch(2);
        virtual("near-a", () -> { first.lock(); meet(near); second.tryLock(1, java.util.concurrent.TimeUnit.DAYS); });
        virtual("near-b", () -> { second.lock(); meet(near); first.lock(); });
        var queue = new LinkedBlockingQueue<Object>();
        var executor = Executors.newVirtualThreadPerTaskExecutor();
        for (int i = 0; i < 20; i++) executor.submit(queue::take);
        Hangs.announceWhenSettled();
    }
}
