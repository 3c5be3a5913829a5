import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** The thread "churn" runs step0 -> step1 -> C's bsearch -> step2 for ever. Needs JDK 22 or later. */
public class Upcalls {
    static final Linker LINKER = Linker.nativeLinker();
    static final MethodHandle BSEARCH = LINKER.downcallHandle(
        LINKER.defaultLookup().find("bsearch").orElseThrow(),
        FunctionDescriptor.of(JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG, ADDRESS));
    static MemorySegment compare;
    static volatile int rounds;

    static void step0() {
        try { for (;; rounds++) step1(); } catch (Throwable t) { throw new AssertionError(t); }
    }

    static long step1() throws Throwable { return (long) BSEARCH.invokeExact(0L, 0L, 1L, 1L, compare); }

    static int step2(long key, long element) { return 0; }

    public static void main(String[] args) throws Exception {
        FunctionDescriptor type = FunctionDescriptor.of(JAVA_INT, JAVA_LONG, JAVA_LONG);
        MethodHandle step2 = MethodHandles.lookup().findStatic(Upcalls.class, "step2", type.toMethodType());
        compare = LINKER.upcallStub(step2, type, Arena.global());
        Thread.ofPlatform().daemon().name("churn").start(Upcalls::step0);
        while (rounds < 40_000) Thread.sleep(10);
        System.out.println("READY");
        System.in.read();
    }
}
