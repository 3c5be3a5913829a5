// The native half of Secrets.java.
#include <jni.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

static char global[256];

// The secret as text, or with the top bits set, like a key.
static void fill(volatile char *to, size_t size, int top_bit) {
    const char *secret = getenv("SECRET");
    size_t length = strlen(secret);
    for (size_t at = 0; at < size; at++) to[at] = secret[at % length] | top_bit;
}

// Leaves it in chunks that are in use, in freed ones that the JVM will get, and on the stack below sp.
extern "C" void Java_Secrets_spread() {
    static char *chunks[1200];
    for (int i = 0; i < 1200; i++) {
        size_t size = 24 + i * 5;
        fill(chunks[i] = (char *) malloc(size), size, i & 2 ? 0x80 : 0);
    }
    for (int i = 0; i < 1200; i++) if (i % 3) free(chunks[i]);
    volatile char leftovers[64 << 10];
    fill(leftovers, sizeof leftovers, 0);
    fill(global, sizeof global, 0);
}

extern "C" void Java_Secrets_hold() {
    volatile char text[100], key[100];
    fill(text, sizeof text, 0);
    fill(key, sizeof key, 0x80);
    long bits;
    memcpy(&bits, getenv("SECRET"), sizeof bits);
    for (;;) {
        asm volatile("" : "+r"(bits));
        pause();
    }
}

// Registers point at it in each place, and a vector register holds it.
extern "C" void Java_Secrets_die(JNIEnv *env, jclass, jbyteArray array) {
    char *key = (char *) malloc(4096);
    fill(key, 4096, 0x80);
    char *in_java = (char *) env->GetPrimitiveArrayCritical(array, nullptr);
    const char *variable = getenv("SECRET");
    typedef char Vector __attribute__((vector_size(16)));
    Vector vector;
    memcpy(&vector, variable, sizeof vector);
#ifdef __x86_64__
    asm volatile("movl $1, 0"
                 :
                 : "r"(variable), "r"(variable + (-(intptr_t) variable & 7)), "r"(key), "r"(key + 3), "r"(in_java),
                   "r"(in_java + 4), "r"(global), "x"(vector));
#else
    asm volatile("str wzr, [%0]"
                 :
                 : "r"(0L), "r"(variable), "r"(variable + (-(intptr_t) variable & 7)), "r"(key), "r"(key + 3), "r"(in_java),
                   "r"(in_java + 4), "r"(global), "w"(vector));
#endif
}

extern "C" void Java_Secrets_jump() {
    fill(global, sizeof global, 0);
    ((void (*)()) global)();
}

// Faults in the middle of a copy, with a word of the secret in a register.
extern "C" void Java_Secrets_copy() {
    fill(global, sizeof global, 0);
    long word = *(volatile long *) global;
    long *volatile nowhere = nullptr;
    *nowhere = word;
    asm volatile("" : : "r"(word) : "memory");
}
