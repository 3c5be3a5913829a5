/* The native half of Mishaps.java. */
#include <jni.h>
#include <jvmti.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
static volatile int sink;
static void (*volatile nothing)(void);

FRAME static void mishap_call_null(void) { nothing(); sink = 0; }
JNIEXPORT void JNICALL Java_Mishaps_callNull(JNIEnv *env, jclass type) { mishap_call_null(); sink = 0; }

FRAME static void mishap_recurse(void) {
    volatile char room[200];
    room[0] = 1;
    if (sink >= 0) mishap_recurse();
    sink = room[0];
}
JNIEXPORT void JNICALL Java_Mishaps_overflowInC(JNIEnv *env, jclass type) { mishap_recurse(); sink = 0; }

FRAME static void mishap_inner_handler(int number) { while (sink >= 0) pause(); }
FRAME static void mishap_outer_handler(int number) { raise(SIGURG); sink = 0; }

JNIEXPORT void JNICALL Java_Mishaps_nestSignals(JNIEnv *env, jclass type) {
    stack_t alternate = {.ss_sp = malloc(1 << 20), .ss_size = 1 << 20};
    sigaltstack(&alternate, NULL);
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = mishap_outer_handler, .sa_flags = SA_ONSTACK}, NULL);
    sigaction(SIGURG, &(struct sigaction){.sa_handler = mishap_inner_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGWINCH);
    sink = 0;
}

JNIEXPORT void JNICALL Java_Mishaps_redefine(JNIEnv *env, jclass type, jclass target, jbyteArray file) {
    JavaVM *vm;
    jvmtiEnv *tool;
    (*env)->GetJavaVM(env, &vm);
    (*vm)->GetEnv(vm, (void **)&tool, JVMTI_VERSION_1_2);
    (*tool)->AddCapabilities(tool, &(jvmtiCapabilities){.can_redefine_classes = 1});
    jvmtiClassDefinition version = {
        target, (*env)->GetArrayLength(env, file), (unsigned char *)(*env)->GetByteArrayElements(env, file, NULL)};
    if ((*tool)->RedefineClasses(tool, 1, &version) != JVMTI_ERROR_NONE) abort();
}
