import java.util.ArrayList;
import java.util.List;

/** Zoo for the benchmark. It prints each pause that it suffers, and can first grow its heap to -Dheap.gigabytes. */
public class MeasuredZoo {
    static final List<byte[]> BALLAST = new ArrayList<>();

    /** Under -XX:MinHeapFreeRatio=99 each collection commits 100 times what is live. One huge step would be refused. */
    static void growHeap(long bytes) {
        while (Runtime.getRuntime().totalMemory() < bytes) {
            BALLAST.add(new byte[30 << 20]);
            System.gc();
        }
    }

    static void reportPauses() throws InterruptedException {
        for (long before = System.nanoTime(); ; before = System.nanoTime()) {
            Thread.sleep(1);
            long milliseconds = (System.nanoTime() - before) / 1_000_000;
            if (milliseconds > 2) System.out.println("PAUSE " + milliseconds);
        }
    }

    public static void main(String[] args) throws Exception {
        long gigabytes = Long.getLong("heap.gigabytes", 0);
        if (gigabytes > 0) growHeap(gigabytes * 1_000_000_000);
        else Zoo.start("clock", MeasuredZoo::reportPauses);
        Zoo.main(args);
    }
}
