// The native half of Waits.java.
#include <atomic>
#include <dlfcn.h>
#include <jni.h>
#include <mutex>
#include <pthread.h>
#include <shared_mutex>
#include <thread>

enum { CONDITION = 6, INHERITING = 8, ROBUST, RECURSIVE, ON_HEAP, COUNT = 13 };

namespace store {
pthread_mutex_t guards[COUNT];
std::shared_mutex tables[2];
}
static pthread_mutex_t *on_heap = new pthread_mutex_t();
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile int sink;

static pthread_mutex_t *mutex(int number) { return number == ON_HEAP ? on_heap : &store::guards[number]; }

static void configure(int number, int (*set)(pthread_mutexattr_t *, int), int value) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    set(&attributes, value);
    pthread_mutex_init(mutex(number), &attributes);
}

extern "C" {
JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *, void *) {
    configure(INHERITING, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    configure(ROBUST, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    configure(RECURSIVE, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    return JNI_VERSION_1_8;
}

JNIEXPORT void JNICALL Java_Waits_lock(JNIEnv *, jclass, jint number) { sink = pthread_mutex_lock(mutex(number)); }

JNIEXPORT void JNICALL Java_Waits_lockForADay(JNIEnv *, jclass, jint number) {
    timespec deadline = {time(nullptr) + 86400, 0};
    sink = pthread_mutex_timedlock(mutex(number), &deadline);
}

JNIEXPORT void JNICALL Java_Waits_write(JNIEnv *, jclass, jint number) { store::tables[number].lock(); sink++; }

JNIEXPORT void JNICALL Java_Waits_read(JNIEnv *, jclass, jint number) { store::tables[number].lock_shared(); sink++; }

JNIEXPORT void JNICALL Java_Waits_awaitCondition(JNIEnv *, jclass, jboolean signalled) {
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&own);
    for (;;) pthread_cond_wait(signalled ? &changed : &never, signalled ? mutex(CONDITION) : &own);
}

JNIEXPORT void JNICALL Java_Waits_signalAndLock(JNIEnv *, jclass, jint number) {
    pthread_cond_signal(&changed);
    sink = pthread_mutex_lock(mutex(number));
}

// A thread that the JVM knows nothing of takes the first mutex, if there is one, and then waits for the second.
JNIEXPORT void JNICALL Java_Waits_inNativeThread(JNIEnv *, jclass, jint first, jint second, jboolean join) {
    std::atomic<bool> holds(false);
    std::thread thread([&holds, first, second] {
        if (first >= 0) pthread_mutex_lock(mutex(first));
        holds = true;
        sink = pthread_mutex_lock(mutex(second));
    });
    while (!holds) std::this_thread::yield();
    join ? thread.join() : thread.detach();
}

JNIEXPORT void JNICALL Java_Waits_open(JNIEnv *env, jclass, jstring path) {
    sink = dlopen(env->GetStringUTFChars(path, nullptr), RTLD_NOW) != nullptr;
}
}
