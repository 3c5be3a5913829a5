import java.util.concurrent.locks.LockSupport;

/**
 * Parks 400 threads whose stacks have one size and nearly the same words, then prints READY. They differ in a method,
 * in a line, or in a lock that is held. Java 8 source.
 */
public class Alike {
    static volatile Object escaped; // or the JIT may do away with a lock

    static void rest(long junk) { for (;;) LockSupport.park(); }
    static void left(int way, long junk) { choose(way >> 2, junk * 31); }
    static void right(int way, long junk) { choose(way >> 2, junk * 37); }
    static void locked(int way, long junk) { synchronized (escaped = new Object()) { choose(way >> 2, junk); } }

    static void choose(int way, long junk) {
        if (way <= 1) rest(junk);
        else if ((way & 3) == 0) left(way, junk);
        else if ((way & 3) == 1) left(way, junk + 1);
        else if ((way & 3) == 2) right(way, junk);
        else locked(way, junk);
    }

    public static void main(String[] args) throws Exception {
        Thread[] threads = new Thread[400];
        for (int i = 0; i < threads.length; i++) {
            final int number = i;
            threads[i] = new Thread(() -> choose(16 + number % 16, number), "zoo-" + i);
            threads[i].setDaemon(true);
            threads[i].start();
        }
        for (Thread thread : threads) while (thread.getState() != Thread.State.WAITING) Thread.sleep(10);
        System.out.println("READY");
        System.in.read();
    }
}
