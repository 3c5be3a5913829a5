import java.io.File;

/** Twenty sleeping threads. Prints READY, and once the file "go" exists, has a full collection move their objects. */
public class Compacting {
    static void doze() {
        try { Thread.sleep(Long.MAX_VALUE); } catch (InterruptedException e) { throw new AssertionError(e); }
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 20; i++) {
            Thread thread = new Thread(Compacting::doze, "dozer-" + i);
            thread.start();
            while (thread.getState() != Thread.State.TIMED_WAITING) Thread.sleep(1);
        }
        System.out.println("READY");
        while (!new File("go").exists()) Thread.sleep(10);
        System.gc();
    }
}
