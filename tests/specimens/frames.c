/* Every shape of x64 Windows frame that a compiler makes, in a DLL that needs no other and so can be emulated. */
#define FRAME __attribute__((noinline))
#define EXPORT __declspec(dllexport)
typedef long long word;

static volatile word sink;
word by_hand(word);

#ifdef _MSC_VER
int _fltused;
void __chkstk(void) {}
#endif

FRAME static word leaf(word a) { return a > 5 ? a * 3 : sink; }

FRAME EXPORT word exported_leaf(word a) {
    for (int i = 0; i < a; i++) sink += i & 1 ? a : sink;
    return a;
}

FRAME static word leaf_after_export(word a) { return a * sink + 7; }

FRAME static word saves_registers(word a) {
    word b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d), f = leaf(e), g = leaf(f), h = leaf(g);
    return leaf(h) + a * b + c * d + e * f + g * h;
}

FRAME static word saves_vectors(word a) {
    double x = a * 1.5, y = sink * 2.5;
    word b = leaf(x);
    return leaf(b * y) * x + y;
}

FRAME static word large(word a) {
    volatile char bytes[9000];
    bytes[a] = leaf(a);
    return bytes[a];
}

FRAME static word huge(word a) {
    volatile char bytes[600000];
    bytes[a] = leaf(a);
    return bytes[a];
}

FRAME static word grows(word a) {
    volatile char *bytes = __builtin_alloca(a * 40);
    bytes[a] = saves_registers(a);
    return bytes[a] + leaf(a);
}

FRAME static word realigns(word a) {
    _Alignas(128) volatile word aligned = leaf(a);
    return leaf(aligned) + a;
}

FRAME __attribute__((cold)) static void seldom(word a) { sink = a; }

FRAME static word has_cold_part(word a) {
    word b = leaf(a);
    if (b > 10) seldom(b), seldom(a), b++;
    return leaf(b) + a;
}

FRAME static word tail_call(word a) { return leaf_after_export(leaf(a) + a); }

word (*volatile pointer)(word) = leaf;
FRAME static word indirect_tail_call(word a) { return pointer(leaf(a) + a); }

FRAME static word chooses(word a) {
    switch (a) {
    case 0: return leaf(a) + 1;
    case 1: return tail_call(a) * a;
    case 2: return large(a) - a;
    case 3: return 9;
    case 4: return has_cold_part(a + 3) ^ a;
    case 5: return indirect_tail_call(a);
    }
    return sink;
}

static inline __attribute__((always_inline)) word inlined(word a) { return saves_vectors(a) + sink; }

EXPORT word every_frame(void) {
    word total = inlined(sink) + huge(sink & 3) + grows((sink & 1) + 2) + realigns(sink) + exported_leaf((sink & 1) + 3);
    for (word a = 0; a < 7; a++) total += chooses(a) + has_cold_part(a);
    return total + by_hand(total);
}
