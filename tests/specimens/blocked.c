/* One function for each family of system calls that a stop would disturb. None returns unless it is disturbed. */
#define _GNU_SOURCE
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <jni.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

#define SIZE (4 << 20)
#define CALL(name) static __attribute__((noinline, noclone)) long in_##name(void)

static char data[SIZE];
static struct iovec all = {data, SIZE};
static struct timeval hour = {3600};
static volatile long laps, sink;
static volatile int room = 20000;

static int pipe_end(int which) {
    int ends[2];
    return pipe(ends) ? -1 : ends[which];
}

/* A socket that has received one byte, and whose peer neither reads nor writes any more. */
static int connected(int type) {
    int ends[2];
    return socketpair(AF_UNIX, type, 0, ends) || write(ends[1], data, 1) != 1 ? -1 : ends[0];
}

static int timed(int fd, int option) { return setsockopt(fd, SOL_SOCKET, option, &hour, sizeof hour) ? -1 : fd; }

static int listening(struct sockaddr_un *address, socklen_t *size) {
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    *address = (struct sockaddr_un){AF_UNIX};
    *size = sizeof *address;
    if (bind(fd, (void *)address, sizeof(sa_family_t)) || getsockname(fd, (void *)address, size)) return -1;
    return listen(fd, 0) ? -1 : fd;
}

static int filled(void) {
    int fd = memfd_create("data", 0);
    return pwrite(fd, data, SIZE, 0) == SIZE ? fd : -1;
}

CALL(write) { return write(pipe_end(1), data, SIZE); }
CALL(writev) { return writev(pipe_end(1), &all, 1); }
CALL(send) { return send(connected(SOCK_STREAM), data, SIZE, 0); }
CALL(sendmsg) { return sendmsg(connected(SOCK_STREAM), &(struct msghdr){.msg_iov = &all, .msg_iovlen = 1}, 0); }
CALL(recv_all) { return recv(connected(SOCK_STREAM), data, 100, MSG_WAITALL); }
CALL(sendfile) { return sendfile(connected(SOCK_STREAM), filled(), NULL, SIZE); }

CALL(splice) {
    int ends[2];
    if (pipe(ends) || fcntl(ends[1], F_SETPIPE_SZ, 1 << 20) < 0 || write(ends[1], data, 1 << 20) < 0) return -1;
    return splice(ends[0], NULL, connected(SOCK_STREAM), NULL, 1 << 20, 0);
}

static struct mmsghdr *messages(void) {
    static struct iovec some = {data, 4096};
    struct mmsghdr *list = calloc(1000, sizeof *list);
    for (int i = 0; i < 1000; i++) list[i].msg_hdr = (struct msghdr){.msg_iov = &some, .msg_iovlen = 1};
    return list;
}

CALL(sendmmsg) { return sendmmsg(connected(SOCK_DGRAM), messages(), 1000, 0); }
CALL(recvmmsg) { return recvmmsg(connected(SOCK_DGRAM), messages(), 2, 0, NULL); }

CALL(timed_read) {
    int fd = timed(connected(SOCK_STREAM), SO_RCVTIMEO);
    return read(fd, data, 1) + read(fd, data, 1);
}

CALL(timed_accept) {
    struct sockaddr_un address;
    socklen_t size;
    return accept(timed(listening(&address, &size), SO_RCVTIMEO), NULL, NULL);
}

CALL(timed_connect) {
    struct sockaddr_un address;
    socklen_t size;
    listening(&address, &size);
    while (!connect(timed(socket(AF_UNIX, SOCK_STREAM, 0), SO_SNDTIMEO), (void *)&address, size)) {}
    return -1;
}

CALL(epoll_wait) { return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1); }
CALL(epoll_pwait) { return epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, 3600000, NULL); }

CALL(sigtimedwait) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN + 5);
    return sigtimedwait(&set, NULL, &(struct timespec){3600});
}

/* The test removes the semaphore, which would outlive the process. */
CALL(semop) {
    int id = semget(IPC_PRIVATE, 1, 0600);
    printf("SEMAPHORE %d\n", id);
    fflush(stdout);
    return semop(id, &(struct sembuf){0, -1, 0}, 1);
}

