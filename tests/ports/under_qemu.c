// Stands in for the compiler that is built for AArch64, which this machine cannot start by itself. The runtime gives its
// compiler neither arguments nor variables, so the macros hold all that QEMU must know.

#include <unistd.h>

int main(void) {
    return execl(QEMU, QEMU, "-L", LIBRARIES, "-cpu", PROCESSOR, COMPILER, (char *)0);
}
