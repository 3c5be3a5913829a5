import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Stops threads with known locks and locals, prints READY, then obeys one line of standard input:
 * "crash" crashes at once, "move" first has the collector move everything, "corrupt" has it crash half way, and
 * "dump" has a thread dump crash. Usage: Holdings LIBRARY. Java 8 source.
 */
public class Holdings {
    static final int WARM_UP = 20_000;
    static final List<Thread> THREADS = new ArrayList<>();
    static volatile Object sink;

    static class Mailbox {}
    static class Left {}
    static class Right {}
    static class Scratch { int count; }

    static native void sleepInC(boolean forever);
    static native void enterInC(Object monitor);
    static native void crash();
    static native void dumpThreads();
    static synchronized native void staticInC(boolean forever);
    synchronized native void instanceInC(Holdings other, boolean forever);

    static void park() { for (;;) LockSupport.park(); }

    synchronized void nested(Object first, Object second, boolean forever) {
        synchronized (first) { inner(first, second, forever); }
    }

    static void inner(Object again, Object second, boolean forever) {
        synchronized (second) { synchronized (again) { sleepInC(forever); } }
    }

    static int eliminated(boolean forever) {
        Scratch scratch = new Scratch();
        synchronized (scratch) { scratch.count++; sleepInC(forever); }
        return scratch.count;
    }

    static synchronized void ofClass() { sink = null; }
    static void enter(Object monitor) { synchronized (monitor) { sink = null; } }

    static double values(boolean forever, byte b, char c, short s, int i, long l, float f, double d, String text,
                         int[][] grid, Object nothing, Class<?> type) {
        { String gone = "out of scope"; sink = gone; }
        long wide = 0x1234_5678_9abc_def0L;
        double tenth = -0.1;
        String constant = "\u00e9\ud83d\ude00\n";
        int dead = i * 2;
        sleepInC(forever);
        int later = System.identityHashCode(nothing) + use(constant) + use(text) + use(grid) + use(type);
        return (forever ? 1 : 0) + b + c + s + i + l + f + d + wide + tenth + later;
    }

    /** The JIT has never seen the branch taken, so it leaves it to the interpreter, and drops the dead value. */
    static int trap(int dropped, int kept, boolean forever) {
        if (forever) sleepInC(true);
        return kept;
    }

    static int middle(int dropped, boolean forever) { return trap(7, 9, forever) + 1; }

    static int use(Object value) { sink = value; return 1; }

    static void callValues(boolean forever) {
        values(forever, (byte) -8, '\u20ac', (short) -300, -70_000, -5_000_000_000L, 0.1f, 1e300,
               new String(new char[300]).replace('\0', 'x'), new int[3][1], null, Mailbox.class);
    }

    static class First { static { meet(INITIALIZING); sink = new Second(); } }
    static class Second { static { meet(INITIALIZING); sink = new First(); } }
    static final CountDownLatch INITIALIZING = new CountDownLatch(2);

    /** Its fields hide those of Thread. */
    static class Impostor extends Thread {
        String name = "not the thread's name";
        long tid = -1;
        Impostor() { super("held-\u00e9\u4e16\ud83d\ude00 with a name that is too long for the system"); }
        @Override public void run() { park(); }
    }

    interface Body { void run() throws Exception; }
    interface Warmed { void run(boolean forever) throws Exception; }

    static void meet(CountDownLatch latch) {
        latch.countDown();
        try { latch.await(); } catch (InterruptedException e) { throw new AssertionError(e); }
    }

    static void start(Thread thread) throws Exception {
        thread.setDaemon(true);
        thread.start();
        THREADS.add(thread);
        litter(1000);
    }

    static void start(String name, Body body) throws Exception {
        start(new Thread(() -> {
            try { body.run(); } catch (Exception e) { throw new AssertionError(e); }
        }, new String(("held-" + name).toCharArray())));
    }

    static void startCompiled(String name, Warmed body) throws Exception {
        CountDownLatch warm = new CountDownLatch(1);
        start(name, () -> {
            for (int i = 0; i < WARM_UP; i++) body.run(false);
            warm.countDown();
            body.run(true);
        });
        warm.await();
        settle();
    }

    /** Garbage between the live objects gives a collector a reason to move them. */
    static void litter(int count) { for (int i = 0; i < count; i++) sink = new byte[200]; }

    /** Waits until no thread has moved for a while. */
    static void settle() throws Exception {
        for (Object before = null, now; !(now = places()).equals(before); before = now) Thread.sleep(25);
    }

