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
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Calls crossings.c through the foreign function API, before and after it reads a line. */
public class Linking {
    static final Linker LINKER = Linker.nativeLinker();
    static MethodHandle add, square, apply, strlen;

    static MethodHandle link(String name, MemoryLayout... arguments) {
        MemorySegment function = SymbolLookup.loaderLookup().or(LINKER.defaultLookup()).find(name).get();
        return LINKER.downcallHandle(function, FunctionDescriptor.of(name.equals("strlen") ? JAVA_LONG : JAVA_INT, arguments));
    }

    static int plus(int left, int right) throws Throwable { return (int) add.invokeExact(left, right); }

    static int twice(int value) { return 2 * value; }

    static void round(MemorySegment doubler, int number) throws Throwable {
        plus(number, 2);
        square.invoke(number);
        strlen.invoke(Arena.global().allocateFrom("round " + number));
        apply.invoke(doubler, number);
    }

    public static void main(String[] args) throws Throwable {
        System.load(args[0]);
        add = link("sums_add", JAVA_INT, JAVA_INT);
        square = link("sums_square", JAVA_INT);
        apply = link("sums_apply", ADDRESS, JAVA_INT);
        strlen = link("strlen", ADDRESS);
        MethodHandle twice = MethodHandles.lookup().findStatic(Linking.class, "twice", MethodType.methodType(int.class, int.class));
        MemorySegment doubler = LINKER.upcallStub(twice, FunctionDescriptor.of(JAVA_INT, JAVA_INT), Arena.global());
        round(doubler, 1);
        System.out.println("READY");
        new BufferedReader(new InputStreamReader(System.in)).readLine();
        round(doubler, 2);
    }
}
