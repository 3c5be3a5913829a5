import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.lang.ref.Cleaner;
import java.util.concurrent.*;

/** Blocks two carriers, or a Cleaner, in one named way. Usage: Pinning WAY. Java 21 source. */
public class Pinning {
    static final CountDownLatch BEGUN = new CountDownLatch(2);

    // A class's initialiser pins its thread on every JDK.
    static Tasks.Body inInitialiser;
    static class First { static { Tasks.unchecked(inInitialiser).run(); } }
    static class Second { static { Tasks.unchecked(inInitialiser).run(); } }

    static void pin(int carriers, Tasks.Body body) throws Exception {
        inInitialiser = () -> { BEGUN.countDown(); body.run(); };
        Thread.ofVirtual().name("pinned-0").start(First::new);
        if (carriers > 1) Thread.ofVirtual().name("pinned-1").start(Second::new);
        else BEGUN.countDown();
        BEGUN.await();
        for (int i = 0; i < 5; i++) Thread.ofVirtual().start(Tasks::never);
    }

    static void deadlockThroughFutures() {
        CompletableFuture<Future<?>> first = new CompletableFuture<>();
        ExecutorService each = Executors.newThreadPerTaskExecutor(Thread.ofVirtual().name("task-", 0).factory());
        first.complete(each.submit(() -> each.submit(() -> first.join().get()).get()));
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("jdk.virtualThreadScheduler.parallelism", "2");
        System.setProperty("jdk.virtualThreadScheduler.maxPoolSize", "2");
        switch (args[0]) {
            case "latch" -> pin(2, () -> new CountDownLatch(1).await());
            case "sleep" -> pin(2, () -> Thread.sleep(Long.MAX_VALUE));
            case "read" -> pin(2, () -> new FileInputStream(FileDescriptor.in).read());
            case "one" -> pin(1, Tasks::never);
            case "futures" -> deadlockThroughFutures();
            case "cleaner" -> {
                Cleaner cleaner = Cleaner.create();
                for (int i = 0; i < 10; i++) cleaner.register(new Object(), Tasks::never);
                System.gc();
            }
            default -> throw new IllegalArgumentException(args[0]);
        }
        Tasks.announceWhenSettled();
    }
}
