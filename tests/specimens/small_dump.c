/* An agent that has a Windows JVM write a minidump of another MINIDUMP_TYPE than its own, which is always full memory.
   The type is the agent's option. It works by putting a jump at the start of MiniDumpWriteDump. */
#include <windows.h>
#include <dbghelp.h>
#include <jni.h>
#include <stdlib.h>
#include <string.h>

static __typeof__(MiniDumpWriteDump) *write_dump;
static unsigned char original[12];
static MINIDUMP_TYPE wanted;

static BOOL WINAPI write_wanted(HANDLE process, DWORD pid, HANDLE file, MINIDUMP_TYPE type,
                                PMINIDUMP_EXCEPTION_INFORMATION exception, PMINIDUMP_USER_STREAM_INFORMATION streams,
                                PMINIDUMP_CALLBACK_INFORMATION callback) {
    memcpy(write_dump, original, sizeof original);
    return write_dump(process, pid, file, wanted, exception, streams, callback);
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    unsigned char jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* mov rax, ADDRESS; jmp rax */
    void *target = write_wanted;
    DWORD before;
    wanted = strtoul(options, NULL, 0);
    write_dump = (void *)GetProcAddress(LoadLibraryA("dbghelp.dll"), "MiniDumpWriteDump");
    if (!write_dump || !VirtualProtect(write_dump, sizeof jump, PAGE_EXECUTE_READWRITE, &before)) return JNI_ERR;
    memcpy(original, write_dump, sizeof original);
    memcpy(jump + 2, &target, sizeof target);
    memcpy(write_dump, jump, sizeof jump);
    return JNI_OK;
}
