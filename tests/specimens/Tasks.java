import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Gets stuck on futures, pools, latches and queues in many ways at once, each with threads of its own name. Those named
 * near-* only come near to a deadlock. It prints what each pool says of itself, then READY. Java 8 source.
 */
public class Tasks {
    interface Body { void run() throws Exception; }

    static final ThreadGroup GROUP = new ThreadGroup("tasks");
    static final Map<String, ThreadPoolExecutor> POOLS = new ConcurrentSkipListMap<>();

    static Runnable unchecked(Body body) {
        return () -> { try { body.run(); } catch (Exception e) { throw new RuntimeException(e); } };
    }

    static Thread start(String name, Body body) {
        Thread thread = new Thread(GROUP, unchecked(body), name, 256 << 10);
        thread.start();
        return thread;
    }

    /** Its threads wrap their workers, as those of most frameworks do. */
    static ThreadFactory named(String name) {
        AtomicInteger made = new AtomicInteger();
        return worker -> new Thread(GROUP, () -> worker.run(), name + "-" + made.getAndIncrement(), 256 << 10);
    }

    static ThreadPoolExecutor pool(String name, int core, int most, BlockingQueue<Runnable> queue) {
        POOLS.put(name, new ThreadPoolExecutor(core, most, 1, TimeUnit.DAYS, queue, named(name)) {});
        return POOLS.get(name);
    }

    static ThreadPoolExecutor pool(String name, int size) { return pool(name, size, size, new LinkedBlockingQueue<>()); }

    static ScheduledThreadPoolExecutor scheduled(String name) {
        ScheduledThreadPoolExecutor pool = new ScheduledThreadPoolExecutor(1, named(name));
        POOLS.put(name, pool);
        return pool;
    }

    static ForkJoinPool forkJoin(String name, int size) {
        AtomicInteger made = new AtomicInteger();
        return new ForkJoinPool(size, pool -> {
            ForkJoinWorkerThread thread = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(pool);
            thread.setName(name + "-" + made.getAndIncrement());
            return thread;
        }, null, false);
    }

    /** Runs the body in so many workers, once all of them have begun. */
    static void occupy(Executor pool, int workers, Body body) throws InterruptedException {
        CountDownLatch begun = new CountDownLatch(workers);
        for (int i = 0; i < workers; i++) pool.execute(unchecked(() -> { begun.countDown(); begun.await(); body.run(); }));
        begun.await();
    }

    static void never() { for (;;) LockSupport.park(); }
    static void nothing() { }
    static Runnable needing(Object monitor) { return () -> { synchronized (monitor) { nothing(); } }; }

    static void holding(String name, java.util.function.Function<Object, Future<?>> submit) {
        Object monitor = new Object();
        start(name, () -> { synchronized (monitor) { submit.apply(monitor).get(); } });
    }

    static void deadlocks() throws Exception {
        ExecutorService own = pool("own", 3), left = pool("left", 2), right = pool("right", 2);
        occupy(own, 3, () -> own.submit(Tasks::nothing).get());
        CountDownLatch both = new CountDownLatch(4);
        occupy(left, 2, () -> { both.countDown(); both.await(); right.submit(Tasks::nothing).get(); });
        occupy(right, 2, () -> { both.countDown(); both.await(); left.submit(Tasks::nothing).get(); });
        ScheduledExecutorService timer = scheduled("timer");
        occupy(timer, 1, () -> timer.schedule(Tasks::nothing, 1, TimeUnit.MILLISECONDS).get());
        ExecutorService stages = pool("stages", 2);
        occupy(stages, 2, () -> CompletableFuture.supplyAsync(() -> 1, stages).thenApply(n -> n + 1).join());
        ExecutorService wrapped = pool("wrapped", 1, 1, new ArrayBlockingQueue<>(5));
        Executor decorated = task -> wrapped.execute(() -> task.run());
        occupy(wrapped, 1, () -> new ExecutorCompletionService<>(decorated).submit(() -> 1).get());
        ExecutorService all = pool("all", 1, 1, new LinkedBlockingDeque<>());
        occupy(all, 1, () -> all.invokeAll(Arrays.<Callable<Integer>>asList(() -> 1, () -> 2)));

        holding("async", monitor -> CompletableFuture.allOf(
                CompletableFuture.completedFuture(1), CompletableFuture.runAsync(needing(monitor), pool("async-runner", 1))));
        holding("stage", monitor -> CompletableFuture.completedFuture(1)
                .thenRunAsync(needing(monitor), pool("stage-runner", 1)).thenCombine(CompletableFuture.completedFuture(1), (a, b) -> b));
        holding("composed", monitor -> CompletableFuture.completedFuture(1)
                .thenCompose(n -> CompletableFuture.runAsync(needing(monitor), pool("composed-runner", 1))));
        holding("forked", monitor -> {
            CompletableFuture<Void> begun = new CompletableFuture<>();
            Future<?> task = forkJoin("forked-runner", 1).submit(() -> { begun.complete(null); needing(monitor).run(); });
            begun.join();
            return task;
        });
        holding("stealing", monitor -> {
            ForkJoinPool pool = forkJoin("stealing-runner", 2);
            unchecked(() -> occupy(pool, 2, needing(monitor)::run)).run();
            return CompletableFuture.runAsync(Tasks::nothing, pool);
        });
    }

