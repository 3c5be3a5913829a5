/** Has the source map and the marker that Kotlin would give it if its last line were that of an inline function. */
public class Mapped {
    static final String MAP = "SMAP\nImitated.kt\nKotlin\n*S Kotlin\n*F\n+ 1 Imitated.kt\nMapped\n+ 2 Pauses.kt\nPausesKt\n"
        + "*L\n1#1,8:1\n40#2:9\n*S KotlinDebug\n*F\n+ 1 Imitated.kt\nMapped\n*L\n2#1:9\n*E\n";

    public static void main(String[] args) throws Exception {
        int $i$f$pause = 0;
        // One line, so that it is the same wherever the thread is once it has said so.
        System.out.println("READY"); System.in.read();
    }
}
