/** Two threads do nothing but fail null checks, which the interpreter leaves to the JVM's handler of faults. Use -Xint. */
public class NullChecks {
    static volatile int sink;
    static NullChecks nothing;
    int field;

    static void fail() {
        for (;;) try { sink = nothing.field; } catch (NullPointerException expected) { sink++; }
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 2; i++) new Thread(NullChecks::fail, "failing-" + i).start();
        Thread.sleep(500);
        System.out.println("READY");
    }
}
