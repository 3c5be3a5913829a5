/* libsystem_c: allocation, sorting, formatting and time. */
#include "system.h"

int pthread_kill(struct thread *thread, int signal);
long __format(char *buffer, size_t size, const char *format, long *arguments);
long __scan(const char *text, const char *format, void **results);
long __dlopen(const char *path);
void (*__next_initializer(void))(void);
const char *strchr(const char *text, int wanted);

long __stack_chk_guard, mach_task_self_, __stdinp, __stdoutp, __stderrp;
static void *free_lists[48];

void *malloc(size_t size) {
    static char *next, *end;
    long order = 64 - __builtin_clzl((size + 15) | 31), *block = free_lists[order];
    if (block) return free_lists[order] = (void *)*block, block;
    if (end - next < 1L << order) {
        long more = order > 22 ? 1L << order : 1L << 22;
        next = mmap(0, more, 3, 0x1002, -1, 0), end = next + more;
    }
    block = (long *)(next + 16), next += 1L << order;
    return block[-1] = order, block;
}

void free(long *block) { if (block) *block = (long)free_lists[block[-1]], free_lists[block[-1]] = block; }
void *calloc(size_t count, size_t size) { return memset(malloc(count * size), 0, count * size); }
void *_Znwm(size_t size) { return malloc(size); }
void *_Znam(size_t size) { return malloc(size); }
void _ZdlPv(void *block) { free(block); }
void _ZdaPv(void *block) { free(block); }

void *realloc(long *block, size_t size) {
    size_t held = block ? (1L << block[-1]) - 16 : 0;
    if (block && size <= held) return block;
    void *larger = memcpy(malloc(size), block, held);
    return free(block), larger;
}

void qsort(char *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    char held[256];
    for (size_t gap = count / 2; gap; gap /= 2)
        for (size_t i = gap, j; i < count; i++) {
            memcpy(held, items + i * size, size);
            for (j = i; j >= gap && compare(items + (j - gap) * size, held) > 0; j -= gap)
                memcpy(items + j * size, items + (j - gap) * size, size);
            memcpy(items + j * size, held, size);
        }
}

char *bsearch(const void *key, char *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (!count) return 0;
    char *middle = items + count / 2 * size;
    int order = compare(key, middle);
    if (order > 0) return bsearch(key, middle + size, (count - 1) / 2, size, compare);
    return order ? bsearch(key, items, count / 2, size, compare) : middle;
}

enum { ALPHA = 0x100, DIGIT = 0x400, SPACE = 0x4000, PRINT = 0x40000 };
struct { char header[60]; unsigned classes[256]; } _DefaultRuneLocale = {.classes = {
    [' ' ... '~'] = PRINT, [' '] = PRINT | SPACE, ['\t' ... '\r'] = SPACE, ['0' ... '9'] = PRINT | DIGIT,
    ['A' ... 'Z'] = PRINT | ALPHA, ['a' ... 'z'] = PRINT | ALPHA,
}};
int __maskrune(int letter, unsigned classes) { return _DefaultRuneLocale.classes[letter & 0xff] & classes; }

int abs(int number) { return number < 0 ? -number : number; }
long labs(long number) { return number < 0 ? -number : number; }
int __cxa_guard_acquire(char *guard) { return !*guard; }
void __cxa_guard_release(char *guard) { *guard = 1; }
void __cxa_atexit(void) {}
void pthread_jit_write_protect_np(void) {}

/* The ways to give up. Each leaves its reason for the crash reporter, and only some go through abort. */
__attribute__((used, section("__DATA,__crash_info"))) static volatile struct { long version; const char *message; long rest[6]; } note = {5};
static void say(const char *reason) { if (!note.message) note.message = reason; }
__attribute__((noinline, visibility("hidden"))) void __abort(void) { say("__abort() called"), pthread_kill(_current_thread, 6), __builtin_trap(); }
void abort(void) { say("abort() called"), pthread_kill(_current_thread, 6), __builtin_trap(); }
void __stack_chk_fail(void) { say("stack buffer overflow"), __abort(), __builtin_trap(); }
char *__strcpy_chk(char *to, const char *text, size_t room) {
    if (strlen(text) >= room) say("detected buffer overflow"), __builtin_trap();
    return memcpy(to, text, strlen(text) + 1);
}

/* Darwin calls this from a prologue, and it may change no register. */
__attribute__((naked)) void __chkstk_darwin(void) { __asm__("ret"); }
__attribute__((naked)) void ___chkstk_darwin(void) { __asm__("ret"); }

long dlopen(const char *path) {
    long handle = __dlopen(path);
    for (void (*initialize)(void); (initialize = __next_initializer());) initialize();
    return handle;
}

long mach_absolute_time(void) { return _clock_ns += 1000; }
int gettimeofday(long *time) { return time[0] = mach_absolute_time() / 1000000000, time[1] = _clock_ns / 1000 % 1000000, 0; }
int clock_gettime(int clock, long *time) { return gettimeofday(time), time[1] *= 1000, 0; }
int nanosleep(long *time) { return __ulock_wait(0, _clock_ns + time[0] * 1000000000 + time[1]), 0; }
int usleep(unsigned microseconds) { return __ulock_wait(0, _clock_ns + microseconds * 1000L), 0; }
int sched_yield(void) { return usleep(1); }
int pause(void) { return __ulock_wait(0, 0), -1; }

int vsnprintf(char *buffer, size_t size, const char *format, va_list list) {
    long arguments[64], *next = arguments;
    for (const char *at = format; (at = strchr(at, '%')); at++) {
        while (strchr("0123456789.-+ #*lhzjt", *++at)) if (*at == '*') *next++ = va_arg(list, int);
        if (strchr("efgEG", *at)) *(double *)next++ = va_arg(list, double);
        else if (*at != '%') *next++ = va_arg(list, long);
    }
    return __format(buffer, size, format, arguments);
}

int vfprintf(void *stream, const char *format, va_list list) {
    static char text[4096];
    return vsnprintf(text, sizeof text, format, list), write(1, text, strlen(text));
}

static int scan(const char *text, const char *format, va_list list) {
    void *results[8], **next = results;
    for (const char *at = format; (at = strchr(at, '%')); at++) *next++ = va_arg(list, void *);
    return __scan(text, format, results);
}

#define WITH_LIST(call) { va_list list; va_start(list, format); int length = call; va_end(list); return length; }
int snprintf(char *buffer, size_t size, const char *format, ...) WITH_LIST(vsnprintf(buffer, size, format, list))
int sprintf(char *buffer, const char *format, ...) WITH_LIST(vsnprintf(buffer, 1 << 30, format, list))
int fprintf(void *stream, const char *format, ...) WITH_LIST(vfprintf(stream, format, list))
int sscanf(const char *text, const char *format, ...) WITH_LIST(scan(text, format, list))
int printf(const char *format, ...) WITH_LIST(vfprintf(0, format, list))
