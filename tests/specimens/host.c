/* Calls a function of a library whose symbols are bound lazily. Usage: host LIBRARY FUNCTION */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    long (*function)(void) = (long (*)(void)) dlsym(dlopen(argv[1], RTLD_LAZY), argv[2]);
    puts("READY");
    fflush(stdout);
    getchar();
    return function() > 0;
}
