import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;

/** Spreads the environment's SECRET over both heaps, stacks and registers, then dies as it is told. Java 8 source. */
public class Secrets {
    static final List<Object> HOARD = new ArrayList<>();

    static native void spread();
    static native void hold();
    static native void die(byte[] secret);
    static native void jump();
    static native void copy();

    static void guard(String secret, long bits, boolean parks) {
        while (parks) LockSupport.park();
        if (bits == 0) HOARD.add(secret);
    }

    static void start(String name, Runnable body) throws Exception {
        Thread thread = new Thread(body, name);
        thread.setDaemon(true);
        thread.start();
        Thread.sleep(50);
    }

    /** For the programs that Java 8 cannot compile. */
    static void runByName(String program, String library) throws Exception {
        Class.forName(program).getMethod("main", String[].class).invoke(null, (Object) new String[] {library});
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        String secret = System.getenv("SECRET");
        byte[] bytes = secret.getBytes("UTF-8");
        long bits = ByteBuffer.wrap(bytes).order(java.nio.ByteOrder.nativeOrder()).getLong();
        for (int i = 0; i < 2000; i++) {
            HOARD.add(new Object[] {bytes.clone(), secret.toCharArray(), secret.concat("\u20ac"), new long[] {bits}});
        }
        HOARD.add(ByteBuffer.allocateDirect(bytes.length).put(bytes));
        spread();
        start("interpreted", () -> guard(secret, bits, true));
        for (int i = 0; i < 20_000; i++) guard(secret, bits, false);
        start("compiled", () -> guard(secret, bits, true));
        start("native", Secrets::hold);
        for (int i = 0; i < Integer.getInteger("crowd", 0); i++) {
            Thread thread = new Thread(() -> { synchronized (new Object()) { guard(secret, bits, true); } }, "crowd-" + i);
            thread.setDaemon(true);
            thread.start();
            while (thread.getState() != Thread.State.WAITING) Thread.sleep(1);
        }
        System.out.println("READY");
        String[] order = new BufferedReader(new InputStreamReader(System.in)).readLine().split(" ");
        System.setIn(new ByteArrayInputStream(order[1].getBytes("UTF-8")));
        spread();
        if (order[0].equals("Deaths")) Deaths.main(new String[] {args[1]});
        else if (order[0].equals("Endings")) Endings.main(new String[] {args[2]});
        else if (order[0].equals("Misuses")) runByName(order[0], args[3]);
        else if (order[0].equals("Pitfalls")) runByName(order[0], args[4]);
        else if (order[1].equals("jump")) jump();
        else if (order[1].equals("copy")) copy();
        else die(bytes);
    }
}
