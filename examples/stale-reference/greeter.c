#include <jni.h>

static jmethodID concat;
static jstring greeting;

JNIEXPORT jstring JNICALL Java_Greeter_greet(JNIEnv *env, jclass owner, jstring name) {
    if (!greeting) {
        jclass string = (*env)->GetObjectClass(env, name);
        concat = (*env)->GetMethodID(env, string, "concat", "(Ljava/lang/String;)Ljava/lang/String;");
        greeting = (*env)->NewStringUTF(env, "Hello, ");
    }
    return (*env)->CallObjectMethod(env, greeting, concat, name);
}
