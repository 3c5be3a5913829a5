import ch.qos.logback.classic.AsyncAppender;
import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.LoggerContext;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.AppenderBase;
import com.google.common.util.concurrent.*;
import com.zaxxer.hikari.HikariDataSource;
import java.util.concurrent.*;
import org.apache.tomcat.util.threads.TaskQueue;
import org.apache.tomcat.util.threads.TaskThreadFactory;

/** Gets stuck in real libraries, in several ways at once, and prints READY. It needs Tasks.java. */
public class Frameworks {
    static ExecutorService tomcatsPool(String name, int size) {
        TaskQueue queue = new TaskQueue();
        var pool = new org.apache.tomcat.util.threads.ThreadPoolExecutor(
                1, size, 1, TimeUnit.DAYS, queue, new TaskThreadFactory(name + "-", true, Thread.NORM_PRIORITY));
        queue.setParent(pool);
        return pool;
    }

    static void leakTheOnlyConnection() throws Exception {
        HikariDataSource database = new HikariDataSource();
        database.setJdbcUrl("jdbc:h2:mem:");
        database.setMaximumPoolSize(1);
        database.setConnectionTimeout(3_600_000);
        database.getConnection();
        ExecutorService requests = tomcatsPool("http", 4);
        Tasks.occupy(requests, 4, database::getConnection);
        for (int i = 0; i < 6; i++) requests.execute(Tasks::nothing);
    }

    static void logToAnAppenderThatHangs() {
        LoggerContext context = new LoggerContext();
        AppenderBase<ILoggingEvent> hanging = new AppenderBase<>() {
            protected void append(ILoggingEvent event) { Tasks.never(); }
        };
        AsyncAppender async = new AsyncAppender();
        async.setName("audit");
        async.setContext(context);
        hanging.start();
        async.addAppender(hanging);
        async.start();
        Logger log = context.getLogger("requests");
        log.addAppender(async);
        for (int i = 0; i < 3; i++) Tasks.start("logger-" + i, () -> { for (;;) log.error("failed"); });
    }

    public static void main(String[] args) throws Exception {
        leakTheOnlyConnection();
        logToAnAppenderThatHangs();
        ExecutorService tomcats = tomcatsPool("tomcat", 2);
        Tasks.occupy(tomcats, 2, () -> tomcats.submit(Tasks::nothing).get());
        ListeningExecutorService guavas = MoreExecutors.listeningDecorator(Tasks.pool("guava", 2));
        Tasks.occupy(guavas, 2, () -> Futures.transform(guavas.submit(() -> 1), n -> n, MoreExecutors.directExecutor()).get());
        Tasks.holding("listener", monitor -> MoreExecutors.listeningDecorator(Tasks.pool("listener-runner", 1)).submit(Tasks.needing(monitor)));
        Tasks.announceWhenSettled();
    }
}
