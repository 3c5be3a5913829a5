/* Puts a jump to another function at the start of one that a DLL exports. */
#include <windows.h>
#include <string.h>

static BOOL divert(const char *library, const char *name, void *target) {
    unsigned char jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* mov rax, ADDRESS; jmp rax */
    void *original = GetProcAddress(GetModuleHandleA(library), name);
    DWORD before;
    if (!original || !VirtualProtect(original, sizeof jump, PAGE_EXECUTE_READWRITE, &before)) return FALSE;
    memcpy(jump + 2, &target, sizeof target);
    memcpy(original, jump, sizeof jump);
    return TRUE;
}
