/* Lets the fake libcuda and NVML, which are written for Linux, build as DLLs. */
#define __USE_MINGW_ANSI_STDIO 1
#include <math.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline char *strsep(char **rest, const char *separators) {
    char *start = *rest, *end = start ? strpbrk(start, separators) : NULL;
    if (end) *end++ = 0;
    *rest = end;
    return start;
}

#define pause() sleep(1)
#define abort() (*(volatile int *)0 = 0)
#define setenv(name, value, replaces) _putenv_s(name, value)
#define long long long
