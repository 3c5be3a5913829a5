/** The virtual thread "churn" runs step0 -> step1 -> step2 -> step3 and yields there, for ever. JDK 21 or later. */
public class Yielding {
    static volatile int sink;

    static void step0() { for (int n = 0; ; n++) sink = step1(n); }
    static int step1(int n) { return step2(n) + 1; }
    static int step2(int n) { return step3(n) + 1; }
    static int step3(int n) { Thread.yield(); return n; }

    public static void main(String[] args) throws Exception {
        Thread.ofVirtual().name("churn").start(Yielding::step0);
        while (sink < 20_000) Thread.sleep(10);
        System.out.println("READY");
        System.in.read();
    }
}
