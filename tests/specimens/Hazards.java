import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.util.function.IntUnaryOperator;

/**
 * As in Churn, the thread "churn" runs step0 -> step1 -> step2 -> step3 for ever, but each way of doing so keeps the
 * JVM in one kind of unusual code. Usage: Hazards WAY. Java 8 source.
 */
public class Hazards {
    static final MethodHandle STEP3 = step3Handle();
    static final MutableCallSite SWITCH = new MutableCallSite(MethodHandles.constant(int.class, 0));
    static final MethodHandle SWITCH_VALUE = SWITCH.dynamicInvoker();
    static final RuntimeException OOPS = new RuntimeException();
    static MethodHandle unknownHandle = STEP3;
    static IntUnaryOperator lambda = n -> step3(n);
    static volatile Object kept;
    static volatile int sink, rounds;
    static String way;

    static MethodHandle step3Handle() {
        try {
            return MethodHandles.lookup().findStatic(Hazards.class, "step3", MethodType.methodType(int.class, int.class));
        } catch (ReflectiveOperationException e) { throw new AssertionError(e); }
    }

    static void step0() {
        for (int n = 0; ; rounds = ++n) {
            try { sink = step1(n); } catch (Throwable t) { sink = 0; }
        }
    }

    static int step1(int n) throws Throwable {
        switch (way) {
            case "handles": return Handles.step2(n);
            case "allocation": return Allocation.step2(n);
            case "intrinsics": return Intrinsics.step2(n);
            case "faults": return Faults.step2(n);
            case "casts": return Casts.step2(n);
            case "osr": return Osr.step2(n);
            case "deoptimization": return Deoptimization.step2(n);
            case "overflow": return Overflow.step2(n);
            case "callback": return Callback.step2(n);
            default: return Spin.step2(n);
        }
    }

    static int step3(int n) { return n + 1; }

    static class Handles {
        static int step2(int n) throws Throwable {
            return (int) STEP3.invokeExact(n) + (int) unknownHandle.invokeExact(n) + lambda.applyAsInt(n);
        }
    }

    static class Allocation {
        static int step2(int n) {
            Object[] array = new Object[1 + n % 8];
            array[0] = kept;
            kept = n % 4 == 0 ? new long[2][3] : n % 4 == 1 ? new byte[1 << 16] : array.clone();
            array[0] = null;
            synchronized (kept) { return step3(kept.hashCode()); }
        }
    }

    static class Intrinsics {
        static final java.util.zip.CRC32 CRC = new java.util.zip.CRC32();
        static final java.lang.ref.WeakReference<Object> WEAK = new java.lang.ref.WeakReference<>(CRC);
        static final byte[] BYTES = new byte[100];
        static final Object[] OBJECTS = {"a", "b", "c"};
        static final String[] STRINGS = new String[3];

        static int step2(int n) {
            CRC.update(BYTES, 0, 100);
            System.arraycopy(OBJECTS, 0, STRINGS, 0, 3);
            java.util.Arrays.fill(BYTES, (byte) n);
            kept = WEAK.get();
            return step3((int) (Math.sin(n) + Math.pow(n, 1.5) + Math.sqrt(n) + System.nanoTime()));
        }
    }

    static class Faults {
        static int[] nothing;

        static int step2(int n) {
            try {
                return n % 3 == 0 ? nothing.length : n % 3 == 1 ? step3(n) / (n % 3 - 1) : Thrower.step3(n);
            } finally { sink++; }
        }
    }

    /** It traps without a signal, each of which costs an emulator all its translated code. */
    static class Casts {
        static final Object[] THINGS = {"a", "b", OOPS};

        static int step2(int n) { return step3(((String) THINGS[n % 3]).length()); }
    }

    static class Thrower {
        static synchronized int step3(int n) { throw OOPS; }
    }

    /** The switch throws the loop's code away, so each call starts in the interpreter and moves over. */
    static class Osr {
        static int step2(int n) throws Throwable {
            int sum = 0;
            for (int i = 0; i < 200_000; i++) sum += (int) SWITCH_VALUE.invokeExact() + step3(i);
            SWITCH.setTarget(MethodHandles.constant(int.class, n));
            return sum;
        }
    }

    /** Now and then step3 throws its callers' code away while they run. */
    static class Deoptimization {
        static int step2(int n) throws Throwable { return inlined(n) + 1; }

        static int inlined(int n) throws Throwable { return (int) SWITCH_VALUE.invokeExact() + step3(n); }

        static int step3(int n) {
            if (n % 50_000 == 49_999) SWITCH.setTarget(MethodHandles.constant(int.class, n));
            if (n % 100_000 == 99_999) throw OOPS;
            return n;
        }
    }

    /** With the right properties set, reflection goes through the JVM's C++ code and the call stub. */
    static class Callback {
        static java.lang.reflect.Method target;

        static int step2(int n) throws Exception {
            if (target == null) target = Hazards.class.getDeclaredMethod("step3", int.class);
            return (Integer) target.invoke(null, n);
        }
    }

    static class Overflow {
        static int step2(int n) { return dive(n, 1, 2, 3, 4, 5, 6, 7, 8); }

        static int dive(int n, long a, long b, long c, long d, long e, long f, long g, long h) {
            return dive(n + 1, b, c, d, e, f, g, h, a) + 1;
        }
    }

    /** The main thread keeps asking for its stack, which stops it at its polls. */
    static class Spin {
        static int step2(int n) {
            for (long i = 0; i < n % 5; i++) sink++;
            return step3(n);
        }
    }

    public static void main(String[] args) throws Exception {
        way = args[0];
        Thread thread = new Thread(null, Hazards::step0, "churn", 160 << 10);
        thread.setDaemon(true);
        thread.start();
        int untilCompiled = way.equals("osr") ? 2 : way.equals("overflow") ? 100 : 40_000;
        while (rounds < untilCompiled) Thread.sleep(10);
        System.out.println("READY");
        while (way.equals("polls")) { thread.getStackTrace(); Thread.sleep(5); }
        System.in.read();
    }
}
