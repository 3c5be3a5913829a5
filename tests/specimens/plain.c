/* No JVM: a thread that faults under a signal handler, after calls through the PLT and into the vDSO. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
static volatile int sink;
static int *volatile wild = (int *)0x1234;

FRAME static void plain_tick(int number) {
    struct timespec now;
    clock_getres(CLOCK_MONOTONIC, &now); /* unlike clock_gettime, it never retries when single-stepped */
    sink = number;
}

FRAME static void plain_realigned(int size) {
    _Alignas(64) volatile char fixed[64];
    volatile char varying[size];
    fixed[0] = varying[0] = 1;
    raise(SIGUSR1);
    sink = fixed[0] + varying[0];
}

FRAME static void plain_done(void) { sink = 0; }
FRAME static void plain_handler(int number, siginfo_t *info, void *context) { abort(); }
FRAME static void plain_leaf(void) { *wild = 1; }
FRAME static void plain_middle(void) { plain_leaf(); sink = 0; }
FRAME static void *plain_thread(void *unused) { plain_middle(); return NULL; }

int main(int count, char **words) {
    struct sigaction action = {.sa_sigaction = plain_handler, .sa_flags = SA_SIGINFO};
    pthread_t thread;
    sigaction(SIGSEGV, &action, NULL);
    signal(SIGUSR1, plain_tick);
    plain_realigned(count + 20);
    plain_done();
    puts("READY");
    fflush(stdout);
    getchar();
    pthread_create(&thread, NULL, plain_thread, NULL);
    for (;;) pause();
}
