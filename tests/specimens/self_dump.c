/* A small Windows program that faults, and writes a minidump of itself, while two of its threads are deadlocked.
   Usage: self_dump MINIDUMP_TYPE FILE. The environment's SECRET lies on a stack and in a register. */
#include <windows.h>
#include <dbghelp.h>
#include <stdlib.h>
#include <string.h>

#define FRAME __attribute__((noinline, noclone))
static CRITICAL_SECTION left, right;
static SRWLOCK slim = SRWLOCK_INIT;
static volatile LONG holding, sink;
static int *volatile nowhere;
static char **arguments;

FRAME static void write_dump(EXCEPTION_POINTERS *pointers) {
    MINIDUMP_EXCEPTION_INFORMATION exception = {GetCurrentThreadId(), pointers, FALSE};
    HANDLE file = CreateFileA(arguments[2], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL);
    BOOL done = MiniDumpWriteDump(GetCurrentProcess(), GetCurrentProcessId(), file, strtoul(arguments[1], NULL, 0),
                                  &exception, NULL, NULL);
    TerminateProcess(GetCurrentProcess(), !done);
}

static LONG WINAPI filter(EXCEPTION_POINTERS *pointers) {
    write_dump(pointers);
    return EXCEPTION_CONTINUE_SEARCH;
}

FRAME static void fault(const char *secret) {
    volatile char text[100];
    for (size_t at = 0; at < sizeof text; at++) text[at] = secret[at % strlen(secret)];
    asm volatile("movl $1, (%0)" : : "r"(nowhere), "b"(text));
    sink = text[0];
}

FRAME static DWORD WINAPI lock_both(void *first) {
    EnterCriticalSection(first);
    InterlockedIncrement(&holding);
    while (holding < 2) Sleep(1);
    EnterCriticalSection(first == &left ? &right : &left);
    return sink;
}

FRAME static DWORD WINAPI lock_slim(void *unused) {
    AcquireSRWLockExclusive(&slim);
    return sink;
}

/* It has the address of a contended lock in a register, but does not wait for it. */
FRAME static DWORD WINAPI idle(void *section) {
    long long bits;
    memcpy(&bits, getenv("SECRET"), sizeof bits);
    for (;;) {
        asm volatile("" : "+b"(section), "+S"(bits));
        Sleep(INFINITE);
    }
}

int main(int count, char **words) {
    arguments = words;
    InitializeCriticalSection(&left);
    InitializeCriticalSection(&right);
    AcquireSRWLockExclusive(&slim);
    CreateThread(NULL, 0, lock_both, &left, 0, NULL);
    CreateThread(NULL, 0, lock_both, &right, 0, NULL);
    CreateThread(NULL, 0, lock_slim, NULL, 0, NULL);
    CreateThread(NULL, 0, idle, &left, 0, NULL);
    while (left.LockCount < 1 || right.LockCount < 1) Sleep(1);
    Sleep(500);
    SetUnhandledExceptionFilter(filter);
    fault(getenv("SECRET"));
    return sink;
}
