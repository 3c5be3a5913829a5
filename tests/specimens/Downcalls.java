import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;

/** Makes the mistake with the foreign function API that a line of input names. Needs JDK 22. */
public class Downcalls {
    static final Linker LINKER = Linker.nativeLinker();
    static volatile long sink;

    static MethodHandle function(String name, MemoryLayout result, MemoryLayout... arguments) {
        return LINKER.downcallHandle(LINKER.defaultLookup().find(name).get(), FunctionDescriptor.of(result, arguments));
    }

    static int compare(MemorySegment left, MemorySegment right) { return 0; }

    static void truncate() throws Throwable {
        MethodHandle mmap = function("mmap", JAVA_INT, JAVA_LONG, JAVA_LONG, JAVA_INT, JAVA_INT, JAVA_INT, JAVA_LONG);
        int block = (int) mmap.invokeExact(0x1200654000L, 4096L, 3, 0x22, -1, 0L);  // The low half of this address is never mapped.
        sink = (long) function("strlen", JAVA_LONG, JAVA_INT).invokeExact(block);
    }

    static void useClosedSegment() throws Throwable {
        MethodHandle strlen = function("strlen", JAVA_LONG, JAVA_LONG);
        Arena arena = Arena.ofConfined();
        MemorySegment text = arena.allocate(40 << 20);
        arena.close();
        sink = (long) strlen.invokeExact(text.address());
    }

    static MemorySegment addressInClosedArena() {
        try (Arena arena = Arena.ofConfined()) {
            return MemorySegment.ofAddress(arena.allocate(40 << 20).address() + (30 << 20));
        }
    }

    static void useBareAddress() throws Throwable {
        MethodHandle strlen = function("strlen", JAVA_LONG, ADDRESS);
        sink = (long) strlen.invokeExact(addressInClosedArena());
    }

    static void callClosedStub(boolean reused) throws Throwable {
        MethodHandle qsort = function("qsort", JAVA_INT, ADDRESS, JAVA_LONG, JAVA_LONG, JAVA_LONG);
        FunctionDescriptor type = FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS);
        MethodHandle target = MethodHandles.lookup().findStatic(Downcalls.class, "compare", type.toMethodType());
        MemorySegment numbers = Arena.global().allocate(64);
        Arena arena = Arena.ofConfined();
        long stub = LINKER.upcallStub(target, type, arena).address();
        sink = (int) qsort.invokeExact(numbers, 8L, 8L, stub);
        arena.close();
        for (int i = 0; reused && i < 20_000; i++) sink += String.format("%d %s", i, type).length();
        sink = (int) qsort.invokeExact(numbers, 8L, 8L, stub);
    }

    public static void main(String[] args) throws Throwable {
        System.out.println("READY");
        switch (new BufferedReader(new InputStreamReader(System.in)).readLine()) {
            case "truncated" -> truncate();
            case "closed-segment" -> useClosedSegment();
            case "bare-address" -> useBareAddress();
            case "closed-stub" -> callClosedStub(false);
            case "reused-stub" -> callClosedStub(true);
            default -> sink = (long) function("strlen", JAVA_LONG, ADDRESS).invokeExact(MemorySegment.NULL);
        }
    }
}
