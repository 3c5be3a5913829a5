/* The launcher. Like the JDK's, it runs the JVM on a second thread. Arguments: libjvm, options, class, one argument. */
#include <jni.h>

long dlopen(const char *path);
void *dlsym(long library, const char *name);
int pthread_create(void **thread, size_t *stack_size, void *(*start)(void *), void *argument);
int pause(void);

static void *run_java(void *words) {
    char **word = words;
    jint (*create)(JavaVM **, JNIEnv **, JavaVMInitArgs *) = dlsym(dlopen(*word++), "JNI_CreateJavaVM");
    JavaVMOption options[32] = {0};
    JavaVMInitArgs arguments = {JNI_VERSION_1_8, 0, options};
    while (**word == '-') options[arguments.nOptions++].optionString = *word++;
    JavaVM *vm;
    JNIEnv *env;
    if (create(&vm, &env, &arguments)) __builtin_trap();
    jclass program = (*env)->FindClass(env, word[0]), string = (*env)->FindClass(env, "java/lang/String");
    jobject list = (*env)->NewObjectArray(env, 1, string, (*env)->NewStringUTF(env, word[1]));
    (*env)->CallStaticVoidMethod(env, program, (*env)->GetStaticMethodID(env, program, "main", "([Ljava/lang/String;)V"), list);
    (*env)->ExceptionDescribe(env);
    __builtin_trap();
}

int main(char **words) {
    void *thread;
    size_t stack_size = 2 << 20;
    pthread_create(&thread, &stack_size, run_java, words);
    for (;;) pause();
}