CALL(io_getevents) {
    aio_context_t context = 0;
    return syscall(SYS_io_setup, 1, &context) ?: syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, NULL);
}

/* The ring also has a thread of the kernel's, which polls it. */
CALL(io_uring_enter) {
    struct io_uring_params parameters = {.flags = IORING_SETUP_SQPOLL};
    long ring = syscall(SYS_io_uring_setup, 4, &parameters);
    return ring < 0 ? ring : syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

CALL(terminal) {
    struct termios modes;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    int terminal = unlockpt(master) ? -1 : open(ptsname(master), O_RDWR | O_NOCTTY);
    tcgetattr(terminal, &modes);
    cfmakeraw(&modes);
    modes.c_cc[VMIN] = 10;
    tcsetattr(terminal, TCSANOW, &modes);
    return write(master, "x", 1) == 1 ? read(terminal, data, 10) : -1;
}

/* Frames that only the frame pointer leads out of. They lie over what is left of calls that have returned. */
static __attribute__((noinline)) void litter(int depth);
static void (*volatile by_pointer)(int) = litter;

static void litter(int depth) {
    if (depth) (depth % 2 ? by_pointer : litter)(depth - 1);
    sink++;
}

CALL(alloca) {
    int fd = pipe_end(1);
    litter(200);
    char *volatile buffer = alloca(room);
    return write(fd, data, SIZE) + !buffer;
}

CALL(under_alloca) { return in_alloca() + sink; }

/* On most CPUs, syscall keeps its return address in a register. */
CALL(leaf) { return syscall(SYS_write, pipe_end(1), data, SIZE) + sink; }
CALL(over_leaf) { return in_leaf() + sink; }

CALL(aligned) {
    char buffer[256] __attribute__((aligned(128)));
    return recv(connected(SOCK_STREAM), buffer, 100, MSG_WAITALL) + sink;
}

/* These never rest, and print RETURNED each time that they are disturbed. */
static void check(const char *name, long result, long expected) {
    laps++;
    if (result != expected) printf("RETURNED %s %ld\n", name, result), fflush(stdout);
}

CALL(ticking) {
    for (int fd = epoll_create1(0);;) check("ticking", epoll_wait(fd, &(struct epoll_event){0}, 1, 1), 0);
}

CALL(random) {
    for (;;) check("random", getrandom(data, SIZE, 0), SIZE);
}

CALL(yielding) {
    for (;; laps++) sched_yield();
}

CALL(computing) {
    for (;;) laps++;
}

#define ROW(name) {#name, in_##name}
static const struct { const char *name; long (*function)(void); } calls[] = {
    ROW(write), ROW(writev), ROW(send), ROW(sendmsg), ROW(recv_all), ROW(sendfile), ROW(splice), ROW(sendmmsg),
    ROW(recvmmsg), ROW(timed_read), ROW(timed_accept), ROW(timed_connect), ROW(epoll_wait), ROW(epoll_pwait),
    ROW(sigtimedwait), ROW(semop), ROW(io_getevents), ROW(io_uring_enter), ROW(terminal), ROW(under_alloca),
    ROW(over_leaf), ROW(aligned), ROW(ticking), ROW(random), ROW(yielding), ROW(computing),
};
enum { CALLS = sizeof calls / sizeof *calls, RESTLESS = 4 };

JNIEXPORT jobjectArray JNICALL Java_Blocked_names(JNIEnv *env, jclass class) {
    jobjectArray names = (*env)->NewObjectArray(env, CALLS - RESTLESS, (*env)->FindClass(env, "java/lang/String"), NULL);
    for (int i = 0; i < CALLS - RESTLESS; i++)
        (*env)->SetObjectArrayElement(env, names, i, (*env)->NewStringUTF(env, calls[i].name));
    return names;
}

JNIEXPORT jlong JNICALL Java_Blocked_call(JNIEnv *env, jclass class, jstring text) {
    const char *name = (*env)->GetStringUTFChars(env, text, NULL);
    for (int i = 0; i < CALLS; i++) {
        if (strcmp(name, calls[i].name)) continue;
        long result = calls[i].function();
        return result < 0 ? -errno : result;
    }
    abort();
}

JNIEXPORT jlong JNICALL Java_Blocked_lapsInC(JNIEnv *env, jclass class) { return laps; }
