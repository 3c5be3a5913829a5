import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;

/** Prints READY, and at a line of standard input copies from an unmapped segment, in hot code. JDK 22 or later. */
public class Segments {
    static void move(MemorySegment from, MemorySegment to) { MemorySegment.copy(from, 0, to, 0, 4096); }

    public static void main(String[] args) throws Exception {
        MemorySegment from = Arena.global().allocate(4096), to = Arena.global().allocate(4096);
        MemorySegment unmapped = MemorySegment.ofAddress(64).reinterpret(4096);
        for (int i = 0; i < 50_000; i++) move(from, to);
        System.out.println("READY");
        System.in.read();
        move(unmapped, to);
    }
}
