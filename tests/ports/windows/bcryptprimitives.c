/* Rust's standard library takes its random numbers from this DLL, which Wine 8.0 lacks. */
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T size)
{
    return RtlGenRandom(bytes, (ULONG)size);
}
