// The native half of Hangs.java.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <dirent.h>
#include <jni.h>
#include <mutex>
#include <string>
#include <sys/syscall.h>
#include <unistd.h>

static std::mutex mutexes[2];
static volatile int sink;
static std::atomic<bool> pinned, announcing;

static bool others_sleep() {
    bool asleep = true;
    DIR *tasks = opendir("/proc/self/task");
    while (dirent *task = readdir(tasks)) {
        if (task->d_name[0] == '.' || atoi(task->d_name) == syscall(SYS_gettid)) continue;
        char line[512] = "";
        if (FILE *stat = fopen((std::string("/proc/self/task/") + task->d_name + "/stat").c_str(), "r")) {
            if (fgets(line, sizeof line, stat) && strrchr(line, ')')[2] != 'S') asleep = false;
            fclose(stat);
        }
    }
    closedir(tasks);
    return asleep;
}

[[noreturn]] static void announce() {
    puts("READY");
    fflush(stdout);
    for (;;) pause();
}

extern "C" {
JNIEXPORT void JNICALL Java_Hangs_lock(JNIEnv *, jclass, jint mutex) { mutexes[mutex].lock(); sink++; }

JNIEXPORT void JNICALL Java_Hangs_readForever(JNIEnv *, jclass) {
    int ends[2];
    char byte;
    if (!pipe(ends)) for (;;) sink += read(ends[0], &byte, 1);
}

JNIEXPORT void JNICALL Java_Hangs_pinForever(JNIEnv *env, jclass, jbyteArray array, jint how) {
    env->GetPrimitiveArrayCritical(array, nullptr);
    pinned = true;
    while (how == 1) sink++;
    if (how == 2) mutexes[0].lock();
    for (;;) pause();
}

JNIEXPORT jboolean JNICALL Java_Hangs_isPinned(JNIEnv *, jclass) { return pinned; }

JNIEXPORT jboolean JNICALL Java_Hangs_isAnnouncing(JNIEnv *, jclass) { return announcing; }

JNIEXPORT void JNICALL Java_Hangs_announceWhenSettled(JNIEnv *, jclass) {
    announcing = true;
    // Not in a row, since a JVM that waits for a critical region may poll. Long enough for a stall to count.
    for (int quiet = 0; quiet < 18; usleep(30000)) quiet += others_sleep();
    announce();
}

JNIEXPORT void JNICALL Java_Hangs_announceWhenBusy(JNIEnv *, jclass) {
    announcing = true;
    for (clock_t start = clock(); clock() - start < 3 * CLOCKS_PER_SEC / 2;) usleep(50000);
    announce();
}
}
