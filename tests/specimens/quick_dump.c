/* An agent that makes Wine write a JVM's full minidump in seconds. Its dbghelp asks Wine's server for each KiB of the
   process's own memory, so this puts a plain copy in the place of ReadProcessMemory. The dump is the same. */
#include <windows.h>
#include <jni.h>
#include <string.h>
#include "divert.h"

static BOOL WINAPI copy(HANDLE process, const char *from, void *to, SIZE_T size, SIZE_T *done) {
    static MEMORY_BASIC_INFORMATION known;
    for (const char *at = from; at < from + size; at = (char *) known.BaseAddress + known.RegionSize) {
        if ((SIZE_T) (at - (char *) known.BaseAddress) >= known.RegionSize && !VirtualQuery(at, &known, sizeof known)) return FALSE;
        if (known.State != MEM_COMMIT || known.Protect & (PAGE_NOACCESS | PAGE_GUARD)) return FALSE;
    }
    memmove(to, from, size);
    if (done) *done = size;
    return TRUE;
}

JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM *vm, char *options, void *reserved) {
    return divert("kernelbase.dll", "ReadProcessMemory", copy) ? JNI_OK : JNI_ERR;
}
