/* Shared by the stand-ins for macOS's libraries. Threads take turns at system calls, so nothing here is atomic. */
#include <stdarg.h>
#include <stddef.h>

struct thread {
    char variables[1024]; /* first, for _tlv_bootstrap */
    void *(*start)(void *);
    void *argument;
    char *stack_top;
    size_t stack_size;
    long port;
    void *specific[16];
    int error;
};

extern struct thread *_current_thread;
extern long _clock_ns;

/* System calls, which tests/support/darwin/kernel.py answers. */
long __ulock_wait(void *address, long deadline_ns);
long __ulock_wake(void *address);
void __pthread_kill(long port, int signal);
long write(int file, const void *data, size_t size);
void *mmap(void *address, size_t size, int protection, int flags, int file, long offset);

void *malloc(size_t size);
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t strlen(const char *text);
