import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;

/** Has every kind of name that `print` takes in one frame, and crashes under it. Java 8 source. */
public class Till {
    interface Limits {
        int MOST = 99;
    }

    enum Coin { DIME, PENNY }

    static class Base {
        int shared = 1;
        String inherited = "from Base";
        private int number = -1;
    }

    static class Idle {
        static final int FIXED = 4;
        static int unset = 5;
    }

    static String shop = "corner";
    int number = 12;

    static native long newLedger();

    static native long newNote();

    static native void crash();

    class Drawer extends Base implements Limits {
        int shared = 2;
        long ledger = newLedger();
        int[][] grid = {{1, 2}, {3, 4}};
        List<String> names = new LinkedList<>(Arrays.asList("ada", "grace"));
        Map<Object, Object> prices = new HashMap<>();
        String[] many = new String[300];
        Drawer none;
        Base asBase = this;
        Base[] bases = {this};
        Drawer asDrawer = this;

        void count(int index) {
            Arrays.fill(many, "one of many");
            String key = "tea";
            prices.put("tea", 3);
            prices.put("a=b", names);
            prices.put(7L, "seven");
            prices.put(Coin.DIME, number);
            long note = newNote();
            long millis = 1700000000000L, bytes = 4200000000L;
            ByteBuffer heap = ByteBuffer.wrap("..hello world".getBytes(), 1, 12).slice();
            heap.position(1).limit(6);
            ByteBuffer direct = ByteBuffer.allocateDirect(1000).putInt(0xcafebabe).putInt(7);
            direct.position(2);
            IntBuffer view = direct.duplicate().asIntBuffer();
            view.limit(1);
            Base base = this;
            Runnable run = Till::crash;
            run.run();
        }
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        Class.forName("Till$Idle", false, Till.class.getClassLoader());
        System.out.println("READY");
        new BufferedReader(new InputStreamReader(System.in)).readLine();
        new Till().new Drawer().count(1);
    }
}
