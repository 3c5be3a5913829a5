/* libsystem_platform: memory, strings and the signal trampoline. */
#include "system.h"

typedef long __attribute__((aligned(1), may_alias)) word;
void __sigreturn(void *context);

#ifdef __aarch64__
void _sigtramp(void (*handler)(int, void *, void *), int style, int signal, void *info, void *context) {
    handler(signal, info, context);
    __sigreturn(context);
    __builtin_trap();
}
#else
__asm__(".globl __sigtramp\n__sigtramp:\n"
        "push %rbp\n mov %rsp, %rbp\n mov %rdi, %rax\n mov %r8, %rbx\n mov %edx, %edi\n mov %rcx, %rsi\n"
        "mov %r8, %rdx\n call *%rax\n mov %rbx, %rdi\n call ___sigreturn\n ud2");
#endif

void *memmove(void *to, const void *from, size_t size) {
    char *t = to;
    const char *f = from;
    if ((size_t)(t - f) < size) {
        while (size--) t[size] = f[size];
        return to;
    }
    for (; size >= 8; size -= 8, t += 8, f += 8) *(word *)t = *(const word *)f;
    while (size--) *t++ = *f++;
    return to;
}

void *memset(void *to, int byte, size_t size) {
    char *t = to;
    for (; size >= 8; size -= 8, t += 8) *(word *)t = (unsigned char)byte * 0x0101010101010101UL;
    while (size--) *t++ = byte;
    return to;
}

void memset_pattern16(char *to, const char *pattern, size_t size) {
    for (; size >= 16; size -= 16, to += 16) ((word *)to)[0] = ((word *)pattern)[0], ((word *)to)[1] = ((word *)pattern)[1];
    memmove(to, pattern, size);
}

void *memcpy(void *to, const void *from, size_t size) { return memmove(to, from, size); }
void *__memcpy_chk(void *to, const void *from, size_t size) { return memmove(to, from, size); }
void *__memset_chk(void *to, int byte, size_t size) { return memset(to, byte, size); }
void bzero(void *to, size_t size) { memset(to, 0, size); }
void __bzero(void *to, size_t size) { memset(to, 0, size); }

int memcmp(const unsigned char *a, const unsigned char *b, size_t size) {
    for (; size; size--, a++, b++) if (*a != *b) return *a - *b;
    return 0;
}

int strncmp(const unsigned char *a, const unsigned char *b, size_t size) {
    for (; size; size--, a++, b++) if (*a != *b || !*a) return *a - *b;
    return 0;
}

const char *memchr(const char *data, int byte, size_t size) {
    for (; size; size--, data++) if (*data == (char)byte) return data;
    return 0;
}

size_t strnlen(const char *text, size_t limit) {
    size_t length = 0;
    while (length < limit && text[length]) length++;
    return length;
}

const char *strchr(const char *text, int wanted) {
    for (; *text != (char)wanted; text++) if (!*text) return 0;
    return text;
}

const char *strrchr(const char *text, int wanted) {
    const char *last = 0;
    do if (*text == (char)wanted) last = text; while (*text++);
    return last;
}

size_t strlen(const char *text) { return strnlen(text, -1); }
int strcmp(const unsigned char *a, const unsigned char *b) { return strncmp(a, b, -1); }
char *strcpy(char *to, const char *from) { return memmove(to, from, strlen(from) + 1); }
char *strncpy(char *to, const char *from, size_t size) { return memmove(memset(to, 0, size), from, strnlen(from, size)); }
char *strcat(char *to, const char *from) { return strcpy(to + strlen(to), from), to; }
char *strdup(const char *text) { return strcpy(malloc(strlen(text) + 1), text); }
