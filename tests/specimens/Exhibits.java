import java.lang.reflect.Array;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.*;
import java.util.concurrent.*;

/** Objects of every shape. Each gets a global reference, and a line that says in Java's own words what it holds. */
class Exhibits {
    enum Planet { MARS, VENUS { } }

    static class Base { int shadowed = 1; }

    static class Primitives extends Base {
        boolean z = true;
        byte b = -2;
        char c = 'é';
        short s = -300;
        int shadowed = Integer.MIN_VALUE;
        long j = Long.MAX_VALUE;
        float f = 0.1f;
        double d = -2.5;
        Object none;
    }

    static class Link { Link next; }

    static class Tagged extends ArrayList<String> { int size = 99; }

    static class Colliding {
        final int number;
        Colliding(int number) { this.number = number; }
        @Override public int hashCode() { return 7; }
        @Override public String toString() { return "{number=" + number + "}"; }
    }

    static void show() throws Exception {
        List<Integer> numbers = Arrays.asList(5, 3, 1000, -8, 21);
        Map<String, Integer> prices = new LinkedHashMap<>();
        for (String name : "washer bolt nut Aa BB rivet".split(" ")) prices.put(name, name.length());

        show("latin", "grüße \"quoted\"\n\u001b[31m");
        show("wide", "\u4f60\u597d \ud83d\ude00");
        show("empty", "");
        show("builder", new StringBuilder("ab").append(12));
        show("buffer", new StringBuffer("\u4f60").append('x'));
        show("boxes", new Object[] {true, (byte) -1, 'x', (short) -2, 3, 1L << 40, 1.5f, -0.25, null});
        show("primitive-arrays", new Object[] {new boolean[] {true, false}, new byte[] {-1, 2}, new char[] {'h', 'i'},
            new short[] {-3}, new long[] {1L << 50}, new float[] {0.1f}, new double[] {1.25}, new int[][] {{1}, {}}});
        show("enums", Planet.values());
        show("big", Arrays.asList(new BigInteger("-123456789012345678901234567890"), BigInteger.ZERO,
            new BigDecimal("12.50"), new BigDecimal("-1234567890123456789012.345")));

        ArrayDeque<Integer> wrapped = new ArrayDeque<>(numbers);
        wrapped.addFirst(0);
        ArrayList<Integer> shrunk = new ArrayList<>(numbers);
        shrunk.remove(1);
        Map<Colliding, Integer> colliding = new ConcurrentHashMap<>();
        for (int number = 0; number < 20; number++) colliding.put(new Colliding(number), number);
        Map<Planet, String> moons = new EnumMap<>(Planet.class);
        moons.put(Planet.VENUS, null);
        Set<Integer> concurrent = ConcurrentHashMap.newKeySet();
        concurrent.addAll(numbers);
        for (Object collection : new Object[] {
            numbers, shrunk, wrapped, concurrent, moons, colliding, new HashMap<>(colliding), new ArrayList<>(),
            new LinkedList<>(numbers), new Vector<>(numbers), new CopyOnWriteArrayList<>(numbers),
            new PriorityQueue<>(numbers), new ConcurrentLinkedQueue<>(numbers), new LinkedBlockingQueue<>(numbers),
            new HashSet<>(numbers), new LinkedHashSet<>(numbers), new TreeSet<>(numbers), EnumSet.of(Planet.VENUS),
            new CopyOnWriteArraySet<>(numbers), new HashMap<>(), new HashMap<>(prices), prices, new TreeMap<>(prices),
            new Hashtable<>(prices), new ConcurrentHashMap<>(prices), new IdentityHashMap<>(prices),
            Collections.unmodifiableList(numbers), Collections.synchronizedMap(prices), Collections.emptyList(),
            Collections.unmodifiableMap(prices), Collections.synchronizedSet(new TreeSet<>(numbers)),
            Collections.singleton(1), Collections.singletonList(2), Collections.singletonMap("a", 3),
            Collections.emptyMap(), Collections.emptySet(),
        }) show(collection.getClass().getName(), collection);
        Properties properties = new Properties();
        properties.put("key", "value");
        show("properties", properties);
        if (!System.getProperty("java.version").startsWith("1.")) {
            for (int size = 0; size < 4; size++) {
                show("List.of", List.class.getMethod("of", Object[].class).invoke(null, (Object) numbers.subList(0, size).toArray()));
            }
            show("unordered", Set.class.getMethod("of", Object[].class).invoke(null, (Object) numbers.toArray()));
            show("unordered", Map.class.getMethod("copyOf", Map.class).invoke(null, prices));
            show("Map.of", Map.class.getMethod("of", Object.class, Object.class).invoke(null, "a", 1));
        }

        Link chain = new Link();
        for (int count = 0; count < 5000; count++) {
            Link head = new Link();
            head.next = chain;
            chain = head;
        }
        List<Object> itself = new ArrayList<>();
        itself.add(itself);
        Tagged tagged = new Tagged();
        tagged.add("only");
        show("subclass", tagged);
        name("fields", new Primitives());
        name("chain", chain);
        name("itself", itself);
        name("long-array", new int[100_000]);
        name("long-string", new String(new char[100_000]).replace('\0', 'x'));
        name("view", new TreeSet<>(numbers).headSet(4));
        name("primitive-class", int.class);
        name("array-class", String[][].class);

        Throwable thrown = new RuntimeException("outer", deep(40));
        name("throwable", thrown);
        for (; thrown != null; thrown = thrown.getCause()) {
            System.out.println("THROWN " + thrown);
            // A copy, since asking for a stack trace makes the original keep it in another form.
            for (StackTraceElement at : (thrown.getCause() == null ? twin : thrown).getStackTrace()) {
                System.out.println("AT " + at.getClassName() + "." + at.getMethodName() + ":" + at.getLineNumber());
            }
        }
    }

    static Throwable twin;

    static Throwable deep(int depth) {
        if (depth > 0) return deep(depth - 1);
        twin = new java.io.IOException("inner"); return new java.io.IOException("inner");
    }

    static void name(String name, Object object) {
        System.out.println("NAMED " + name + " " + Long.toHexString(Things.keep(object)));
    }

    static void show(String name, Object object) {
        StringBuilder ascii = new StringBuilder();
        for (char c : text(object).toCharArray()) ascii.append(c < ' ' || c > '~' ? String.format("\\u%04x", (int) c) : c);
        System.out.println("EXHIBIT " + name + " " + Long.toHexString(Things.keep(object)) + " " + ascii);
    }

    static String text(Object object) {
        if (object == null || !object.getClass().isArray()) return String.valueOf(object);
        List<String> elements = new ArrayList<>();
        for (int at = 0; at < Array.getLength(object); at++) elements.add(text(Array.get(object, at)));
        return elements.toString();
    }
}
