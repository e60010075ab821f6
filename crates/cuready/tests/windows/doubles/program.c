/* A program, or with IS_DLL a DLL. CALLS lists the functions that it imports, PRINTS is a text to print, and
 * KERNELS a fatbin to hold. As a program it takes these arguments, in any order:
 *   import PATH   loads a module as Python does, and exits with the error if that fails
 *   load NAME     loads a DLL by its name
 *   say TEXT, fail TEXT   prints to standard output, or to standard error and exits with 3
 *   sleep MILLISECONDS, crash now, id FILE (writes its process id there) */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#ifdef KERNELS
__asm__(".section .nv_fatb,\"dr\"\n.incbin \"" KERNELS "\"\n.text");
#endif

#ifndef CALLS
#define CALLS(each)
#endif
#define DECLARE(name) int name(void);
#define CALL(name) name();
CALLS(DECLARE)

int work(void) {
    CALLS(CALL)
    return 0;
}

#ifndef IS_DLL
int main(int count, char **words) {
#ifdef PRINTS
    puts(PRINTS);
#endif
    if (count == 1) work();
    for (int at = 1; at + 1 < count; at += 2) {
        const char *verb = words[at], *word = words[at + 1];
        DWORD as_python = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
        if (!strcmp(verb, "import") && !LoadLibraryExA(word, NULL, as_python)) return GetLastError();
        if (!strcmp(verb, "load") && !LoadLibraryA(word)) return GetLastError();
        if (!strcmp(verb, "say")) puts(word), fflush(stdout);
        if (!strcmp(verb, "fail")) return fprintf(stderr, "%s\n", word), 3;
        if (!strcmp(verb, "sleep")) Sleep(atoi(word));
        if (!strcmp(verb, "crash")) ExitProcess(0xc0000005);
        FILE *file = strcmp(verb, "id") ? NULL : fopen(word, "w");
        if (file) fprintf(file, "%lu", GetCurrentProcessId()), fclose(file);
    }
    return 0;
}
#endif
