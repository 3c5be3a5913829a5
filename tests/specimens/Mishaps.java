import java.io.DataInputStream;
import java.util.concurrent.locks.LockSupport;

/**
 * Parks threads in awkward stacks, prints READY, then obeys one line of standard input: "arraycopy", "null-call" or
 * "overflow" crashes the JVM that way. Usage: Mishaps LIBRARY. Java 8 source.
 */
public class Mishaps {
    static native void callNull();
    static native void overflowInC();
    /** Blocks in a handler that interrupted another handler, on an alternate stack. */
    static native void nestSignals();
    static native void redefine(Class<?> target, byte[] classFile);

    static void park() { for (;;) LockSupport.park(); }

    static class Größe {
        static void 𝒹ive(int depth) { if (depth > 0) 潜る(depth - 1); else park(); }
        static void 潜る(int depth) { if (depth > 0) 𝒹ive(depth - 1); else park(); }
    }

    static class Version1 {
        static void stay() { park(); }
    }

    static class Version2 {
        static void stay() {
            Thread.yield();
            park();
        }
    }

    static void becomeVersion2() throws Exception {
        DataInputStream in = new DataInputStream(Mishaps.class.getResourceAsStream("Mishaps$Version2.class"));
        byte[] bytes = new byte[in.available()];
        in.readFully(bytes);
        String renamed = new String(bytes, "ISO-8859-1").replace("Version2", "Version1");
        redefine(Version1.class, renamed.getBytes("ISO-8859-1"));
    }

    static void copy(sun.misc.Unsafe unsafe, long from, long to) { unsafe.copyMemory(from, to, 4096); }

    static void crashInArraycopy() throws Exception {
        java.lang.reflect.Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        sun.misc.Unsafe unsafe = (sun.misc.Unsafe) field.get(null);
        long valid = unsafe.allocateMemory(8192);
        for (int i = 0; i < 200_000; i++) copy(unsafe, valid, valid + 4096);
        copy(unsafe, 64, valid);
    }

    static final java.lang.invoke.MutableCallSite SWITCH = new java.lang.invoke.MutableCallSite(constant(0));
    static final java.lang.invoke.MethodHandle SWITCH_VALUE = SWITCH.dynamicInvoker();

    static java.lang.invoke.MethodHandle constant(int value) {
        return java.lang.invoke.MethodHandles.constant(int.class, value);
    }

    /** Kept from being inlined, this leaves its callers compiled while it waits. */
    static int waitIf(boolean waits) { if (waits) park(); return 0; }
    static int dependent(boolean waits) throws Throwable { return (int) SWITCH_VALUE.invokeExact() + waitIf(waits); }
    static int outerDependent(boolean waits) throws Throwable { return dependent(waits) + 1; }

    static void waitInCompiledCode() throws Throwable {
        for (int i = 0; i < 100_000; i++) outerDependent(false);
        outerDependent(true);
    }

    interface Body { void run() throws Throwable; }

    static Thread start(String name, Body body) {
        Thread thread = new Thread(null, () -> {
            try { body.run(); } catch (Throwable t) { throw new RuntimeException(t); }
        }, name, 2 << 20);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void untilParked(Thread thread) throws Exception {
        while (thread.getState() != Thread.State.WAITING) Thread.sleep(10);
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        start("mishap-signals", Mishaps::nestSignals);
        untilParked(start("mishap-tiefe-𝒹-深", () -> Größe.𝒹ive(5000)));
        untilParked(start("mishap-old-version", Version1::stay));
        becomeVersion2();
        untilParked(start("mishap-new-version", Version1::stay));
        untilParked(start("mishap-deoptimized", Mishaps::waitInCompiledCode));
        SWITCH.setTarget(constant(1));
        System.out.println("READY");
        String order = new java.io.BufferedReader(new java.io.InputStreamReader(System.in)).readLine();
        if ("arraycopy".equals(order)) start("crash", Mishaps::crashInArraycopy).join();
        if ("null-call".equals(order)) start("crash", Mishaps::callNull).join();
        if ("overflow".equals(order)) start("crash", Mishaps::overflowInC).join();
    }
}
