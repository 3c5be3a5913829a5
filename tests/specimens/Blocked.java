import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.channels.Pipe;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Blocks in system calls that nobody answers, and prints RETURNED if one comes back. Each thread holds a lock meanwhile.
 * Usage: Blocked LIBRARY [NAME...]; with names, only those of blocked.c's activities run. Java 8 source.
 */
public class Blocked {
    static final int SIZE = 12 << 20;
    static final List<Object> kept = new ArrayList<>();
    static final AtomicLong laps = new AtomicLong();

    static native String[] names();
    static native long call(String name);
    static native long lapsInC();

    static void start(String name, Callable<Object> body) {
        Thread thread = new Thread(() -> {
            synchronized (new Object()) {
                try {
                    System.out.println("RETURNED " + name + " " + body.call());
                } catch (Exception e) { System.out.println("RETURNED " + name + " " + e); }
            }
        }, "in-" + name);
        thread.setDaemon(true);
        thread.start();
    }

    static ServerSocketChannel server() throws Exception {
        return ServerSocketChannel.open().bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
    }

    static SocketChannel connection() throws Exception {
        try (ServerSocketChannel server = server()) {
            SocketChannel channel = SocketChannel.open(server.getLocalAddress());
            kept.add(server.accept());
            return channel;
        }
    }

    static ByteBuffer bytes() { return ByteBuffer.allocateDirect(SIZE); }

    static void blockInJava() throws Exception {
        SocketChannel written = connection(), gathered = connection(), sentTo = connection(), read = connection();
        Pipe pipe = Pipe.open();
        kept.add(pipe);
        try (FileOutputStream file = new FileOutputStream("data")) { file.write(new byte[SIZE]); }
        start("java-write-socket", () -> written.write(bytes()));
        start("java-write-pipe", () -> pipe.sink().write(bytes()));
        start("java-gather", () -> gathered.write(new ByteBuffer[] {bytes(), bytes()}));
        start("java-transfer", () -> FileChannel.open(Paths.get("data")).transferTo(0, SIZE, sentTo));
        start("java-read", () -> read.read(ByteBuffer.allocate(1)));
        start("java-accept", () -> server().accept());
        start("java-select", () -> Selector.open().select());
        start("java-receive", () -> {
            new DatagramSocket(0, InetAddress.getLoopbackAddress()).receive(new DatagramPacket(new byte[1], 1));
            return "";
        });
    }

    /** Writes that a reader keeps up with, so that the writer is as often running in the call as blocked in it. */
    static void stream() throws Exception {
        Pipe pipe = Pipe.open();
        ByteBuffer out = bytes(), in = ByteBuffer.allocateDirect(1 << 16);
        start("java-drain", () -> { for (;;) pipe.source().read((ByteBuffer) in.clear()); });
        start("java-stream", () -> fill(pipe, out));
    }

    static Object fill(Pipe pipe, ByteBuffer out) throws Exception {
        for (;; laps.incrementAndGet()) {
            int count = pipe.sink().write((ByteBuffer) out.clear());
            if (count != SIZE) System.out.println("RETURNED java-stream " + count);
        }
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        if (args.length == 1) blockInJava();
        for (String name : args.length == 1 ? names() : java.util.Arrays.copyOfRange(args, 1, args.length)) {
            if (name.equals("java-stream")) stream();
            else start(name, () -> call(name));
        }
        System.out.println("READY");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        while (in.readLine() != null) System.out.println(laps.get() + lapsInC() + " LAPS");
    }
}
