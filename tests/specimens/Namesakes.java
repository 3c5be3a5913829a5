import java.util.concurrent.CountDownLatch;

/** Three blocked threads called "worker": two are deadlocked, and the last is a bystander. */
public class Namesakes {
    static final Object LEFT = new Object(), RIGHT = new Object(), GATE = new Object();
    static final CountDownLatch BOTH_HOLD = new CountDownLatch(2);

    static void meet() {
        BOTH_HOLD.countDown();
        while (BOTH_HOLD.getCount() > 0) Thread.yield();
    }

    static void leftThenRight() {
        synchronized (LEFT) {
            meet();
            synchronized (RIGHT) { meet(); }
        }
    }

    static void rightThenLeft() {
        synchronized (RIGHT) {
            meet();
            synchronized (LEFT) { meet(); }
        }
    }

    static void standBy() {
        synchronized (GATE) { meet(); }
    }

    public static void main(String[] args) throws Exception {
        Thread[] workers = {
            new Thread(Namesakes::leftThenRight, "worker"),
            new Thread(Namesakes::rightThenLeft, "worker"),
            new Thread(Namesakes::standBy, "worker"),
        };
        synchronized (GATE) {
            for (Thread worker : workers) worker.start();
            for (Thread worker : workers) {
                while (worker.getState() != Thread.State.BLOCKED || BOTH_HOLD.getCount() > 0) Thread.sleep(5);
            }
            System.out.println("READY");
            System.in.read();
        }
    }
}
