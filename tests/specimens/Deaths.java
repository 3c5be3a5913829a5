import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;

/** Dies in one of ten ways, through deaths.cpp or by itself. Java 8 source. */
public class Deaths {
    static native void die(String way);

    static void exhaustHeap() {
        List<long[]> hoard = new ArrayList<>();
        for (;;) hoard.add(new long[100_000]);
    }

    static void handle(String way) { if (way.equals("heap")) exhaustHeap(); else die(way); }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        System.out.println("READY");
        handle(new BufferedReader(new InputStreamReader(System.in)).readLine());
    }
}
