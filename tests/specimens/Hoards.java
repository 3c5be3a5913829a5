import java.io.InputStream;
import java.io.RandomAccessFile;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/**
 * Holds memory in many ways at once, each with a class of its own. "java Hoards" prints READY.
 * With the argument "loaders", "giant" or "bystander" it prints READY, and runs out of memory after a line of input.
 * Java 8 source.
 */
public class Hoards {
    static final int COUNT = 3000;
    static final String SECRET = "correct-horse-battery";

    static class Item {
        final long[] weight = new long[16];
        final String note = SECRET;
    }

    static final class Own extends Item {}
    static final class Linked extends Item {}
    static final class Ordered extends Item {}
    static final class Sorted extends Item {}
    static final class Shared extends Item {}
    static final class Soft extends Item {}
    static final class Weak extends Item {}
    static final class Local extends Item {}
    static final class Forgotten extends Item {}
    static final class PerThread extends Item {}
    static final class Virtual extends Item {}

    static final class Values {
        boolean z = true;
        byte b = -2;
        char c = 'c';
        short s = -300;
        int i = 70_000;
        long j = -5_000_000_000L;
        float f = 1.5f;
        double d = -2.25;
        short[] shorts = {1, -2, 300};
        int[] large = new int[300_000];
    }

    public static final class Plugin {}

    static final class PluginLoader extends ClassLoader {
        Object load(byte[] code) throws Exception {
            return defineClass("Hoards$Plugin", code, 0, code.length).getConstructor().newInstance();
        }
    }

    static final List<Item> OWN = filled(new ArrayList<>(), Own::new);
    static final List<Item> LINKED = filled(new LinkedList<>(), Linked::new);
    static final Map<Integer, Item> ORDERED = new LinkedHashMap<>();
    static final Map<Integer, Item> SORTED = new TreeMap<>();
    static final List<Item> FIRST = filled(new ArrayList<>(), Shared::new);
    static final List<Item> SECOND = new ArrayList<>(FIRST);
    static final SoftReference<Object> SOFT = new SoftReference<>(filled(new ArrayList<>(), Soft::new));
    static final WeakReference<Object> WEAK = new WeakReference<>(filled(new ArrayList<>(), Weak::new));
    static final WeakReference<Object> ALSO_OWN = new WeakReference<>(OWN.toArray());
    static final ThreadLocal<List<Item>> CACHE = new ThreadLocal<>();
    static final List<ByteBuffer> BUFFERS = new ArrayList<>();
    static final List<Object> PLUGINS = new ArrayList<>();
    static final Values VALUES = new Values();
    static final CountDownLatch FILLED = new CountDownLatch(6);
    static ByteBuffer mapping;

    static List<Item> filled(List<Item> list, java.util.function.Supplier<Item> maker) {
        for (int i = 0; i < COUNT; i++) list.add(maker.get());
        return list;
    }

    static void keepLocal() {
        List<Item> forgotten = filled(new ArrayList<>(), Forgotten::new);
        List<Item> batch = filled(new ArrayList<>(), Local::new);
        FILLED.countDown();
        while (!batch.isEmpty()) LockSupport.park();
    }

    static void keepInVirtualThread() {
        List<Item> batch = filled(new ArrayList<>(), Virtual::new);
        FILLED.countDown();
        while (!batch.isEmpty()) LockSupport.park();
    }

    static void keepPerThread() {
        CACHE.set(new ArrayList<>());
        for (int i = 0; i < COUNT / 4; i++) CACHE.get().add(new PerThread());
        FILLED.countDown();
        for (;;) LockSupport.park();
    }

    static void loadPlugins(int count) throws Exception {
        byte[] code = new byte[4096];
        try (InputStream in = Hoards.class.getResourceAsStream("Hoards$Plugin.class")) {
            code = java.util.Arrays.copyOf(code, in.read(code));
        }
        for (int i = 0; i < count; i++) PLUGINS.add(new PluginLoader().load(code));
    }

    public static void main(String[] args) throws Exception {
        if (args.length > 0) {
            System.out.println("READY");
            System.in.read();
            if (args[0].equals("loaders")) loadPlugins(Integer.MAX_VALUE);
            if (args[0].equals("giant")) PLUGINS.add(new long[1 << 28]);
            Runtime runtime = Runtime.getRuntime();
            while (PLUGINS.size() * 200L < runtime.maxMemory() * 0.6) PLUGINS.add(new Own());
            new Thread(() -> System.out.println(new byte[(int) runtime.maxMemory() / 2].length), "innocent").start();
            return;
        }
        for (int i = 0; i < COUNT; i++) {
            ORDERED.put(i, new Ordered());
            SORTED.put(i, new Sorted());
        }
        for (int i = 0; i < 32; i++) {
            BUFFERS.add(ByteBuffer.allocateDirect(64 << 10));
            BUFFERS.add(BUFFERS.get(2 * i).slice());
        }
        try (RandomAccessFile file = new RandomAccessFile("mapped", "rw")) {
            mapping = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 3 << 20);
        }
        VALUES.large[299_999] = 7;
        loadPlugins(20);
        new Thread(Hoards::keepLocal, "keeper").start();
        for (int i = 0; i < 4; i++) new Thread(Hoards::keepPerThread, "worker-" + i).start();
        try {
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, (Runnable) Hoards::keepInVirtualThread);
        } catch (NoSuchMethodException e) {
            FILLED.countDown();
        }
        FILLED.await();
        System.out.println("READY");
    }
}
