/* A library whose constructor calls into Java, while dlopen holds the dynamic loader's lock. */
#include <jni.h>

__attribute__((constructor)) static void plugin_init(void) {
    JavaVM *vm;
    JNIEnv *env;
    jsize count;
    JNI_GetCreatedJavaVMs(&vm, 1, &count);
    (*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8);
    jclass waits = (*env)->FindClass(env, "Waits");
    (*env)->CallStaticVoidMethod(env, waits, (*env)->GetStaticMethodID(env, waits, "register", "()V"));
    (*env)->DeleteLocalRef(env, waits);
}
