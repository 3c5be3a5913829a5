// Two static fields share a registry, whose tree has about as many nodes as the orders that it holds.
public class Trie {
    static final class Order {
        final long[] lines = new long[32];
    }

    static final class Node {
        final Object[] children;

        Node(int depth) {
            children = depth == 1 ? new Object[] {new Order(), new Order()} : new Object[] {new Node(depth - 1), new Node(depth - 1)};
        }
    }

    static final class Registry {
        final Node top = new Node(15);
    }

    static final Registry ONE = new Registry();
    static final Registry OTHER = ONE;

    public static void main(String[] args) throws Exception {
        System.out.println("READY");
        System.in.read();
    }
}
