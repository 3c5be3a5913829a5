// The native half of Things.java. It keeps every kind of JNI handle in a variable that a debugger can print.
#include <jni.h>

jstring label;
jobject order, global_order, weak_order;
jintArray sizes;
jclass things;
jmethodID reject;
jfieldID id;

jobject local_order, outer_argument, outer_local, nothing;
jfieldID made;
JNIEnv *environment;

jobject deleted_local, deleted_global, deleted_weak, cleared_weak, popped_local, stale_local, stale_argument;
jobject wild = reinterpret_cast<jobject>(0x5678);
jobject copied_slot, copy; // what looks like a handle, since it points at a reference, but that the JVM never made
static int *volatile nowhere;

static jint JNICALL on_the_scale(JNIEnv *, jclass) { return 4; }

extern "C" {

JNIEXPORT jint JNI_OnLoad(JavaVM *vm, void *) {
    JNIEnv *env;
    vm->GetEnv(reinterpret_cast<void **>(&env), JNI_VERSION_1_6);
    JNINativeMethod method = {const_cast<char *>("registered"), const_cast<char *>("()I"), (void *)on_the_scale};
    env->RegisterNatives(env->FindClass("Things$Scale"), &method, 1);
    return JNI_VERSION_1_6;
}

JNIEXPORT jint JNICALL Java_Things_weigh__I(JNIEnv *, jclass, jint grams) { return grams; }

JNIEXPORT jint JNICALL Java_Things_weigh___3Ljava_lang_String_2J(JNIEnv *, jclass, jobjectArray, jlong) { return 2; }

JNIEXPORT jint JNICALL Java_Things_w_000e9igh_1all(JNIEnv *, jclass) { return 3; }

JNIEXPORT jlong JNICALL Java_Things_keep(JNIEnv *env, jclass, jobject object) {
    return reinterpret_cast<jlong>(env->NewGlobalRef(object));
}

JNIEXPORT void JNICALL Java_Things_relay(JNIEnv *env, jclass owner, jobject argument) {
    outer_argument = argument, outer_local = env->NewLocalRef(argument);
    env->PushLocalFrame(1);
    env->CallStaticVoidMethod(owner, env->GetStaticMethodID(owner, "dispatch", "(LThings$Order;)V"), argument);
}

JNIEXPORT void JNICALL Java_Things_spoil(JNIEnv *env, jclass, jobject argument, jobject doomed) {
    stale_argument = doomed;
    env->EnsureLocalCapacity(30);
    for (int count = 0; count < 20; count++) stale_local = env->NewLocalRef(argument);
    cleared_weak = env->NewWeakGlobalRef(doomed);
}

JNIEXPORT void JNICALL Java_Things_inspect(JNIEnv *env, jclass owner, jstring text, jobject item, jintArray array) {
    if (!outer_local) return;
    label = text, order = item, sizes = array, things = owner, environment = env;
    global_order = env->NewGlobalRef(item);
    weak_order = env->NewWeakGlobalRef(item);
    local_order = env->NewLocalRef(item);
    jclass order_class = env->GetObjectClass(item);
    id = env->GetFieldID(order_class, "id", "J");
    made = env->GetStaticFieldID(order_class, "made", "I");
    reject = env->GetStaticMethodID(owner, "reject", "()V");

    copy = *reinterpret_cast<jobject *>(item), copied_slot = reinterpret_cast<jobject>(&copy);
    env->DeleteLocalRef(deleted_local = env->NewLocalRef(item));
    env->DeleteGlobalRef(deleted_global = env->NewGlobalRef(item));
    env->DeleteWeakGlobalRef(deleted_weak = env->NewWeakGlobalRef(item));
    env->PushLocalFrame(30);
    for (int count = 0; count < 20; count++) popped_local = env->NewLocalRef(item);
    env->PopLocalFrame(nullptr);

    env->CallStaticVoidMethod(owner, reject);
    *nowhere = 1;
}
}
