import java.io.ByteArrayOutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import javax.tools.ToolProvider;

/** A real program that keeps the JIT, the collector and deoptimisation busy: javac, compiling for ever. */
public class Busy {
    public static void main(String[] args) throws Exception {
        for (int round = 0; ; round++) {
            StringBuilder source = new StringBuilder("import java.util.*; class Work {");
            for (int i = 0; i < 40; i++) {
                source.append("<T extends Comparable<T>> long m" + i + "(List<T> all) { try { return all.stream()")
                    .append(round % 3 == 0 ? ".sorted()" : ".map(x -> x + \"" + i + "\").filter(s -> !s.isEmpty())")
                    .append(".count(); } finally { switch (all.toString()) { case \"a\": new Object() {}; } } }");
            }
            Path file = Files.write(Paths.get("Work.java"), source.append("}").toString().getBytes("UTF-8"));
            if (round == 0) System.out.println("READY");
            ByteArrayOutputStream log = new ByteArrayOutputStream();
            if (ToolProvider.getSystemJavaCompiler().run(null, log, log, file.toString()) != 0) {
                throw new AssertionError(log.toString());
            }
        }
    }
}
