// The native half of Pitfalls.java.
#include <cstdlib>
#include <cstring>
#include <jni.h>
#include <string>
#include <sys/mman.h>
#include <thread>

#define FRAME __attribute__((noinline, noclone))

struct Rows {
    long *first;
    long *last;
};

static volatile long sink;
static long *volatile nowhere;
static long three = 3;

static jfieldID handle_of(JNIEnv *env, jobject like) { return env->GetFieldID(env->GetObjectClass(like), "handle", "J"); }

FRAME static void null_object(JNIEnv *env, jobject like) { sink = env->GetLongField(nullptr, handle_of(env, like)); }
FRAME static void wild_object(JNIEnv *env) { sink = env->GetStringLength((jstring) "a C string, not a reference"); }
FRAME static void no_class(JNIEnv *env) { sink = (long) env->GetMethodID(env->FindClass("Missing"), "run", "()V"); }

FRAME static void deleted_local(JNIEnv *env) {
    jstring text = env->NewStringUTF("text");
    env->DeleteLocalRef(text);
    sink = env->GetStringLength(text);
}

FRAME static void cleared_exception(JNIEnv *env) {
    env->DeleteLocalRef(env->FindClass("Missing"));
    env->ExceptionClear();
    sink = (long) env->GetObjectClass(nullptr);
}

FRAME static void attached(JavaVM *vm, JNIEnv *borrowed) {
    JNIEnv *own;
    vm->AttachCurrentThread((void **) &own, nullptr);
    sink = (long) borrowed->GetObjectClass(nullptr);
}

FRAME static void call_back(JNIEnv *env, jobject listener) {
    jmethodID method = env->GetMethodID(env->GetObjectClass(listener), "onCall", "(Ljava/lang/String;)V");
    env->CallVoidMethod(listener, method, env->NewStringUTF("sound"));
    sink = 0;
}

FRAME static void overrun(JNIEnv *env, jbyteArray out) {
    jsize length = env->GetArrayLength(out);
    void *bytes = env->GetPrimitiveArrayCritical(out, nullptr);
    memset(bytes, 0xee, length + 200);
    env->ReleasePrimitiveArrayCritical(out, bytes, 0);
}

extern "C" {
JNIEXPORT jlong JNICALL Java_Pitfalls_make(JNIEnv *, jclass, jint size) {
    Rows *rows = (Rows *) calloc(1, size);
    *rows = {&three, &three};
    sink = (long) malloc(size);  // keeps it from merging with the top of the heap
    return (jlong) rows;
}

JNIEXPORT void JNICALL Java_Pitfalls_drop(JNIEnv *, jclass, jlong handle) {
    if (((Rows *) handle)->first == &three) ((Rows *volatile *) handle)[2] = (Rows *) 64;  // as a destructor leaves it
    free((void *) handle);
}

JNIEXPORT jlong JNICALL Java_Pitfalls_count(JNIEnv *, jclass, jlong handle, jboolean fails) {
    Rows *rows = (Rows *) handle;
    if (fails) return *nowhere;
    return *rows->first == 3 ? 3 : *((Rows **) handle)[2]->first;
}

// As a virtual call does. The method is gone once the object is.
JNIEXPORT jlong JNICALL Java_Pitfalls_dispatch(JNIEnv *, jclass, jlong handle) {
    long (*volatile method)(Rows *) = [](Rows *rows) { return *rows->first; };
    if (((Rows *) handle)->first != &three) method = (long (*)(Rows *)) 0x7000dead000;
    return method((Rows *) handle) + 1;
}

JNIEXPORT jlong JNICALL Java_Pitfalls_link(JNIEnv *, jclass, jlong handle) { return (jlong) new jlong[100]{handle}; }

JNIEXPORT jlong JNICALL Java_Pitfalls_countLinked(JNIEnv *, jclass, jlong handle, jboolean fails) {
    return fails ? *nowhere : *(*(Rows ***) handle)[2]->first;
}

// The low half of this address is never mapped.
JNIEXPORT jint JNICALL Java_Pitfalls_makeNarrow(JNIEnv *, jclass) {
    return (long) mmap((void *) 0x1200654000, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

JNIEXPORT jlong JNICALL Java_Pitfalls_countNarrow(JNIEnv *, jclass, jint handle) { return *((Rows *) (long) handle)->last; }
JNIEXPORT jlong JNICALL Java_Pitfalls_peek(JNIEnv *env, jclass, jobject like) { return env->GetLongField(nullptr, handle_of(env, like)); }

JNIEXPORT void JNICALL Java_Pitfalls_act(JNIEnv *env, jclass, jstring name, jobject with) {
    std::string way = env->GetStringUTFChars(name, nullptr);
    JavaVM *vm;
    env->GetJavaVM(&vm);
    if (way == "field") null_object(env, with);
    if (way == "not-static") sink = env->GetStaticLongField(env->GetObjectClass(with), handle_of(env, with));
    if (way == "wild") wild_object(env);
    if (way == "no-class") no_class(env);
    if (way == "deleted-local") deleted_local(env);
    if (way == "cleared-exception") cleared_exception(env);
    if (way == "borrowed-env") std::thread(attached, vm, env).join();
    if (way == "call-back") call_back(env, with);
    if (way == "overrun") overrun(env, (jbyteArray) with);
    if (way == "past-buffer") sink = ((volatile char *) env->GetDirectBufferAddress(with))[1L << 44];
    if (way == "null") sink = *nowhere;
    sink = 0;
}
}