    static List<String> places() {
        List<String> places = new ArrayList<>();
        for (Thread thread : THREADS) {
            StackTraceElement[] frames = thread.getStackTrace();
            boolean still = thread.getState() != Thread.State.RUNNABLE || frames.length > 0
                    && (frames[0].getMethodName().endsWith("InC") || frames[0].getMethodName().equals("<clinit>"));
            places.add(still ? frames.length + " " + thread.getState() : "moving " + System.nanoTime());
        }
        return places;
    }

    static sun.misc.Unsafe unsafe() throws Exception {
        java.lang.reflect.Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        return (sun.misc.Unsafe) field.get(null);
    }

    static volatile long spins;
    static volatile double drift;

    /** It makes no calls, so a safepoint finds its values in registers. */
    static void spin(Object monitor, int step, long wide, double half, float quarter, String text) {
        synchronized (monitor) {
            while (spins >= 0) {
                spins += step;
                drift = (spins ^ wide) * half + (float) drift * quarter;
                sink = text;
            }
        }
    }

    static void crashInThreadDump(Object locked) throws Exception {
        start("spinning", () -> spin(new Left(), System.nanoTime() > 0 ? 3 : 1, 1L << 40, 2.5, 0.25f, "busy"));
        for (int round = 0; round < 20; round++) {  // long enough for the JIT to finish with it
            for (long before = spins; spins - before < 100_000; ) Thread.sleep(1);
        }
        unsafe().putInt(locked, (long) unsafe().addressSize(), -8);  // its class pointer
        dumpThreads();
        park();
    }

    static void crashInCollector() throws Exception {
        sun.misc.Unsafe unsafe = unsafe();
        Object[] broken = new Object[1], chain = broken;
        for (int i = 0; i < 10; i++) chain = new Object[] {chain};  // so that other objects are copied first
        unsafe.putInt(broken, (long) unsafe.arrayBaseOffset(Object[].class), 8);
        broken = null;
        litter(10_000_000);
        sink = chain;
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        Object array = new int[0], contended = new Left(), inflated = new Right();
        start("nested", () -> new Holdings().nested(array, Mailbox.class, true));
        start("values", () -> callValues(true));
        settle();
        startCompiled("compiled-values", Holdings::callValues);
        Holdings receiver = new Holdings();
        startCompiled("compiled-nested", forever -> receiver.nested(contended, inflated, forever));
        startCompiled("eliminated", Holdings::eliminated);
        Holdings nativeReceiver = new Holdings();
        startCompiled("native", forever -> nativeReceiver.instanceInC(receiver, forever));
        startCompiled("static-native", Holdings::staticInC);
        Object free = new Object();
        start("compiled-blocked", () -> {
            for (int i = 0; i < WARM_UP; i++) enter(free);
            enter(contended);
        });
        startCompiled("deoptimized", forever -> middle(5, forever));
        Runnable lambda = () -> {};
        start("unusual-monitors", () -> { synchronized (lambda) { synchronized (int.class) { park(); } } });
        start("blocked-method", Holdings::ofClass);
        start("blocked-in-jni", () -> enterInC(array));

        Mailbox mailbox = new Mailbox(), notified = new Mailbox();
        start("timed-wait", () -> { synchronized (mailbox) { mailbox.wait(Long.MAX_VALUE); } });
        start("relock", () -> { synchronized (notified) { notified.wait(); } });
        settle();
        start("notifier", () -> { synchronized (notified) { notified.notify(); park(); } });

        CountDownLatch three = new CountDownLatch(3);
        ReentrantLock gate = new ReentrantLock();
        Object left = new Left(), right = new Right();
        start("cycle-a", () -> { synchronized (left) { meet(three); gate.lock(); } });
        start("cycle-b", () -> { gate.lock(); meet(three); synchronized (right) { park(); } });
        start("cycle-c", () -> { synchronized (right) { meet(three); synchronized (left) { park(); } } });
        start("init-first", () -> sink = new First());
        start("init-second", () -> sink = new Second());
        start(new Impostor());
        settle();

        System.out.println("READY");
        String order = new java.io.BufferedReader(new java.io.InputStreamReader(System.in)).readLine();
        if ("move".equals(order)) {
            System.gc();
            litter(20_000);
        }
        if ("corrupt".equals(order)) crashInCollector();
        if ("dump".equals(order)) crashInThreadDump(mailbox);
        crash();
    }
}
