/* Writes a minidump of another process, as Task Manager and procdump do. Usage: dumper PID MINIDUMP_TYPE FILE */
#include <windows.h>
#include <dbghelp.h>
#include <stdlib.h>

int main(int count, char **words) {
    if (count != 4) return 2;
    DWORD pid = strtoul(words[1], NULL, 0);
    HANDLE process = OpenProcess(PROCESS_ALL_ACCESS, FALSE, pid);
    HANDLE file = CreateFileA(words[3], GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL);
    LONG(NTAPI * suspend)(HANDLE) = (void *)GetProcAddress(GetModuleHandleA("ntdll.dll"), "NtSuspendProcess");
    if (!process || file == INVALID_HANDLE_VALUE) return 1;
    suspend(process); /* Microsoft's dbghelp does so by itself, and Wine's does not */
    return !MiniDumpWriteDump(process, pid, file, strtoul(words[2], NULL, 0), NULL, NULL, NULL);
}
