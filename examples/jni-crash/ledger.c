/* The native half of Ledger.java. Its bug: read_balance doesn't expect a closed account. */
#include <jni.h>

struct account {
    int balance;
};

static struct account savings = {120}, checking = {30};
static struct account *volatile accounts[] = {&savings, &checking, NULL, NULL};

__attribute__((noinline)) static int read_balance(const volatile struct account *account) {
    return account->balance;
}

JNIEXPORT jint JNICALL Java_Ledger_balanceOf(JNIEnv *env, jclass ledger, jint account) {
    return 100 * read_balance(accounts[account]);
}

JNIEXPORT void JNICALL Java_Ledger_forEachEntry(JNIEnv *env, jclass ledger, jint first, jint count) {
    jmethodID on_entry = (*env)->GetStaticMethodID(env, ledger, "onEntry", "(I)V");
    for (jint entry = first; entry < first + count; entry++) {
        (*env)->CallStaticVoidMethod(env, ledger, on_entry, entry);
    }
}
