import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import org.sqlite.Function;

/** Has SQLite call a function that is written in Java. */
public class Query {
    public static void main(String[] args) throws Exception {
        List<String> rows = List.of("one");
        try (Connection connection = DriverManager.getConnection("jdbc:sqlite::memory:")) {
            Function.create(connection, "answer", new Function() {
                @Override
                protected void xFunc() throws SQLException { result(42); }
            });
            System.out.println(rows + " " + connection.createStatement().executeQuery("select answer()").getInt(1));
        }
    }
}
