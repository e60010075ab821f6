/* Holds the files "0" and "1" as nvcc holds containers, and prints them through their wrappers. */
#include <stdio.h>

#define CONTAINER(name)                                                                                  \
    __asm__(".section .nv_fatbin, \"a\"\n.balign 8\nfatbin" #name ": .incbin \"" #name "\"\n.previous"); \
    extern const unsigned long fatbin##name[] __attribute__((visibility("hidden")));                     \
    static volatile struct wrapper wrapper##name __attribute__((section(".nvFatBinSegment"), aligned(8))) = {0x466243b1, 1, fatbin##name, 0}

struct wrapper {
    int magic, version;
    const unsigned long *data, *unused;
};

CONTAINER(0);
CONTAINER(1);
static char zeroed[1 << 20];

int show(void) {
    fwrite(wrapper0.data, 1, 16 + wrapper0.data[1], stdout);
    fwrite(wrapper1.data, 1, 16 + wrapper1.data[1], stdout);
    return ((volatile char *)zeroed)[sizeof zeroed - 1];
}
