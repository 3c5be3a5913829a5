/* Runs Odd on this program's first thread: launcher LIBJVM CLASS-FOLDER LIBODD. As a library, another program can. */
#include <dlfcn.h>
#include <jni.h>
#include <stdio.h>

__attribute__((noinline)) int launch(const char *libjvm, const char *classes, const char *library) {
    jint (*create)(JavaVM **, JNIEnv **, JavaVMInitArgs *) = dlsym(dlopen(libjvm, RTLD_NOW), "JNI_CreateJavaVM");
    char class_path[4200];
    snprintf(class_path, sizeof class_path, "-Djava.class.path=%s", classes);
    JavaVMOption options[] = {
        {class_path}, {"-Xmx32m"}, {"-XX:ReservedCodeCacheSize=24m"}, {"-XX:CompressedClassSpaceSize=16m"}};
    JavaVMInitArgs arguments = {JNI_VERSION_1_8, 4, options, JNI_FALSE};
    JavaVM *vm;
    JNIEnv *env;
    if (create(&vm, &env, &arguments)) return 1;
    jclass odd = (*env)->FindClass(env, "Odd"), string = (*env)->FindClass(env, "java/lang/String");
    jobjectArray words = (*env)->NewObjectArray(env, 1, string, (*env)->NewStringUTF(env, library));
    (*env)->CallStaticVoidMethod(env, odd, (*env)->GetStaticMethodID(env, odd, "main", "([Ljava/lang/String;)V"), words);
    return (*vm)->DestroyJavaVM(vm);
}

int main(int count, char **words) { return count != 4 || launch(words[1], words[2], words[3]); }
