/* libsystem_pthread: threads, locks and thread-local variables. */
#include "system.h"

#define ETIMEDOUT 60
#define KERN_OPERATION_TIMED_OUT 49

struct thread *_current_thread;
long _clock_ns = 1000000000;
void __bsdthread_terminate(void);

/* The kernel starts a thread with a null frame pointer, and the first frame holds no link. */
#ifdef __aarch64__
__asm__(".p2align 2\n.globl _thread_start\n_thread_start:\n stp xzr, xzr, [sp, #-16]!\n bl __pthread_start\n brk #1\n"
        ".globl __tlv_bootstrap\n__tlv_bootstrap:\n adrp x16, __current_thread@PAGE\n"
        "ldr x16, [x16, __current_thread@PAGEOFF]\n ldr x0, [x0, #16]\n add x0, x0, x16\n ret");
#else
__asm__(".globl _thread_start\n_thread_start:\n push $0\n push %rbp\n mov %rsp, %rbp\n sub $16, %rsp\n"
        "call __pthread_start\n ud2\n"
        ".globl __tlv_bootstrap\n__tlv_bootstrap:\n mov 16(%rdi), %rax\n add __current_thread(%rip), %rax\n ret");
#endif

void _pthread_start(void) {
    _current_thread->start(_current_thread->argument);
    __bsdthread_terminate();
    __builtin_trap();
}

struct thread *pthread_self(void) { return _current_thread; }
long mach_thread_self(void) { return _current_thread->port; }
long pthread_mach_thread_np(struct thread *thread) { return thread->port; }
int *__error(void) { return &_current_thread->error; }
char *pthread_get_stackaddr_np(struct thread *thread) { return thread->stack_top; }
size_t pthread_get_stacksize_np(struct thread *thread) { return thread->stack_size; }
int pthread_attr_setstacksize(size_t *attributes, size_t size) { return *attributes = size, 0; }
int pthread_attr_getstacksize(size_t *attributes, size_t *size) { return *size = *attributes, 0; }
int pthread_key_create(long *key) { static long count; return *key = count++, 0; }
void *pthread_getspecific(long key) { return _current_thread->specific[key]; }
int pthread_setspecific(long key, void *value) { return _current_thread->specific[key] = value, 0; }
int pthread_kill(struct thread *thread, int signal) { return __pthread_kill(thread->port, signal), 0; }

struct queue { long signature, value, waiters; };

static long wait_in(struct queue *queue, long deadline_ns) {
    queue->waiters++;
    long timed_out = __ulock_wait(queue, deadline_ns);
    queue->waiters--;
    return timed_out;
}

static int wake(struct queue *queue) { return queue->waiters ? __ulock_wake(queue) : 0; }

int pthread_mutex_init(struct queue *mutex) { return mutex->value = mutex->waiters = 0; }
int pthread_mutex_trylock(struct queue *mutex) { return mutex->value ? 16 : (mutex->value = 1, 0); }
int pthread_mutex_unlock(struct queue *mutex) { return mutex->value = 0, wake(mutex); }

int pthread_mutex_lock(struct queue *mutex) {
    while (pthread_mutex_trylock(mutex)) wait_in(mutex, 0);
    return 0;
}

int pthread_cond_timedwait(struct queue *condition, struct queue *mutex, long *time) {
    pthread_mutex_unlock(mutex);
    long timed_out = wait_in(condition, time ? time[0] * 1000000000 + time[1] : 0);
    pthread_mutex_lock(mutex);
    return timed_out ? ETIMEDOUT : 0;
}

int pthread_cond_init(struct queue *condition) { return condition->waiters = 0; }
int pthread_cond_wait(struct queue *condition, struct queue *mutex) { return pthread_cond_timedwait(condition, mutex, 0); }
int pthread_cond_signal(struct queue *condition) { return wake(condition); }
int pthread_cond_broadcast(struct queue *condition) { return wake(condition); }

static struct queue semaphores[4096];

int semaphore_create(int task, int *name, int policy, int value) {
    static int count;
    return semaphores[*name = ++count].value = value, 0;
}

int semaphore_signal(int name) { return semaphores[name].value++, wake(&semaphores[name]); }

int semaphore_wait(int name) {
    while (!semaphores[name].value) wait_in(&semaphores[name], 0);
    return semaphores[name].value--, 0;
}

int semaphore_timedwait(int name, unsigned long time) {
    long deadline_ns = _clock_ns + (time & 0xffffffff) * 1000000000 + (time >> 32);
    while (!semaphores[name].value) if (wait_in(&semaphores[name], deadline_ns)) return KERN_OPERATION_TIMED_OUT;
    return semaphores[name].value--, 0;
}
