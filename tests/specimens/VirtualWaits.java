import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.ReentrantLock;

/** Virtual threads in deadlocks, in a queue for a lock, and in near misses. Usage: VirtualWaits LIBHANGS. */
public class VirtualWaits {
    static Thread virtual(String name, Hangs.Body body) {
        return Thread.ofVirtual().name(name).start(() -> {
            try { body.run(); } catch (Exception e) { throw new RuntimeException(e); }
        });
    }

    static void meet(CountDownLatch both) throws InterruptedException { both.countDown(); both.await(); }

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "8");
        System.load(args[0]);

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
