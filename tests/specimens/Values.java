import java.util.concurrent.locks.LockSupport;

/**
 * Compiled methods that take value objects, and so enlarge their frames. Needs JDK 28 and --enable-preview.
 * "values-platform" and "values-virtual" park under them, and "churn" runs through them for ever. Prints READY.
 */
public class Values {
    value record Wide(long a, long b, long c, long d, long e, long f, long g, long h) {}
    value record Small(short x, byte y) {}

    static class Holder {
        Small flat = new Small((short) 3, (byte) 4);
        Integer boxed = 5;
        Integer absent;
        Small[] smalls = {flat, null};
        String after = "after";
    }

    static final Wide WIDE = new Wide(1, 2, 3, 4, 5, 6, 7, 8);
    static volatile long sink;

    static void pause(int n) { while (n < 0) LockSupport.park(); }

    static void step0(int n) {
        Holder holder = new Holder();
        do sink = step1(WIDE, n, holder); while (n == 0);
    }
    static long step1(Wide wide, int n, Holder holder) { return step2(wide, wide, n) + n + holder.after.length(); }
    static long step2(Wide left, Wide right, int n) { return step3(left, n) + right.h() + n; }
    static long step3(Wide wide, int n) { return step4(wide, wide, n) + n; }
    static long step4(Wide left, Wide right, int n) {
        pause(n);
        return left.a() + right.b() + n;
    }

    public static void main(String[] args) throws Exception {
        for (int i = 1; i < 20_000; i++) step0(i);
        Thread platform = Thread.ofPlatform().daemon().name("values-platform").start(() -> step0(-1));
        Thread virtual = Thread.ofVirtual().name("values-virtual").start(() -> step0(-1));
        if (args.length > 0) Thread.ofPlatform().daemon().name("churn").start(() -> step0(0));
        while (platform.getState() != Thread.State.WAITING || virtual.getState() != Thread.State.WAITING) Thread.sleep(5);
        System.out.println("READY");
        System.in.read();
    }
}
