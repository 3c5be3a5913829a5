/** Passes a good pointer to narrow.c, which keeps it in a long. The line "hot" compiles the call first. For Windows. */
public class Narrow {
    static native long open();
    static native int count(double weight, long handle, int way);

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        System.out.println("READY");
        String order = new java.io.BufferedReader(new java.io.InputStreamReader(System.in)).readLine();
        long handle = open();
        for (int i = 0; order.equals("hot") && i < 20_000; i++) count(1, handle, 0);
        count(1, handle, order.equals("wild") ? 2 : 1);
    }
}
