import java.io.File;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** Prints what VisualVM's heap library finds in a heap dump. Usage: Retained FILE CLASS. */
public class Retained {
    public static void main(String[] args) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(args[0]));
        for (JavaClass one : heap.getAllClasses()) {
            if (one.getName().startsWith(args[1])) System.out.println("count " + one.getName() + " " + one.getInstancesCount());
        }
        for (FieldValue field : heap.getJavaClassByName(args[1]).getStaticFieldValues()) {
            Instance held = field instanceof ObjectFieldValue ? ((ObjectFieldValue) field).getInstance() : null;
            if (held == null) continue;
            String name = field.getField().getName();
            System.out.println("retained " + name + " " + held.getRetainedSize());
            if (!name.equals("VALUES")) continue;
            for (FieldValue value : held.getFieldValues()) {
                Object array = held.getValueOfField(value.getField().getName());
                String shown = value.getValue();
                if (array instanceof PrimitiveArrayInstance) {
                    java.util.List<String> all = ((PrimitiveArrayInstance) array).getValues();
                    shown = all.size() + ":" + all.get(all.size() - 1);
                }
                System.out.println("value " + value.getField().getName() + " " + shown);
            }
        }
        for (GCRoot root : heap.getGCRoots()) {
            if (!(root instanceof ThreadObjectGCRoot)) continue;
            for (StackTraceElement frame : ((ThreadObjectGCRoot) root).getStackTrace()) {
                if (frame.getClassName().equals(args[1])) System.out.println("frame " + frame.getMethodName() + " " + frame.getLineNumber());
            }
        }
    }
}
