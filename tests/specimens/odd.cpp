// The native half of Odd.java: threads in unusual places, and crashes that leave no hs_err.
#include <dirent.h>
#include <jni.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
static volatile int sink;
static int *volatile wild = (int *)0x1234;
static JavaVM *vm;
static jclass odd;

struct Shape {
    FRAME ~Shape() { draw_any(); sink = 0; }
    FRAME void draw_any() { Shape *volatile self = this; self->draw(); sink = 0; }
    virtual void draw() = 0;
};
struct Circle : Shape { void draw() override {} };

extern "C" {
// Pages of padding put this function in the middle of the library's code, so that mprotect cuts the mapping in three.
FRAME __attribute__((aligned(8192))) static void odd_block() {
    mprotect((void *)odd_block, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    while (sink >= 0) pause();
}

FRAME __attribute__((aligned(8192))) static void odd_park(JNIEnv *env) {
    env->CallStaticVoidMethod(odd, env->GetStaticMethodID(odd, "arrived", "()V"));
    odd_block();
    sink = 0;
}

FRAME static void *odd_thread(void *) {
    JNIEnv *env;
    JavaVMAttachArgs arguments = {JNI_VERSION_1_8, (char *)"odd-attached", nullptr};
    vm->AttachCurrentThread((void **)&env, &arguments);
    env->CallStaticVoidMethod(odd, env->GetStaticMethodID(odd, "attached", "()V"));
    return nullptr;
}

FRAME static void odd_double_free() {
    void *volatile block = malloc(24);
    free(block);
    free(block);
    sink = 0;
}

FRAME static void odd_fault() { *wild = 1; }
FRAME static void odd_handler(int) { signal(SIGABRT, SIG_DFL); abort(); }
FRAME static void odd_resend(int number) { signal(number, SIG_DFL); kill(getpid(), number); for (;;) pause(); }
FRAME static void odd_trap() { __asm__ volatile("int3"); sink = 0; }
FRAME static void odd_victim(int) { odd_fault(); sink = 0; }

// Makes one of the JVM's own threads fault, by running a handler on it.
static void odd_strike(const char *name) {
    signal(SIGUSR1, odd_victim);
    DIR *tasks = opendir("/proc/self/task");
    while (dirent *task = readdir(tasks)) {
        char path[300], comm[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        if (file && fgets(comm, sizeof comm, file) && !strncmp(comm, name, strlen(name))) {
            syscall(SYS_tgkill, getpid(), atoi(task->d_name), SIGUSR1);
            return;
        }
    }
    abort();
}

JNIEXPORT void JNICALL Java_Odd_obey(JNIEnv *env, jclass holder, jstring text) {
    const char *order = env->GetStringUTFChars(text, nullptr);
    if (!strcmp(order, "attach")) {
        pthread_t thread;
        env->GetJavaVM(&vm);
        odd = (jclass)env->NewGlobalRef(holder);
        pthread_create(&thread, nullptr, odd_thread, nullptr);
    }
    if (!strcmp(order, "park")) odd_park(env);
    if (!strcmp(order, "double-free")) odd_double_free();
    if (!strcmp(order, "pure-virtual")) Circle();
    if (!strcmp(order, "own-handler")) signal(SIGSEGV, odd_handler), odd_fault();
    if (!strcmp(order, "resend")) signal(SIGSEGV, odd_resend), odd_fault();
    if (!strcmp(order, "trap")) odd_trap();
    if (!strcmp(order, "no-handler")) signal(SIGSEGV, SIG_DFL), odd_fault();
    if (!strcmp(order, "fault")) odd_fault();
    if (!strncmp(order, "strike ", 7)) signal(SIGSEGV, SIG_DFL), odd_strike(order + 7);
    sink = 0;
}
}
