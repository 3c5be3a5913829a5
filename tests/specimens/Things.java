import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Hands objects to things.cpp, which crashes with an exception pending. Java 8 source. */
public class Things {
    enum Status { OPEN, SHIPPED }

    static class Order {
        static int made = 1;
        long id = 4711;
        Status status = Status.SHIPPED;
        List<String> items = new ArrayList<>(Arrays.asList("bolt", "washer"));
        Map<String, Integer> stock = new HashMap<>();
        Order self = this;
    }

    /** Does nothing until relay has been called. */
    static native void inspect(String label, Order order, int[] sizes);

    /** Keeps a global reference, and gives its value. */
    static native long keep(Object object);

    /** Keeps handles that will be no good later. */
    static native void spoil(Object argument, Object doomed);

    /** Calls dispatch. */
    static native void relay(Order order);

    static native int weigh(int grams);

    static native int weigh(String[] parts, long grams);

    static native int wéigh_all();

    static class Scale {
        static native int registered();
    }

    static void reject() { throw new IllegalStateException("the order is closed"); }

    static void ship(Order order, int attempt) {
        String label = "blue widget";
        inspect(label, order, new int[] {3, 5, 8}); // the call into C
        Order.made += label.length() + attempt + order.items.size();
    }

    static void dispatch(Order order) {
        ship(order, 7); // the call of ship
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        Order order = new Order();
        order.stock.put("bolt", 12);
        Order.made += weigh(1) + weigh(args, 2) + wéigh_all() + Scale.registered();
        spoil(order, new StringBuilder("doomed"));
        Exhibits.show();
        System.gc();
        for (int round = 0; round < 1000; round++) dispatch(order);
        System.out.println("READY");
        new BufferedReader(new InputStreamReader(System.in)).readLine();
        relay(order); // the call of relay
    }
}
