#include <jni.h>
#include <signal.h>
#include <unistd.h>

static void sleep_if(jboolean forever) {
    while (forever) pause();
}

JNIEXPORT void JNICALL Java_Holdings_sleepInC(JNIEnv *env, jclass type, jboolean forever) { sleep_if(forever); }

JNIEXPORT void JNICALL Java_Holdings_staticInC(JNIEnv *env, jclass type, jboolean forever) { sleep_if(forever); }

JNIEXPORT void JNICALL Java_Holdings_instanceInC(JNIEnv *env, jobject self, jobject other, jboolean forever) {
    sleep_if(forever);
}

JNIEXPORT void JNICALL Java_Holdings_enterInC(JNIEnv *env, jclass type, jobject monitor) {
    (*env)->MonitorEnter(env, monitor);
}

JNIEXPORT void JNICALL Java_Holdings_dumpThreads(JNIEnv *env, jclass type) { kill(getpid(), SIGQUIT); }

JNIEXPORT void JNICALL Java_Holdings_crash(JNIEnv *env, jclass type) { *(volatile int *)0 = 0; }
