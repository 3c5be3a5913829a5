/* Two threads deadlock on mutexes that know their owners, two through a join, and two more wait for locks that don't. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

pthread_mutex_t checking[3], plain;
pthread_rwlock_t table;
static pthread_barrier_t both;

static void *cross(void *first) {
    pthread_mutex_lock(&checking[!first]);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&checking[!!first]);
    return NULL;
}

static void *follow(void *first) {
    first ? pthread_mutex_lock(&plain) : pthread_rwlock_rdlock(&table);
    return NULL;
}

static void *be_joined(void *unused) {
    pthread_mutex_lock(&checking[2]);
    return unused;
}

static void *join_under_lock(void *unused) {
    pthread_t thread;
    pthread_mutex_lock(&checking[2]);
    pthread_create(&thread, NULL, be_joined, NULL);
    pthread_join(thread, NULL);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ERRORCHECK);
    for (int i = 0; i < 3; i++) pthread_mutex_init(&checking[i], &attributes);
    pthread_barrier_init(&both, NULL, 2);
    pthread_mutex_lock(&plain);
    pthread_rwlock_wrlock(&table);
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, i < 2 ? cross : follow, i % 2 ? &thread : NULL);
    pthread_create(&thread, NULL, join_under_lock, NULL);
    /* The third word of a mutex counts those that sleep on it, and so does the second of a read-write lock. */
    volatile int *sleepers[] = {
        (int *)&checking[0] + 2, (int *)&checking[1] + 2, (int *)&checking[2] + 2, (int *)&plain + 2, (int *)&table + 1};
    for (int i = 0; i < 5; i++) do usleep(50000); while (!*sleepers[i]);
    puts("READY");
    fflush(stdout);
    pause();
}
