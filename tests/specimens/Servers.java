import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.*;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URL;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.concurrent.Callable;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.zip.GZIPOutputStream;

/** A real server on the loopback interface, and its clients. Usage: java Servers.java jetty|tomcat|netty|h2. */
public class Servers {
    static final InetSocketAddress ANY_PORT = new InetSocketAddress(InetAddress.getLoopbackAddress(), 0);
    static final AtomicLong SERVED = new AtomicLong();

    static byte[] page() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (GZIPOutputStream out = new GZIPOutputStream(bytes)) {
            out.write(ThreadLocalRandom.current().longs(2000).boxed().toList().toString().getBytes());
        }
        return bytes.toByteArray();
    }

    static int jetty() throws Exception {
        var server = new org.eclipse.jetty.server.Server(ANY_PORT);
        server.setHandler(new org.eclipse.jetty.server.handler.AbstractHandler() {
            public void handle(String target, org.eclipse.jetty.server.Request base,
                    javax.servlet.http.HttpServletRequest request, javax.servlet.http.HttpServletResponse response)
                    throws IOException {
                base.setHandled(true);
                response.getOutputStream().write(page());
            }
        });
        server.start();
        return server.getURI().getPort();
    }

    static int tomcat() throws Exception {
        var tomcat = new org.apache.catalina.startup.Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", ANY_PORT.getAddress().getHostAddress());
        var context = tomcat.addContext("", null);
        tomcat.addServlet("", "page", new jakarta.servlet.http.HttpServlet() {
            protected void doGet(jakarta.servlet.http.HttpServletRequest request,
                    jakarta.servlet.http.HttpServletResponse response) throws IOException {
                response.getOutputStream().write(page());
            }
        });
        context.addServletMappingDecoded("/", "page");
        tomcat.start();
        return tomcat.getConnector().getLocalPort();
    }

    static int netty() throws Exception {
        var bootstrap = new ServerBootstrap().group(new NioEventLoopGroup(4)).channel(NioServerSocketChannel.class);
        bootstrap.childHandler(new ChannelInitializer<SocketChannel>() {
            protected void initChannel(SocketChannel channel) {
                channel.pipeline().addLast(new HttpServerCodec(), new SimpleChannelInboundHandler<HttpRequest>() {
                    protected void channelRead0(ChannelHandlerContext context, HttpRequest request) throws IOException {
                        var body = Unpooled.wrappedBuffer(page());
                        var response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK, body);
                        HttpUtil.setContentLength(response, body.readableBytes());
                        context.writeAndFlush(response);
                    }
                });
            }
        });
        return ((InetSocketAddress) bootstrap.bind(ANY_PORT).sync().channel().localAddress()).getPort();
    }

    static Callable<?> browser(int port) throws Exception {
        URL url = new URL("http", ANY_PORT.getAddress().getHostAddress(), port, "/");
        return () -> {
            try (InputStream in = url.openConnection(Proxy.NO_PROXY).getInputStream()) { return in.readAllBytes(); }
        };
    }

    static Callable<?> bank() throws Exception {
        String url = "jdbc:h2:./bank;DB_CLOSE_DELAY=-1;LOCK_TIMEOUT=600000";
        DriverManager.getConnection(url).createStatement().execute(
                "create table account(id int primary key, balance int) as select x, 0 from system_range(0, 999)");
        return () -> {
            try (Connection connection = DriverManager.getConnection(url); Statement sql = connection.createStatement()) {
                sql.execute("update account set balance = balance + 1 where id = " + ThreadLocalRandom.current().nextInt(20));
                return sql.execute("select sum(balance) from account");
            }
        };
    }

    public static void main(String[] args) throws Exception {
        Callable<?> request = switch (args[0]) {
            case "jetty" -> browser(jetty());
            case "tomcat" -> browser(tomcat());
            case "netty" -> browser(netty());
            default -> bank();
        };
        for (int i = 0; i < 16; i++) new Thread(() -> {
            try {
                for (;; SERVED.incrementAndGet()) request.call();
            } catch (Exception e) {
                e.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        }, "client-" + i).start();
        while (SERVED.get() < 200) Thread.sleep(10);
        System.out.println("READY");
    }
}
