import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Virtual threads in every kind of container, with locks and locals. Writes the JVM's own list of them to
 * threads.json, prints READY and waits. Usage: Fibers COUNT. Needs JDK 21, and
 * --add-opens java.base/jdk.internal.misc=ALL-UNNAMED for the class that is behind structured scopes.
 */
public class Fibers {
    static final List<Thread> THREADS = java.util.Collections.synchronizedList(new ArrayList<>());
    static volatile Object sink;
    static volatile long total;

    static class Held {}
    static class Left {}
    static class Right {}

    static void park() { for (;;) LockSupport.park(); }

    static void keep(int depth, String text, long nanos) {
        if (depth > 1) keep(depth - 1, text, nanos);
        else LockSupport.parkNanos(nanos);
        sink = text;
        total += depth + nanos;
    }

    static ThreadFactory named(String name) {
        return task -> {
            Thread thread = Thread.ofVirtual().name(name).unstarted(task);
            THREADS.add(thread);
            return thread;
        };
    }

    static void start(String name, Callable<?> body) {
        named(name).newThread(() -> {
            try { body.call(); } catch (Exception e) { throw new AssertionError(e); }
        }).start();
    }

    /** StructuredTaskScope is a preview API that changes with each release; ThreadFlock is what it is built on. */
    static Object scope(String name, int depth) throws Exception {
        Class<?> type = Class.forName("jdk.internal.misc.ThreadFlock");
        Object flock = type.getMethod("open", String.class).invoke(null, name);
        type.getMethod("start", Thread.class).invoke(flock, named(name + depth).newThread(() -> {
            try { if (depth > 0) scope(name, depth - 1); else park(); } catch (Exception e) { throw new AssertionError(e); }
        }));
        return type.getMethod("awaitAll").invoke(flock);
    }

    static void meet(CountDownLatch latch) throws Exception {
        latch.countDown();
        latch.await();
    }

    static void settle() throws Exception {
        do Thread.sleep(100);
        while (List.copyOf(THREADS).stream().anyMatch(t -> t.getState() == Thread.State.RUNNABLE || !t.isAlive()));
    }

    public static void main(String[] args) throws Exception {
        start("fiber-interpreted", () -> { keep(3, "cold", 1L << 50); return null; });
        settle();
        for (int i = 0; i < 20_000; i++) keep(3, "warm", -i);
        start("fiber-compiled", () -> { keep(3, "hot", 1L << 51); return null; });
        Executors.newThreadPerTaskExecutor(named("fiber-executor")).execute(Fibers::park);
        start("fiber-scope-owner", () -> scope("fiber-scoped-", 1));
        for (int i = Integer.parseInt(args[0]); i > 0; i--) named("").newThread(Fibers::park).start();

        Object held = new Held(), left = new Left(), right = new Right(), mailbox = new Object();
        start("fiber-holder", () -> { synchronized (held) { park(); return null; } });
        start("fiber-waiting", () -> { synchronized (mailbox) { mailbox.wait(); return null; } });
        settle();
        Thread platform = Thread.ofPlatform().daemon().name("platform-blocked").start(() -> { synchronized (held) { park(); } });
        THREADS.add(platform);
        CountDownLatch three = new CountDownLatch(3);
        ReentrantLock gate = new ReentrantLock();
        start("fiber-cycle-a", () -> { synchronized (left) { meet(three); gate.lock(); return null; } });
        start("fiber-cycle-b", () -> { gate.lock(); meet(three); synchronized (right) { return null; } });
        start("fiber-cycle-c", () -> { synchronized (right) { meet(three); synchronized (left) { return null; } } });
        settle();

        if (THREADS.size() < 10_000) {
            ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpThreads(
                    Path.of("threads.json").toAbsolutePath().toString(), HotSpotDiagnosticMXBean.ThreadDumpFormat.JSON);
        }
        System.gc();
        System.out.println("READY");
        System.in.read();
    }
}
