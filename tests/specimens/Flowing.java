import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.util.concurrent.*;

/** Is sound, though its pools are full, its queues are too, and its threads wait for one another. Java 8 source. */
public class Flowing {
    static void several(String name, int threads, Tasks.Body body) {
        for (int i = 0; i < threads; i++) Tasks.start(name + "-" + i, () -> { for (;;) body.run(); });
    }

    static void backlog(Executor pool) {
        for (int i = 0; i < 50; i++) pool.execute(new Runnable() {
            public void run() {
                Tasks.unchecked(() -> Thread.sleep(20)).run();
                pool.execute(this);
            }
        });
    }

    static ServerSocket listen() throws Exception { return new ServerSocket(0, 1, InetAddress.getLoopbackAddress()); }

    public static void main(String[] args) throws Exception {
        backlog(Tasks.pool("backlog", 4));
        ForkJoinPool stealing = Tasks.forkJoin("stealing", 2);
        several("stealing-client", 6, () -> CompletableFuture.runAsync(Tasks.unchecked(() -> Thread.sleep(20)), stealing).join());
        ExecutorService front = Tasks.pool("front", 2), back = Tasks.pool("back", 1);
        several("client", 8, () -> front.submit(() -> back.submit(() -> { Thread.sleep(10); return 1; }).get()).get());
        ScheduledExecutorService timer = Tasks.scheduled("timer");
        timer.scheduleWithFixedDelay(Tasks.unchecked(() -> Thread.sleep(3000)), 0, 1, TimeUnit.MILLISECONDS);
        timer.schedule(Tasks::nothing, 1, TimeUnit.DAYS);

        BlockingQueue<Integer> narrow = new ArrayBlockingQueue<>(1);
        several("producer", 4, () -> narrow.put(1));
        several("consumer", 1, () -> { narrow.take(); Thread.sleep(50); });

        ServerSocket shared = listen(), guarded = listen();
        several("acceptor", 10, shared::accept);
        several("follower", 4, () -> { synchronized (guarded) { guarded.accept(); } });
        ServerSocketChannel channel = ServerSocketChannel.open().bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
        several("channel", 4, channel::accept);
        several("selector", 4, Selector.open()::select);
        several("joiner", 4, Tasks.start("server", new LinkedBlockingQueue<>()::take)::join);
        several("watcher", 4, Tasks.pool("service", 1).submit(listen()::accept)::get);
        Runtime.getRuntime().addShutdownHook(new Thread(Tasks::never));
        Thread.sleep(300);
        System.out.println("READY");
    }
}
