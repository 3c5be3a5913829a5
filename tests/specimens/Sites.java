import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.Scanner;
import java.util.function.LongUnaryOperator;
import sun.misc.Unsafe;

/** Hot methods with inlined off-heap accesses. Given "METHOD N", the access marked so gets an unmapped address. */
public class Sites {
    static final Unsafe U = unsafe();
    static volatile long sink;

    static long header(long at) { return U.getLong(at); } // decode 0
    static int length(long at) { return U.getInt(at + 8); } // decode 1
    static byte flag(long at) { return U.getByte(at + 12); } // decode 2
    static void stamp(long at, long value) { U.putLong(at + 16, value); } // decode 3
    static short port(long at) { return U.getShort(at + 24); } // decode 4
    static void count(long at, int value) { U.putInt(at + 28, value); } // decode 5
    static double weight(long at) { return U.getDouble(at + 32); } // decode 6
    static long trailer(long at) { return U.getLong(at + 40); } // decode 7

    static long decode(long[] at) {
        long sum = header(at[0]);
        sum += length(at[1]);
        sum ^= flag(at[2]);
        stamp(at[3], sum);
        sum += port(at[4]);
        count(at[5], (int) sum);
        sum += (long) weight(at[6]);
        return sum * 31 + trailer(at[7]);
    }

    /** Accesses whose instruction has another width, class or direction than the call. */
    static long disguised(long[] at) {
        long sum = U.getByte(at[0]); // disguised 0
        sum += U.getInt(at[1]) & 0xff; // disguised 1
        sum += (long) (Double.longBitsToDouble(U.getLong(at[2])) * sum); // disguised 2
        sum += (long) U.getDouble(at[3]); // disguised 3
        U.putFloat(at[4], 0f); // disguised 4
        U.putInt(at[5], U.getInt(at[5]) + 1); // disguised 5
        U.putLongVolatile(null, at[6], sum); // disguised 6
        return sum + U.getLongVolatile(null, at[7]); // disguised 7
    }

    interface Reader { long read(long at); }

    static class Wide implements Reader {
        public long read(long at) { return U.getLong(at); } // indirect 0
    }

    abstract static class Base { abstract long read(long at); }

    static class Narrow extends Base {
        long read(long at) { return U.getChar(at); } // indirect 1
    }

    static final Reader CONSTANT = new Wide();
    static Base base = new Narrow();
    static LongUnaryOperator lambda = at -> U.getLong(at); // indirect 2

    /** Accesses behind virtual calls, in branches and loops, and that are no plain load or store. */
    static long indirect(long[] at) {
        long sum = CONSTANT.read(at[0]) + base.read(at[1]) + lambda.applyAsLong(at[2]);
        switch (at.length) {
            case 1: case 2: case 3: sum++; break;
            case 8: sum += U.getLong(at[3]); break; // indirect 3
            default: U.putLong(at[0], 0);
        }
        for (int i = 0; i < at.length; i++) {
            U.putShort(at[4] + 2 * i, (short) sum); // indirect 4
            sum += U.getLong(at[5] + i); // indirect 5
        }
        sum += U.compareAndSwapInt(null, at[6], 0, 1) ? 1 : 2; // indirect 6
        U.copyMemory(at[7], at[0] + 32, at.length); // indirect 7
        return sum;
    }

    static long run(String method, long[] at) {
        return method.equals("decode") ? decode(at) : method.equals("disguised") ? disguised(at) : indirect(at);
    }

    static Unsafe unsafe() {
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (Unsafe) field.get(null);
        } catch (ReflectiveOperationException e) { throw new AssertionError(e); }
    }

    public static void main(String[] args) {
        System.out.println("READY");
        Scanner order = new Scanner(System.in);
        String method = order.next();
        long[] at = new long[8];
        Arrays.fill(at, U.allocateMemory(64));
        for (int i = 0; i < 50_000; i++) sink += run(method, at);
        at[order.nextInt()] = 0x7000;
        sink += run(method, at);
    }
}
