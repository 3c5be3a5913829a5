import java.util.ArrayList;
import java.util.List;

/** Zoo for the benchmark. It first grows its heap to -Dheap.gigabytes. */
public class MeasuredZoo {
    static final List<byte[]> BALLAST = new ArrayList<>();

    /** Under -XX:MinHeapFreeRatio=99 each collection commits 100 times what is live. One huge step would be refused. */
    static void growHeap(long bytes) {
        while (Runtime.getRuntime().totalMemory() < bytes) {
            BALLAST.add(new byte[30 << 20]);
            System.gc();
        }
    }

    public static void main(String[] args) throws Exception {
        growHeap(Long.getLong("heap.gigabytes") * 1_000_000_000);
        Zoo.main(args);
    }
}
