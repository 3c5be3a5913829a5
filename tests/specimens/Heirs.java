/** Native methods under names that are easy to mistake: one is inherited, and the JDK has a Buffer.clear too. */
public class Heirs {
    static class Base {
        native int size();
    }

    static class Sub extends Base {}

    static class Buffer {
        static native void clear();
    }

    public static void main(String[] args) {
        System.load(args[0]);
        new Sub().size();
        Buffer.clear();
    }
}
