// The native half of Decoys.java.
#include <cassert>
#include <csignal>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <jni.h>
#include <jvmti.h>
#include <pthread.h>
#include <string>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <thread>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))

static volatile long sink;
static long *volatile samples;
static JNIEnv *sampled;
static struct sigaction of_jvm;

// The fault is in a profiler's handler. The Java code that it interrupted called nothing.
FRAME static void take_sample(int, siginfo_t *, void *) { samples[1]++; }

// The fault is inside the JVM, which writes the frames to where the profiler has no memory.
FRAME static void take_trace(int, siginfo_t *, void *context) {
    struct { JNIEnv *env; jint count; void *frames; } trace = {sampled, 0, (void *) 0x10000};
    ((void (*)(void *, jint, void *)) dlsym(RTLD_DEFAULT, "AsyncGetCallTrace"))(&trace, 8, context);
    sink = trace.count;
}

FRAME static void start_profiler(void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGPROF, &action, nullptr);
    std::thread([target = pthread_self()] { for (;;) { usleep(300000); pthread_kill(target, SIGPROF); } }).detach();
}

// Gives the JVM what the kernel sends when it has no room for a signal's details.
static void lose_details(int number, siginfo_t *info, void *context) {
    *info = {};
    info->si_signo = number;
    of_jvm.sa_sigaction(number, info, context);
}

FRAME static void start_losing_details() {
    sigaction(SIGSEGV, nullptr, &of_jvm);
    struct sigaction action = of_jvm;
    action.sa_sigaction = lose_details;
    sigaction(SIGSEGV, &action, nullptr);
}

// Maps the address again before the JVM hears of the fault, as the JVM may do itself while it writes its log.
static void map_again(int number, siginfo_t *info, void *context) {
    mmap((void *) ((long) info->si_addr & -4096), 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    of_jvm.sa_sigaction(number, info, context);
}

FRAME static void read_unmapped() {
    sigaction(SIGSEGV, nullptr, &of_jvm);
    struct sigaction action = of_jvm;
    action.sa_sigaction = map_again;
    sigaction(SIGSEGV, &action, nullptr);
    volatile char *block = (char *) mmap(nullptr, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap((void *) block, 1 << 20);
    sink = block[(1 << 20) - 8];
}

// Leaves the process no mappings, and all of its memory.
FRAME static void use_up_mappings() {
    for (int n = 0; mmap(nullptr, 4096, n++ % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;) {}
}

FRAME static void copy(const char *from, const char *to) {
    sendfile(open(to, O_WRONLY | O_CREAT | O_TRUNC, 0700), open(from, O_RDONLY), nullptr, 1 << 30);
}

FRAME static void call_plugin(const std::string &way, const char *path) {
    copy(path, "libguest.so");
    void *plugin = dlopen("./libguest.so", RTLD_LAZY);
    auto greet = (long (*)()) dlsym(plugin, "guest_greet");
    auto extra = (long (*)()) dlsym(plugin, "guest_extra");
    sink = greet();
    if (way == "unloaded") dlclose(plugin);
    if (way == "rewritten") copy(path, "libguest.so");
    if (way == "emptied") truncate("libguest.so", 0);
    sink = way == "weak" ? extra() : greet();
}

FRAME static void give_up() { abort(); }
// With the JVM's handler in place, a container's first process leaves a log and no core.
FRAME static void check(int rows) { signal(SIGSEGV, SIG_DFL); assert(rows > 0); }
FRAME static void call_number() { ((void (*)()) ((long) samples + 0x7777))(); sink = 0; }
FRAME static void patch_code() { *(volatile char *) give_up = 0; }

extern "C" JNIEXPORT void JNICALL Java_Decoys_act(JNIEnv *env, jclass, jstring name, jobject with) {
    std::string way = env->GetStringUTFChars(name, nullptr);
    sampled = env;
    if (way == "profiler") start_profiler(take_sample);
    if (way == "call-trace") start_profiler(take_trace);
    if (way == "poll") start_losing_details();
    if (way == "unmapped") read_unmapped();
    if (way == "read") sink = ((volatile char *) env->GetDirectBufferAddress(with))[8192];
    if (way == "mappings") use_up_mappings();
    if (way == "give-up") give_up();
    if (way == "assert") check(sink);
    if (way == "number") call_number();
    if (way == "patch") patch_code();
    if (way == "unloaded" || way == "rewritten" || way == "emptied" || way == "weak")
        call_plugin(way, env->GetStringUTFChars((jstring) with, nullptr));
    sink = 0;
}

// AsyncGetCallTrace works only for an agent that hears of loaded classes.
extern "C" JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *, void *) {
    jvmtiEnv *jvmti;
    vm->GetEnv((void **) &jvmti, JVMTI_VERSION_1_0);
    jvmtiEventCallbacks callbacks = {};
    callbacks.ClassLoad = [](jvmtiEnv *, JNIEnv *, jthread, jclass) {};
    jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
    return jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_CLASS_LOAD, nullptr);
}
