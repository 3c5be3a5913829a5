// The native half of Till.java.
#include <jni.h>
#include <string.h>

struct Ledger {
    virtual ~Ledger() {}
};

long millis = 0x5678; // Java has a variable of this name too
long millis_left;
static int *volatile nowhere;

extern "C" {

JNIEXPORT jlong JNICALL Java_Till_newLedger(JNIEnv *, jclass) { return reinterpret_cast<jlong>(new Ledger); }

JNIEXPORT jlong JNICALL Java_Till_newNote(JNIEnv *, jclass) { return reinterpret_cast<jlong>(strdup("paid in full")); }

JNIEXPORT void JNICALL Java_Till_crash(JNIEnv *, jclass) { *nowhere = 1; }
}
