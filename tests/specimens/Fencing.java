/** Has threads change state during many safepoints, which on JDK 8 makes them fault on a protected page. */
public class Fencing {
    public static void main(String[] args) {
        for (int i = 0; i < 3; i++) {
            Thread thread = new Thread(() -> { for (;;) "text".intern(); });
            thread.setDaemon(true);
            thread.start();
        }
        for (int i = 0; i < 300; i++) Thread.getAllStackTraces();
    }
}
