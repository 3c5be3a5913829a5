/* The native half of Stuck.java, for Windows. */
#include <windows.h>
#include <jni.h>

static CRITICAL_SECTION sections[4];
static SRWLOCK slim = SRWLOCK_INIT;
static volatile int sink;

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *vm, void *reserved) {
    for (int i = 0; i < 4; i++) InitializeCriticalSection(&sections[i]);
    return JNI_VERSION_1_8;
}

JNIEXPORT void JNICALL Java_Stuck_enter(JNIEnv *env, jclass owner, jint section) {
    EnterCriticalSection(&sections[section]);
    sink++;
}

JNIEXPORT void JNICALL Java_Stuck_lockSlim(JNIEnv *env, jclass owner) {
    AcquireSRWLockExclusive(&slim);
    sink++;
}

JNIEXPORT void JNICALL Java_Stuck_sleepInC(JNIEnv *env, jclass owner) {
    for (;;) Sleep(INFINITE);
}
