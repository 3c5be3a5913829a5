/* The native half of Narrow.java. */
#include <windows.h>
#include <jni.h>
#include <stdint.h>

static volatile jlong last;

/* The low half of this address is never mapped. */
JNIEXPORT jlong JNICALL Java_Narrow_open(JNIEnv *env, jclass owner) {
    return (intptr_t) VirtualAlloc((void *) 0x1250650000, 4096, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

JNIEXPORT jint JNICALL Java_Narrow_count(JNIEnv *env, jclass owner, jdouble weight, jlong handle, jint way) {
    jint count = *(volatile int *) (way == 0 ? handle : way == 1 ? (long) handle : 0x51230000);
    last = handle;
    return count;
}
