import java.io.*;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadInfo;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

/** Waits that a thread dump can show, beside others that only look like them. It dumps itself on "bean". */
public class Dumped {
    interface Job { void run() throws Exception; }
    static final class Ledger {}
    static final class Mailbox {}
    static final class Worker extends Thread {
        Worker(Runnable job, String name) { super(job, name); }
    }

    static final Ledger LEDGER = new Ledger();
    static final CountDownLatch NEVER = new CountDownLatch(1);
    static final CyclicBarrier INITIALIZING = new CyclicBarrier(2);
    static volatile long sink;

    static class First { static { meet(INITIALIZING); Second.touch(); } static void touch() {} }
    static class Second { static { meet(INITIALIZING); First.touch(); } static void touch() {} }

    public static void main(String[] arguments) throws Exception {
        deadlocks();
        lookAlikes();
        Thread owner = start("ledger-owner", () -> { synchronized (LEDGER) { NEVER.await(); } });
        settle(owner, Thread.State.WAITING);
        for (int i = 0; i < 5; i++) settle(start("request-" + i, Dumped::post), Thread.State.BLOCKED);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("READY");
        for (String order; (order = input.readLine()) != null; System.out.println("DONE")) obey(order);
    }

    static void obey(String order) throws Exception {
        if (order.equals("bean")) {
            for (ThreadInfo one : ManagementFactory.getThreadMXBean().dumpAllThreads(true, true)) System.out.print(one);
        } else if (order.equals("grow")) {
            for (int i = 0; i < 12; i++) settle(start("late-" + ++sink, Dumped::post), Thread.State.BLOCKED);
        } else if (order.equals("spin")) {
            start("spinner", Dumped::spin);
            for (long before = sink; sink == before; ) Thread.sleep(1);
        } else if (order.equals("virtual")) {
            virtual();
        }
    }

    static void deadlocks() throws Exception {
        Object a = new Object(), b = new Object();
        CyclicBarrier monitors = new CyclicBarrier(2), locks = new CyclicBarrier(2);
        start("monitor \"a\" #1", () -> both(a, b, monitors));
        start("monitor-b", () -> both(b, a, monitors));
        Lock c = new ReentrantLock(), d = new ReentrantLock();
        start("twin", () -> { c.lock(); meet(locks); d.lock(); });
        start("twin", () -> { d.lock(); meet(locks); c.lock(); });
        start("init-a", () -> First.touch());
        start("init-b", () -> Second.touch());
        Object joined = new Object();
        start("joiner", () -> { synchronized (joined) { start("joined", () -> { synchronized (joined) { sink++; } }).join(); } });
    }

    static void lookAlikes() throws Exception {
        Lock e = new ReentrantLock(), f = new ReentrantLock();
        CyclicBarrier timed = new CyclicBarrier(2);
        start("timed-a", () -> { e.lock(); meet(timed); f.tryLock(1, TimeUnit.DAYS); });
        start("timed-b", () -> { f.lock(); meet(timed); e.tryLock(1, TimeUnit.DAYS); });
        // Each sleeper's dump says that it has locked the mailbox, which only the postman holds.
        Mailbox box = new Mailbox();
        for (int i = 0; i < 2; i++) settle(start("sleeper-" + i, () -> { synchronized (box) { box.wait(); } }), Thread.State.WAITING);
        settle(start("postman", () -> { synchronized (box) { box.notify(); NEVER.await(); } }), Thread.State.WAITING);
        ExecutorService idle = Executors.newFixedThreadPool(3);
        for (int i = 0; i < 3; i++) idle.submit(() -> 1).get();
    }

    static void virtual() throws Exception {
        ExecutorService each = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        for (int i = 0; i < 4; i++) each.submit(() -> { NEVER.await(); return 1; });
        Object g = new Object(), h = new Object();
        CyclicBarrier virtuals = new CyclicBarrier(2);
        each.submit(() -> both(g, h, virtuals));
        each.submit(() -> both(h, g, virtuals));
        each.submit(() -> { Pinning.touch(); });
    }

    static class Pinning { static { try { NEVER.await(); } catch (InterruptedException e) { } } static void touch() {} }

    static void both(Object outer, Object inner, CyclicBarrier barrier) {
        synchronized (outer) { meet(barrier); synchronized (inner) { sink++; } }
    }

    static void post() { synchronized (LEDGER) { sink++; } }

    static void spin() { for (;;) sink++; }

    static void meet(CyclicBarrier barrier) {
        try { barrier.await(); } catch (Exception e) { throw new IllegalStateException(e); }
    }

    static void settle(Thread thread, Thread.State state) throws InterruptedException {
        while (thread.getState() != state) Thread.sleep(1);
    }

    static Thread start(String name, Job job) {
        Thread thread = new Worker(() -> { try { job.run(); } catch (Exception e) { throw new IllegalStateException(e); } }, name);
        thread.start();
        return thread;
    }
}
