/** "churn" loops through step0, step1 and step2, which calls nothing, switches, and needs every register. */
public class Leaf {
    static final long[] DATA = new long[16];
    static volatile long sink;

    static void step0() { for (int n = 0; ; n++) sink = step1(n); }
    static long step1(int n) { return step2(n, DATA[n & 15], sink) + 1; }

    static long step2(int n, long x, long y) {
        long a = x * 3, b = y * 5, c = x ^ y, d = x + n, e = y - n, f = a * b, g = c * d, h = e * a;
        long i = f ^ g, j = g + h, k = h * b, l = i * c, m = j * d;
        switch (n & 15) {
            case 0: a += m; break;
            case 1: b ^= l; break;
            case 2: c -= k; break;
            case 3: d *= j; break;
            case 4: e |= i; break;
            case 5: f &= h; break;
            case 6: g += 7; break;
            case 7: h ^= 9; break;
            case 8: i -= 11; break;
            case 9: j *= 13; break;
            case 10: k += a; break;
            case 11: l ^= b; break;
            default: m++;
        }
        return (a ^ b) * (c ^ d) + (e ^ f) * (g ^ h) + (i ^ j) * (k ^ l) + m;
    }

    public static void main(String[] args) throws Exception {
        for (int n = 0; n < 50_000; n++) sink = step1(n);
        Thread thread = new Thread(Leaf::step0, "churn");
        thread.setDaemon(true);
        thread.start();
        System.out.println("READY");
        System.in.read();
    }
}
