/* Writes a minidump of another process, as Task Manager and procdump do. Usage: dumper PID MINIDUMP_TYPE FILE */
#include <windows.h>
#include <dbghelp.h>
#include <stdlib.h>
#include <string.h>
#include "divert.h"

LONG NTAPI NtReadVirtualMemory(HANDLE, const void *, void *, SIZE_T, SIZE_T *);
LONG NTAPI NtSuspendProcess(HANDLE), NtResumeProcess(HANDLE);

static HANDLE process;

/* Wine's dbghelp asks Wine's server for each KiB, which takes minutes. This reads ahead, and the dump is the same. */
static BOOL WINAPI read_ahead(HANDLE unused, char *from, void *to, SIZE_T size, SIZE_T *done) {
    static char held[1 << 20], *start, *end;
    if (from < start || from + size > end) {
        MEMORY_BASIC_INFORMATION region;
        SIZE_T length = size;
        if (size > sizeof held) return !NtReadVirtualMemory(process, from, to, size, done);
        if (VirtualQueryEx(process, from, &region, sizeof region))
            length = max(size, min(sizeof held, (char *) region.BaseAddress + region.RegionSize - from));
        start = end = NULL;
        if (NtReadVirtualMemory(process, from, held, length, NULL)) return FALSE;
        start = from, end = from + length;
    }
    memcpy(to, held + (from - start), size);
    if (done) *done = size;
    return TRUE;
}

int main(int count, char **words) {
    if (count != 4) return 2;
    DWORD pid = strtoul(words[1], NULL, 0);
    process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, pid);
    HANDLE file = CreateFileA(words[3], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL);
    if (!process || file == INVALID_HANDLE_VALUE || !divert("kernelbase.dll", "ReadProcessMemory", read_ahead)) return 1;
    NtSuspendProcess(process); /* Microsoft's dbghelp does so by itself, and Wine's does not */
    BOOL done = MiniDumpWriteDump(process, pid, file, strtoul(words[2], NULL, 0), NULL, NULL, NULL);
    NtResumeProcess(process);
    return !done;
}
