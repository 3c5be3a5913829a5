/** Goes from Java to C to Java to C, runs until the JIT has compiled and inlined it, and then crashes in C. */
public class Ledger {
    static long total;

    /** Calls onEntry for each entry in the range. */
    static native void forEachEntry(int first, int count);

    /** Crashes for an account that doesn't exist. */
    static native int balanceOf(int account);

    static int accountOf(int entry) {
        return entry / 50_000;
    }

    static int lookUp(int entry) {
        return balanceOf(accountOf(entry));
    }

    static void post(int entry) {
        total += lookUp(entry);
    }

    static void onEntry(int entry) {
        post(entry);
    }

    static void audit() {
        forEachEntry(0, 200_000);
    }

    public static void main(String[] args) {
        System.loadLibrary("ledger");
        audit();
    }
}
