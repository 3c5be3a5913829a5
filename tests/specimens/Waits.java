import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;

/**
 * Every kind of wait, once in a deadlock and once in a near miss, whose threads' names start with "near".
 * Usage: Waits LIBHANGS LIBWAITS LIBPLUGIN. Java 8 source.
 */
public class Waits {
    // The locks of waits.cpp.
    static final int INIT = 0, GUARD = 1, SELF = 2, TIMED = 3, BACK = 4, ORPHAN = 5, CONDITION = 6, SIGNALLER = 7;
    static final int INHERITING = 8, ROBUST = 9, RECURSIVE = 10, ON_HEAP = 11, JOINED = 12;
    static final int WRITTEN = 0, READ = 1;
    static final Object PLUGINS = new Object();
    static final CountDownLatch LOADING = new CountDownLatch(2), INITIALISING = new CountDownLatch(2);

    static native void lock(int mutex);
    static native void lockForADay(int mutex);
    static native void write(int rwlock);
    static native void read(int rwlock);
    static native void awaitCondition(boolean signalled);
    static native void signalAndLock(int mutex);
    static native void inNativeThread(int first, int second, boolean join);
    static native void open(String library);

    static class Config { static { meet(INITIALISING); lock(INIT); } static void use() {} }
    static class Slow { static { Hangs.idle(); } static void use() {} }

    /** The constructor of plugin.c calls this, with the dynamic loader's lock held. */
    static void register() { meet(LOADING); synchronized (PLUGINS) { Hangs.sink++; } }

    static void meet(CountDownLatch both) {
        both.countDown();
        try { both.await(); } catch (InterruptedException e) { throw new RuntimeException(e); }
    }

    interface Step { void run(Hangs.Body then) throws Exception; }

    static Step entering(Object monitor) { return then -> { synchronized (monitor) { then.run(); } }; }
    static Step taking(Lock lock) { return after(lock::lock); }
    static Step after(Hangs.Body first) { return then -> { first.run(); then.run(); }; }

    /** Each takes what it holds, and once both have, goes on to what it wants. */
    static void cross(String a, Step aHolds, Step aWants, String b, Step bHolds, Step bWants) throws Exception {
        CountDownLatch both = new CountDownLatch(2);
        Hangs.start(a, () -> aHolds.run(() -> { meet(both); aWants.run(Hangs::idle); }));
        Hangs.start(b, () -> bHolds.run(() -> { meet(both); bWants.run(Hangs::idle); }));
        both.await();
    }

    static Thread holding(String name, Step holds, Hangs.Body then) throws Exception {
        Thread[] thread = new Thread[1];
        CountDownLatch held = new CountDownLatch(1);
        Hangs.start(name, () -> holds.run(() -> { thread[0] = Thread.currentThread(); held.countDown(); then.run(); }));
        held.await();
        return thread[0];
    }

    static void several(String name, int count, Step wants) {
        for (int i = 0; i < count; i++) Hangs.start(name + "-" + i, () -> wants.run(Hangs::idle));
    }

    static void joinCycle(String name, long millis) throws Exception {
        Object monitor = new Object();
        Thread[] worker = new Thread[1];
        Step noting = after(() -> worker[0] = Thread.currentThread());
        cross(name + "-joiner", entering(monitor), after(() -> worker[0].join(millis)),
              name + "-worker", noting, entering(monitor));
    }

