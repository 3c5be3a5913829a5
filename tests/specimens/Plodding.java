import java.io.InputStream;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Is sound but slow: a batch job whose later tasks take minutes, and a child whose output is read now and then. */
public class Plodding {
    public static void main(String[] args) throws Exception {
        ExecutorService batch = Executors.newFixedThreadPool(4);
        for (int i = 0; i < 120; i++) {
            long millis = i < 20 ? 1 : 600_000;
            batch.submit(() -> { Thread.sleep(millis); return null; });
        }
        Process child = new ProcessBuilder("seq", "1000000").start();
        InputStream output = child.getInputStream();
        output.readNBytes(100_000);
        Executors.newSingleThreadExecutor().submit(() -> {
            while (output.read() >= 0) Thread.sleep(1000);
            return null;
        });
        System.out.println("READY");
        child.waitFor();
    }
}
