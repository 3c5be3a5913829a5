#include <jni.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile sig_atomic_t handled;

static void count(int number) { handled++; }

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *reserved) {
    signal(SIGRTMIN + 2, count);
    signal(SIGCONT, count); /* nobody sends these */
    signal(SIGTRAP, count);
    return JNI_VERSION_1_6;
}

/* A signal that a thread sends itself is handled before the call returns, exactly once. */
JNIEXPORT jboolean JNICALL Java_Turmoil_signalSelf(JNIEnv *env, jclass class) {
    static sig_atomic_t expected;
    pthread_kill(pthread_self(), SIGRTMIN + 2);
    jboolean is_right = handled == ++expected;
    expected = handled;
    return is_right;
}

/* Until its child ends, the parent of a vfork is in a wait that only SIGKILL interrupts. */
JNIEXPORT void JNICALL Java_Turmoil_waitInKernel(JNIEnv *env, jclass class) {
    if (vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;) pause();
    }
}
