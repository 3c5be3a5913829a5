/** Holds the environment's SECRET in the heap, beside a thread's name and in a live local, and in native memory. */
public class Vault {
    static final Object[] NEIGHBOURS = new Object[200];
    static java.nio.ByteBuffer outsideHeap;

    static void guard(String secret) {
        Zoo.park();
        System.out.println(secret);
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        String secret = System.getenv("SECRET");
        outsideHeap = java.nio.ByteBuffer.allocateDirect(64).put(secret.getBytes("UTF-8"));
        for (int i = 0; i < NEIGHBOURS.length; i++) {
            String number = Integer.toString(i);
            NEIGHBOURS[i] = new Object[] {secret.getBytes("UTF-8"), secret.toCharArray(), "zoo-vault-".concat(number)};
        }
        Zoo.start((String) ((Object[]) NEIGHBOURS[100])[2], () -> guard(secret));
        Thread.sleep(200);
        System.out.println("READY");
        System.in.read();
        Zoo.inC(2);
    }
}
