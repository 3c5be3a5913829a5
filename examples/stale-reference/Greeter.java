/** Greets twice. greeter.c has a bug, which shows only after a garbage collection. */
public class Greeter {
    static String litter;

    static native String greet(String name);

    public static void main(String[] args) {
        System.load(args[0]);
        for (String name : new String[] {"Ada", "Grace"}) {
            System.out.println(greet(name));
            for (int count = 0; count < 1_000_000; count++) litter = "Goodbye, " + count;
        }
    }
}
