import com.zaxxer.hikari.HikariDataSource;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.handler.codec.http.*;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Scanner;
import java.util.concurrent.Callable;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;
import org.eclipse.jetty.server.ServerConnector;

/**
 * A real server on the loopback interface, with no clients of its own. Usage: Hosted tomcat|jetty|netty|zookeeper.
 * It prints READY and its port. A line of input breaks it, and it prints BROKEN.
 */
public class Hosted {
    record Service(int port, Callable<?> breakIt) {}

    static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    static volatile ServerSocket silentPeer;

    static Object silenceBilling() throws IOException { return silentPeer = new ServerSocket(0, 100, LOOPBACK); }

    static void askBilling() throws IOException {
        if (silentPeer != null) new Socket(LOOPBACK, silentPeer.getLocalPort()).getInputStream().read();
    }

    static void findOrders(HikariDataSource database) throws IOException {
        try (Connection connection = database.getConnection()) {
            connection.createStatement().execute("select sum(x) from system_range(0, 99)");
        } catch (SQLException e) {
            throw new IOException(e);
        }
    }

    // It breaks when its database connections leak.
    static Service tomcat() throws Exception {
        HikariDataSource database = new HikariDataSource();
        database.setJdbcUrl("jdbc:h2:mem:");
        database.setMaximumPoolSize(2);
        database.setConnectionTimeout(3_600_000);
        var tomcat = new org.apache.catalina.startup.Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", LOOPBACK.getHostAddress());
        tomcat.getConnector().setProperty("maxThreads", "12");
        var context = tomcat.addContext("", null);
        tomcat.addServlet("", "orders", new jakarta.servlet.http.HttpServlet() {
            protected void doGet(jakarta.servlet.http.HttpServletRequest request,
                    jakarta.servlet.http.HttpServletResponse response) throws IOException {
                findOrders(database);
            }
        });
        context.addServletMappingDecoded("/", "orders");
        tomcat.start();
        return new Service(tomcat.getConnector().getLocalPort(),
                () -> new Connection[] {database.getConnection(), database.getConnection()});
    }

    // Four acceptors, a selector and up to two in reserve take no requests. It breaks when a peer falls silent.
    static Service jetty() throws Exception {
        var threads = new org.eclipse.jetty.util.thread.QueuedThreadPool(29);
        threads.setReservedThreads(2);
        var server = new org.eclipse.jetty.server.Server(threads);
        var connector = new ServerConnector(server, 4, 1);
        connector.setHost(LOOPBACK.getHostAddress());
        server.addConnector(connector);
        server.setHandler(new org.eclipse.jetty.server.handler.AbstractHandler() {
            public void handle(String target, org.eclipse.jetty.server.Request base,
                    javax.servlet.http.HttpServletRequest request, javax.servlet.http.HttpServletResponse response)
                    throws IOException {
                askBilling();
                base.setHandled(true);
            }
        });
        server.start();
        return new Service(connector.getLocalPort(), Hosted::silenceBilling);
    }

    // It breaks when a handler makes a blocking call on its event loop.
    static Service netty() throws Exception {
        var bootstrap = new ServerBootstrap().group(new NioEventLoopGroup(1), new NioEventLoopGroup(4));
        bootstrap.channel(NioServerSocketChannel.class).childHandler(new ChannelInitializer<SocketChannel>() {
            protected void initChannel(SocketChannel channel) {
                channel.pipeline().addLast(new HttpServerCodec(), new SimpleChannelInboundHandler<HttpRequest>() {
                    protected void channelRead0(ChannelHandlerContext context, HttpRequest request) throws IOException {
                        askBilling();
                        var response = new DefaultFullHttpResponse(HttpVersion.HTTP_1_1, HttpResponseStatus.OK);
                        HttpUtil.setContentLength(response, 0);
                        context.writeAndFlush(response);
                    }
                });
            }
        });
        var address = (InetSocketAddress) bootstrap.bind(LOOPBACK, 0).sync().channel().localAddress();
        return new Service(address.getPort(), Hosted::silenceBilling);
    }

    // It breaks when its disk hangs: the next log is a named pipe, which never opens. No client may be writing meanwhile.
    static Service zookeeper() throws Exception {
        System.setProperty("zookeeper.preAllocSize", "1024");
        var server = new ZooKeeperServer(new File("data"), new File("data"), 600_000);
        var connections = ServerCnxnFactory.createFactory(new InetSocketAddress(LOOPBACK, 0), 100);
        connections.startup(server);
        return new Service(connections.getLocalPort(), () -> {
            do Thread.sleep(500); while (server.getInProcess() > 0);
            server.getZKDatabase().rollLog();
            return new ProcessBuilder("mkfifo", "data/version-2/log." + Long.toHexString(server.getZxid() + 1)).start().waitFor();
        });
    }

    public static void main(String[] args) throws Exception {
        Service service = switch (args[0]) {
            case "tomcat" -> tomcat();
            case "jetty" -> jetty();
            case "netty" -> netty();
            default -> zookeeper();
        };
        System.out.println("READY " + service.port());
        Scanner input = new Scanner(System.in);
        input.nextLine();
        Object kept = service.breakIt().call();
        System.out.println("BROKEN");
        input.nextLine();
        System.out.println(kept);
    }
}