    static void nearMisses() throws Exception {
        ExecutorService timed = pool("near-timed", 1), growing = pool("near-growing", 1, 2, new ArrayBlockingQueue<>(5));
        occupy(timed, 1, () -> timed.submit(Tasks::nothing).get(1, TimeUnit.DAYS));
        occupy(growing, 1, () -> growing.submit(Tasks::nothing).get());
        ExecutorService mixed = pool("near-mixed", 2);
        occupy(mixed, 1, () -> Thread.sleep(Long.MAX_VALUE));
        occupy(mixed, 1, () -> mixed.submit(Tasks::nothing).get());
        ScheduledExecutorService later = scheduled("near-later");
        occupy(later, 1, Tasks::never);
        later.schedule(Tasks::nothing, 1, TimeUnit.DAYS);
        holding("near-any", monitor -> CompletableFuture.anyOf(
                new CompletableFuture<>(), CompletableFuture.runAsync(needing(monitor), pool("near-any-runner", 1))));
        holding("near-timeout", monitor -> withTimeout(CompletableFuture.runAsync(needing(monitor), pool("near-timeout-runner", 1))));
    }

    static Future<?> withTimeout(CompletableFuture<?> future) {
        try {
            return (Future<?>) future.getClass().getMethod("orTimeout", long.class, TimeUnit.class).invoke(future, 1, TimeUnit.DAYS);
        } catch (ReflectiveOperationException java8) {
            return new CompletableFuture<>();
        }
    }

    static void others() throws Exception {
        ScheduledExecutorService overdue = scheduled("overdue");
        occupy(overdue, 1, Tasks::never);
        overdue.scheduleAtFixedRate(Tasks::nothing, 0, 1, TimeUnit.SECONDS);
        ExecutorService stuck = pool("stuck", 2);
        Semaphore permits = new Semaphore(1);
        occupy(stuck, 2, () -> permits.acquire(2));
        for (int i = 0; i < 7; i++) stuck.execute(Tasks::nothing);
        start("stuck-client", () -> stuck.submit(Tasks::nothing).get());
        start("latch", new CountDownLatch(3)::await);
        start("promise", new CompletableFuture<>()::get);
        BlockingQueue<Integer> full = new LinkedBlockingQueue<>(4);
        start("putter", () -> { for (;;) full.put(1); });
        BlockingQueue<Integer> lines = new ArrayBlockingQueue<>(2);
        start("logger", () -> { for (;;) lines.put(1); });
        Body ship = () -> { lines.take(); never(); };
        start("shipper", unchecked(unchecked(unchecked(ship)::run)::run)::run); // under wrappers, as in a framework
        start("taker", new LinkedBlockingQueue<>()::take);
        ReentrantLock lock = new ReentrantLock();
        start("gone", lock::lock).join();
        start("orphan", lock::lock);
        for (int i = 0; i < 40; i++) {  // enough for stacks that are alike to share their frames
            String runner = "pair-runner-" + i;
            start("pair-" + i, () -> CompletableFuture.runAsync(Tasks::never, task -> start(runner, task::run)).join());
        }
    }

    static void announceWhenSettled() throws InterruptedException {
        for (int quiet = 0; quiet < 10; Thread.sleep(20)) {
            quiet++;
            for (Thread thread : Thread.getAllStackTraces().keySet()) {
                boolean isOurs = thread.getThreadGroup() == GROUP || thread.getName().contains("-runner-");
                if (isOurs && thread.getState() == Thread.State.RUNNABLE) quiet = 0;
            }
        }
        POOLS.forEach((name, pool) -> System.out.printf(
                "POOL %s %d %d %d%n", name, pool.getPoolSize(), pool.getActiveCount(), pool.getQueue().size()));
        System.out.println("READY");
        never();
    }

    public static void main(String[] args) throws Exception {
        deadlocks();
        nearMisses();
        others();
        announceWhenSettled();
    }
}
