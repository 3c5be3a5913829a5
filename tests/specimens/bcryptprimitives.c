/* Stands in for a DLL of Windows 10 that Wine 8 lacks, and that every library written in Rust imports. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) { return RtlGenRandom(data, size); }
