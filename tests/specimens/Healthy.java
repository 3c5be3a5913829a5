import java.io.ByteArrayOutputStream;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.zip.GZIPOutputStream;

/** Works hard, and for ever comes as near to each kind of hang as a sound program can. Java 8 source. */
public class Healthy {
    static final ReentrantLock LEFT = new ReentrantLock(), RIGHT = new ReentrantLock();
    static final ReentrantReadWriteLock TABLE = new ReentrantReadWriteLock();
    static final Object OUTER = new Object(), INNER = new Object();
    static volatile Object sink;

    static void repeat(String name, int threads, Hangs.Body round) {
        for (int i = 0; i < threads; i++) Hangs.start(name + "-" + i, () -> { for (;;) round.run(); });
    }

    static void backOff(ReentrantLock first, ReentrantLock second) throws InterruptedException {
        first.lock();
        Thread.sleep(1);
        if (second.tryLock(5, TimeUnit.MILLISECONDS)) second.unlock();
        first.unlock();
    }

    public static void main(String[] args) throws Exception {
        byte[] noise = new byte[1 << 16];
        new java.util.Random(1).nextBytes(noise);
        for (int i = 0; i < 30_000; i++) sink = Hangs.checksum(20);
        repeat("loop", 2, () -> sink = Hangs.checksum(1500));
        repeat("allocate", 1, () -> sink = new byte[100_000]);
        repeat("collect", 1, () -> { System.gc(); Thread.sleep(10); });
        repeat("compress", 1, () -> {  // inside a JNI critical region
            try (GZIPOutputStream out = new GZIPOutputStream(new ByteArrayOutputStream(), 1 << 16)) { out.write(noise); }
        });
        repeat("forwards", 2, () -> backOff(LEFT, RIGHT));
        repeat("backwards", 2, () -> backOff(RIGHT, LEFT));
        repeat("nested", 4, () -> { synchronized (OUTER) { synchronized (INNER) { INNER.wait(1); } } });
        repeat("read", 3, () -> { TABLE.readLock().lock(); Thread.sleep(1); TABLE.readLock().unlock(); });
        repeat("write", 2, () -> { TABLE.writeLock().lock(); Thread.sleep(1); TABLE.writeLock().unlock(); });
        repeat("join", 1, () -> { Thread brief = new Thread(() -> {}); brief.start(); brief.join(); });
        ExecutorService pool = Executors.newFixedThreadPool(8);
        repeat("submit", 1, () -> pool.submit(() -> { Thread.sleep(1); return null; }).get());
        System.out.println("READY");
        Hangs.idle();
    }
}
