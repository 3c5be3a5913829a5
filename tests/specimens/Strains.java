import java.io.FileInputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Runs out of something, blocks on a descriptor, or only looks strained. Usage: Strains WAY. Java 8 source. */
public class Strains {
    static final List<Object> KEPT = new ArrayList<>();
    static volatile Object sink;
    static volatile long sum;

    static void start(String name, Callable<?> body) {
        new Thread(() -> { try { body.call(); } catch (Exception e) { throw new IllegalStateException(e); } }, name).start();
    }

    static void fillHeap(int spared) {
        byte[][] blocks = new byte[4096][];
        KEPT.add(blocks);
        int count = 0;
        try { for (;; count++) blocks[count] = new byte[16_000]; } catch (OutOfMemoryError full) { }
        for (int i = 1; i <= spared; i++) blocks[count - i] = null;
        System.gc();
    }

    static void hash(int rounds) { for (int i = 0; i < rounds; i++) sum = sum * 31 + i; }

    static void blockOnDescriptors() throws IOException {
        ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        KEPT.add(server);
        System.out.println("PORT " + server.getLocalPort());
        start("timed-read", () -> {
            Socket socket = new Socket(server.getInetAddress(), server.getLocalPort());
            socket.setSoTimeout(600_000);
            return socket.getInputStream().read();
        });
        start("channel-read", () -> SocketChannel.open(server.getLocalSocketAddress()).read(ByteBuffer.allocate(1)));
        // Each child ends with the JVM, when its input does.
        Process silent = new ProcessBuilder("grep", "s3cret-argument").start();
        start("pipe-read", () -> silent.getInputStream().read());
        Process shell = new ProcessBuilder("sh", "-c", "seq 1000000 >&2; true").start();
        start("wait-for", shell::waitFor);
        start("pipe-write", () -> { shell.getOutputStream().write(new byte[1 << 20]); return null; });
    }

    static void readInVirtualThreads() throws Exception {
        ServerSocket server = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        KEPT.add(server);
        ExecutorService threads = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        KEPT.add(threads);
        for (int i = 0; i < 30; i++) threads.submit(() -> new Socket(server.getInetAddress(), server.getLocalPort()).getInputStream().read());
    }

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "heap": fillHeap(100); break;
            case "thrash":
                for (int i = 0; i < 4; i++) start("request-" + i, () -> {
                    // Even sleep allocates, in newer JDKs.
                    for (;;) try { if (sink == null) Thread.sleep(10); else sink = new byte[16_000]; } catch (OutOfMemoryError full) { }
                });
                System.out.println("READY");
                fillHeap(100);
                sink = KEPT;
                break;
            case "direct": try { for (;;) KEPT.add(ByteBuffer.allocateDirect(1 << 16)); } catch (OutOfMemoryError full) { } break;
            case "threads": try { for (;;) start("sleeper", () -> { Thread.sleep(1 << 30); return null; }); } catch (OutOfMemoryError full) { } break;
            case "descriptors": try { for (;;) KEPT.add(new FileInputStream("/dev/null")); } catch (IOException full) { } break;
            case "blocked": blockOnDescriptors(); break;
            case "errors-unread": start("reader", () -> new ProcessBuilder("python3", "-c", "import os; os.write(2, bytes(1 << 20))").start().getInputStream().read()); break;
            case "errors-of-a-script": start("reader", () -> new ProcessBuilder("sh", "-c", "(seq 1000000) >&2; true").start().getInputStream().read()); break;
            case "virtual": readInVirtualThreads(); break;
            case "spin": start("spinner", () -> { for (;;) hash(1_000_000); }); break;
            case "healthy-half-full": KEPT.add(new byte[12 << 20]); KEPT.add(ByteBuffer.allocateDirect(3 << 20)); System.gc(); break;
            case "healthy-collecting": start("collector", () -> { for (;;) System.gc(); }); break;
            case "healthy-selector":
                start("selector", () -> { for (Selector selector = Selector.open();; hash(100_000)) selector.select(2); });
                break;
            default: throw new IllegalArgumentException(args[0]);
        }
        System.out.println("READY");
        for (;;) LockSupport.park();
    }
}
