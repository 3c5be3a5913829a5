import java.util.concurrent.locks.LockSupport;

/** Parks virtual threads whose stacks follow from their numbers. Usage: Crowd COUNT. Needs JDK 21 or later. */
public class Crowd {
    static void left() { for (;;) LockSupport.park(); }
    static void right() { for (;;) LockSupport.park(); }

    static void descend(int depth, int number) {
        if (depth > 0) descend(depth - 1, number);
        else if (number % 3 == 0) left();
        else right();
    }

    public static void main(String[] args) throws Exception {
        Thread[] crowd = new Thread[Integer.parseInt(args[0])];
        for (int i = 0; i < crowd.length; i++) {
            int number = i;
            crowd[i] = Thread.ofVirtual().name("crowd-" + i).start(() -> descend(number % 10, number));
        }
        for (Thread thread : crowd) while (thread.getState() != Thread.State.WAITING) Thread.sleep(1);
        System.out.println("READY");
        System.in.read();
    }
}
