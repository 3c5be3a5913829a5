import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import sun.misc.Unsafe;

/** More mistakes with native code, and deaths that only look like them. A line of input names one. Needs JDK 11. */
public class Pitfalls {
    /** Keeps its handle when it is closed, and clears a flag. */
    static final class Table implements AutoCloseable {
        private final long peer = make(4000);
        private final AtomicBoolean mine = new AtomicBoolean(true);
        private final CountDownLatch freed = new CountDownLatch(1);
        private boolean lingers;

        long rows(boolean fails) { return count(peer, fails); }
        long ask() { return dispatch(peer); }

        public void close() {
            if (mine.compareAndSet(true, false)) drop(peer);
            freed.countDown();
            while (lingers) LockSupport.park();
        }
    }

    /** Zeroes its handle when it is closed. */
    static final class Cursor implements AutoCloseable {
        private long at = make(24);

        long rows(boolean fails) { return count(at, fails); }
        public void close() { drop(at); at = 0; }
    }

    /** Has no flag at all. */
    static final class Blob {
        private final long data = make(24);

        long rows() { return count(data, false); }
        void end() { drop(data); }
    }

    /** Its handle starts a page, as that of a mapping does, but never was one. */
    static final class Invented {
        private long data = 0x123400000000L;

        long rows() { return count(data, false); }
    }

    /** Its native half points at that of its table. */
    static final class View {
        private final Table table = new Table();
        private final Table spare = new Table();
        private final long peer = link(table.peer);

        long rows(boolean fails) { return countLinked(peer, fails); }
    }

    /** Crashes while it is closed for the first time. */
    static final class Fragile implements AutoCloseable {
        private final long peer = make(24);
        private boolean done;

        public void close() { done = true; count(peer, true); }
    }

    static volatile long sink;
    static byte[] scratch;
    static Object[] neighbours;
    long handle;

    static native long make(int size);
    static native void drop(long handle);
    static native long count(long handle, boolean fails);
    static native long dispatch(long handle);
    static native long link(long handle);
    static native long countLinked(long handle, boolean fails);
    static native int makeNarrow();
    static native long countNarrow(int handle);
    static native long peek(Object with);
    static native void act(String way, Object with);

    void onEvent(String text) { sink = text.length(); }
    void onCall(String text) { act("null", text); }

    static Unsafe unsafe() throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        return (Unsafe) field.get(null);
    }

    static void race() throws Exception {
        Table table = new Table();
        table.lingers = true;
        Thread closer = new Thread(table::close, "closer");
        closer.start();
        table.freed.await();
        while (closer.getState() != Thread.State.WAITING) Thread.yield();
        sink = table.rows(false);
    }

    static long sum(ByteBuffer buffer) { return buffer.getLong(8); }

    static void readHot() throws Exception {
        ByteBuffer whole = ByteBuffer.allocateDirect(40 << 20), part = whole.position(1 << 20).slice();
        for (int i = 0; i < 50_000; i++) sink += sum(part);
        unsafe().invokeCleaner(whole);
        sink = sum(part);
    }

    static void overrunStatic() {
        neighbours = new Object[100];
        scratch = new byte[3000];
        for (int i = 0; i < neighbours.length; i++) neighbours[i] = new int[] {i};
        act("overrun", scratch);
        System.gc();
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        System.out.println("READY");
        String way = new BufferedReader(new InputStreamReader(System.in)).readLine();
        switch (way) {
            case "race": race(); break;
            case "zeroed": { Cursor cursor = new Cursor(); cursor.close(); sink = cursor.rows(false); break; }
            case "no-flag": { Blob blob = new Blob(); blob.end(); sink = blob.rows(); break; }
            case "freed-twice": { Blob blob = new Blob(); blob.end(); blob.end(); break; }
            case "hot-closed": {
                Table table = new Table();
                for (int i = 0; i < 50_000; i++) sink += table.rows(false);
                table.close();
                sink = table.rows(false);
                break;
            }
            case "hot-call": {
                Table table = new Table();
                for (int i = 0; i < 50_000; i++) sink += table.ask();
                table.close();
                sink = table.ask();
                break;
            }
            case "hot-buffer": readHot(); break;
            case "narrow": sink = countNarrow(makeNarrow()); break;
            case "overrun-static": overrunStatic(); break;
            case "tail-call": sink = peek(new Pitfalls()); break;
            case "made-up": sink = new Invented().rows(); break;
            case "open": { Cursor other = new Cursor(); other.close(); sink = new Table().rows(true); break; }
            case "parent": { View view = new View(); view.table.close(); sink = view.rows(false); break; }
            case "not-parent": { View view = new View(); view.spare.close(); sink = view.rows(true); break; }
            case "first-close": new Fragile().close(); break;
            case "past-buffer": act(way, ByteBuffer.allocateDirect(4096)); break;
            default: act(way, new Pitfalls());
        }
    }
}
