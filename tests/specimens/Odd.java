import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.concurrent.CountDownLatch;

/**
 * Parks threads in odd.cpp, prints READY, then has it obey one line of standard input.
 * With a second argument it loads a temporary copy of the library and deletes that, as libraries shipped in jars do.
 */
public class Odd {
    static final CountDownLatch parked = new CountDownLatch(2);

    static native void obey(String order);

    /** Called from C. */
    static void arrived() {
        parked.countDown();
    }

    /** Called from a thread that C made and attached. */
    static void attached() throws InterruptedException {
        arrived();
        Thread.sleep(Long.MAX_VALUE);
    }

    static void start(String name, String order) {
        new Thread(() -> obey(order), name).start();
    }

    public static void main(String[] args) throws Exception {
        if (args.length > 1) {
            Path copy = Files.createTempFile(Paths.get("").toAbsolutePath(), "odd ", ".tmp");
            System.load(Files.copy(Paths.get(args[0]), copy, StandardCopyOption.REPLACE_EXISTING).toString());
            Files.delete(copy);
        } else {
            System.load(args[0]);
        }
        obey("attach");
        start("odd-parked", "park");
        parked.await();
        Thread.sleep(100);
        System.out.println("READY");
        start("odd-crash", new BufferedReader(new InputStreamReader(System.in)).readLine());
        Thread.sleep(Long.MAX_VALUE);
    }
}
