/* What the specimens need of mmap. As on Linux, and on Windows itself, the memory lies above 4 GiB. */
#include <windows.h>

#define mmap(address, size, ...) VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT | MEM_TOP_DOWN, PAGE_READWRITE)
#define munmap(address, size) VirtualFree(address, 0, MEM_RELEASE)
