/** Prints READY and waits in a method and a thread whose names are not ASCII. Linux cuts the thread's mid-character. */
public class Accents {
    static void größe() {
        System.out.println("READY");
        for (;;) java.util.concurrent.locks.LockSupport.park();
    }

    public static void main(String[] args) {
        new Thread(Accents::größe, "üüüüüüüüüü").start();
    }
}
