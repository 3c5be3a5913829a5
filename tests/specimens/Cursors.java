import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;

/** A frame has a copy of one tree's top, as a copy-on-write update does, and a whole list of what a field holds too. */
public class Cursors {
    static final class Row {
        final long[] cells = new long[32];
    }

    static final class Shared {
        final long[] cells = new long[32];
    }

    static final Object[] TREE = new Object[20];
    static final List<Shared> LIST = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < TREE.length; i++) {
            Object[] page = new Object[500];
            for (int j = 0; j < page.length; j++) {
                Row row = new Row();
                page[j] = (Supplier<Row>) () -> row;
            }
            TREE[i] = page;
        }
        for (int i = 0; i < 5000; i++) LIST.add(new Shared());
        Object[] top = TREE.clone();
        List<Shared> copy = new ArrayList<>(LIST);
        System.out.println("READY");
        System.in.read();
        System.out.println(top.length + copy.size());
    }
}
