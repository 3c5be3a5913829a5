/* Dies inside the vDSO, below functions that are built without unwind tables. */
#include <time.h>

#define FRAME __attribute__((noinline, noclone))
static struct timespec *volatile nowhere;

FRAME static int ask(void) { return clock_gettime(CLOCK_MONOTONIC, nowhere) + 1; }

FRAME static int with_room(int size) {
    volatile char room[size];
    room[0] = ask();
    return room[0];
}

int main(int count, char **arguments) { return with_room(100 * count) + 1; }
