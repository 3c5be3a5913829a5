import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * Prints READY, then obeys one line of standard input. It first provokes each fault that the JVM handles itself, both
 * interpreted and compiled, and prints SURVIVED. Then "jni" and "unsafe" crash that way, "exhaust" fills the heap,
 * and all else exits. Usage: Faults LIBRARY. Java 8 source.
 */
public class Faults {
    static volatile long sink;
    static volatile boolean spinning = true;
    int field;

    static int read(Faults object) { return object.field; }
    static int divide(int divisor) { return 1000 / divisor; }
    static int descend(int depth) { return descend(depth + 1) + 1; }
    static void spin() { while (spinning) sink++; }

    static void provoke() {
        try { sink += read(null); } catch (NullPointerException expected) { sink++; }
        try { sink += divide(0); } catch (ArithmeticException expected) { sink++; }
        try { sink += descend(0); } catch (StackOverflowError expected) { sink++; }
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        System.out.println("READY");
        String order = new BufferedReader(new InputStreamReader(System.in)).readLine();
        provoke();
        Faults object = new Faults();
        for (int i = 1; i < 20_000; i++) sink += read(object) + divide(i);
        provoke();

        Thread spinner = new Thread(Faults::spin);
        spinner.start();
        for (int i = 0; i < 3; i++) {
            Thread.sleep(100);
            System.gc();
        }
        spinning = false;
        spinner.join();
        System.out.println("SURVIVED");

        if ("jni".equals(order)) Zoo.warmThen(2);
        if ("unsafe".equals(order)) Zoo.crashInCompiledCode();
        for (Object[] chain = null; "exhaust".equals(order); ) chain = new Object[] {chain, new byte[1 << 16]};
    }
}