    static void deadlocks() throws Exception {
        Step left = entering(new Object()), right = entering(new Object());
        cross("twin", left, right, "twin", right, left);

        Step lock = taking(new ReentrantLock());
        ReentrantReadWriteLock table = new ReentrantReadWriteLock();
        cross("write-a", taking(table.writeLock()), lock, "write-b", lock, taking(table.readLock()));
        ReentrantReadWriteLock cache = new ReentrantReadWriteLock();
        holding("upgrade", taking(cache.readLock()), cache.writeLock()::lock);
        joinCycle("join", 0);

        Hangs.start("init-a", Config::use);
        Hangs.start("init-b", () -> { lock(INIT); meet(INITIALISING); Config.use(); });
        INITIALISING.await();

        Step guard = after(() -> lock(GUARD));
        cross("shared-a", after(() -> write(WRITTEN)), guard, "shared-b", guard, after(() -> read(WRITTEN)));
        Hangs.start("behind-writer", () -> write(WRITTEN));
        holding("self", after(() -> lock(SELF)), () -> lock(SELF));

        Step inheriting = after(() -> lock(INHERITING)), robust = after(() -> lock(ROBUST));
        Step other = entering(new Object());
        cross("kinds-a", inheriting, other, "kinds-b", other, inheriting);
        Step heap = after(() -> lock(ON_HEAP));
        holding("attached", robust, () -> { inNativeThread(ON_HEAP, ROBUST, false); heap.run(Hangs::idle); });
        holding("native-joiner", after(() -> lock(JOINED)), () -> inNativeThread(-1, JOINED, true));

        holding("condition-waiter", after(() -> { lock(SIGNALLER); lock(CONDITION); }), () -> awaitCondition(true));
        Hangs.start("condition-signaller", () -> { lock(CONDITION); signalAndLock(SIGNALLER); });
    }

    static void nearMisses() throws Exception {
        ReentrantLock first = new ReentrantLock(), second = new ReentrantLock();
        cross("near-try-a", taking(first), after(() -> second.tryLock(1, TimeUnit.DAYS)),
              "near-try-b", taking(second), taking(first));
        joinCycle("near-join", TimeUnit.DAYS.toMillis(1));
        Step back = after(() -> lock(BACK));
        cross("near-timed-a", back, after(() -> lockForADay(TIMED)), "near-timed-b", after(() -> lock(TIMED)), back);
        holding("near-recursive", after(() -> { lock(RECURSIVE); lock(RECURSIVE); }), Hangs::idle);
        Hangs.start("near-condition", () -> awaitCondition(false));

        // Object.wait gives the monitor up, and waiting on a Thread is not yet joining it.
        Object mailbox = new Object();
        Step outer = entering(new Object());
        holding("near-waiting", outer, () -> { synchronized (mailbox) { mailbox.wait(); } });
        Thread holder = holding("near-holder", entering(mailbox), () -> outer.run(Hangs::idle));
        Hangs.start("near-not-joining", () -> { synchronized (holder) { holder.wait(); } });

        several("near-init", 2, after(Slow::use));
        holding("near-reader", after(() -> read(READ)), Hangs::idle);
        Hangs.start("near-writer", () -> write(READ));
        holding("near-gone", after(() -> lock(ORPHAN)), () -> {}).join();
        Hangs.start("near-orphan", () -> lock(ORPHAN));
        Hangs.start("near-critical", () -> Hangs.pinForever(new byte[16], 0));

        ExecutorService pool = Executors.newFixedThreadPool(6, task -> new Thread(task, "near-pool"));
        for (int i = 0; i < 6; i++) pool.submit(() -> {});
        several("near-permit", 4, after(new Semaphore(0)::acquire));
        several("near-latch", 4, after(new CountDownLatch(1)::await));
    }

    static void contention() throws Exception {
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        Socket silent = new Socket(server.getInetAddress(), server.getLocalPort());
        Step connection = taking(new ReentrantLock()), session = entering(new Object());
        holding("chain-end", connection, () -> { silent.getInputStream().read(); server.close(); });
        holding("chain-middle", session, () -> connection.run(Hangs::idle));
        several("chain-client", 6, session);

        StampedLock stamped = new StampedLock();
        stamped.writeLock();
        several("stamped", 4, after(stamped::writeLock));
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        System.load(args[1]);
        System.gc();  // so that none is needed while "near-critical" is in its region
        deadlocks();
        contention();
        nearMisses();
        // No native method can be linked once the loader's lock is held for good, so that comes last.
        Hangs.start("loader-a", () -> { Hangs.awaitAnnouncing(); open(args[2]); });
        holding("loader-b", entering(PLUGINS), () -> { meet(LOADING); open(args[1]); });
        Hangs.announceWhenSettled();
    }
}
