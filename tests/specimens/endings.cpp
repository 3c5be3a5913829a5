// The native half of Endings.java. The way "null-write" is the function null_write, and so on.
#include <algorithm>
#include <atomic>
#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <exception>
#include <jni.h>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <sys/resource.h>
#include <system_error>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#define FRAME __attribute__((noinline))
// The store keeps the last call from becoming a jump.
#define WAY(name, ...) extern "C" FRAME void name(JNIEnv *env, jclass type) { __VA_ARGS__; sink = 0; }

static volatile long sink;
static volatile size_t many = 96;
template <class T> static T hidden(T value) { volatile T copy = value; return copy; }
static char *page(int protection) { return (char *) mmap(nullptr, 8192, protection, MAP_PRIVATE | MAP_ANON, -1, 0); }
static void in_thread(void *(*body)(void *)) { pthread_t thread; pthread_create(&thread, 0, body, 0); pthread_join(thread, 0); }

// Exceptions
struct Plain { int code; };
struct Own : std::exception { const char *what() const noexcept override { return "computed"; } };
struct Holder : std::exception {
    std::string text = "kept in a field of its own";
    const char *what() const noexcept override { return text.c_str(); }
};
struct Choosy : std::runtime_error {
    Choosy() : runtime_error("never shown") {}
    const char *what() const noexcept override { return hidden(true) ? getenv("HOME") : "nor this"; }
};
struct Derived : std::invalid_argument { using invalid_argument::invalid_argument; };
struct Reworded : std::runtime_error {
    Reworded() : runtime_error("never shown") {}
    const char *what() const noexcept override { return "computed"; }
};
struct Mixed : Plain, virtual std::runtime_error { Mixed() : runtime_error("from a virtual base") {} };
struct Closer { FRAME ~Closer() noexcept(false) { throw std::logic_error("while unwinding"); } };
FRAME static void fail(const char *text) { if (hidden(true)) throw std::runtime_error(text); }
FRAME static void promise() noexcept { fail("past noexcept"); sink = 0; }

WAY(throw_int, throw -42)
WAY(throw_literal, throw "a literal")
WAY(throw_string, throw std::string("a string that is too long to lie inside"))
WAY(throw_plain, throw Plain{7})
WAY(throw_own, throw Own())
WAY(throw_holder, throw Holder())
WAY(throw_choosy, throw Choosy())
WAY(throw_derived, throw Derived("derived"))
WAY(throw_reworded, throw Reworded())
WAY(throw_mixed, throw Mixed())
WAY(throw_system, throw std::system_error(ENOENT, std::generic_category(), "open"))
WAY(throw_at, sink = std::vector<int>(3).at(many))
WAY(throw_new, sink = (long) new char[many << 50])
WAY(throw_hostile, throw std::runtime_error("\x1b[2J<b>\nBlame: " + std::string(100000, 'x')))
WAY(throw_second, try { fail("first"); } catch (...) { throw std::length_error("second"); })
WAY(throw_nested, try { fail("inner"); } catch (...) { std::throw_with_nested(std::domain_error("outer")); })
WAY(throw_again, try { fail("again"); } catch (...) { throw; })
WAY(throw_kept, std::exception_ptr kept; try { fail("kept"); } catch (...) { kept = std::current_exception(); }
    std::rethrow_exception(kept))
WAY(throw_noexcept, promise())
WAY(throw_unwinding, try { Closer closer; fail("first"); } catch (...) {})
WAY(throw_in_thread, std::thread([] { fail("in a thread"); sink = 0; }).join())

// Aborts
struct Shape { FRAME Shape() { hidden(this)->draw(); sink = 0; } virtual void draw() = 0; };
struct Square : Shape { void draw() override {} };
extern "C" FRAME void *aborting_thread(void *) { if (hidden(true)) abort(); return nullptr; }

WAY(pure_virtual, Square square)
WAY(plain_abort, abort())
WAY(abort_in_thread, in_thread(aborting_thread))
WAY(abort_after_catch, try { fail("caught"); } catch (...) {} abort())
WAY(abort_in_catch, try { fail("caught"); } catch (...) { abort(); })
WAY(plain_terminate, try { fail("caught"); } catch (...) {} std::terminate())
WAY(unjoined_thread, std::thread([] { pause(); }))
WAY(raise_segv, raise(SIGSEGV))
WAY(kill_self, kill(getpid(), SIGABRT); pause())
WAY(free_invalid, free(hidden((char *) calloc(64, 1) + 16)))
WAY(delete_twice, char *block = new char[5000]; sink = (long) malloc(5000); delete[] hidden(block); delete[] hidden(block))
WAY(fortified, char name[16]; __builtin___memset_chk(name, 'A', many, sizeof name); sink = strlen(name))
WAY(long_assert, assert(many < 3 && "first: second: Assertion"))
WAY(fatal_built, env->FatalError(("segment " + std::to_string(many) + " is missing from the index").c_str()))
WAY(jni_misuse, env->GetStaticMethodID((jclass) env->NewStringUTF("no class"), "victim", "()V"))
WAY(jni_null, sink = (long) env->GetObjectClass(nullptr))

// Faults
static const char constant[] = "constant";
static char variable[64];
FRAME static long odd(long depth);
FRAME static long even(long depth) { volatile long kept = depth; return odd(depth + 1) + kept; }
FRAME static long odd(long depth) { volatile long kept = depth; return even(depth + 2) - kept; }
static void *recursing_thread(void *) { return (void *) even(0); }
namespace core { struct Engine { FRAME static void run() { sink = *hidden(page(PROT_NONE)); } }; }
static std::atomic<int> arrived;

WAY(null_write, *hidden((volatile int *) nullptr) = 1)
WAY(null_far, sink = hidden((volatile char *) nullptr)[20000])
WAY(null_copy, memcpy(variable, hidden((char *) nullptr), many / 2))
WAY(unmapped, char *gone = page(PROT_READ); munmap(gone + 4096, 4096); sink = hidden(gone)[4100])
WAY(read_only, *hidden((volatile char *) page(PROT_READ)) = 1)
WAY(guard_page, sink = *hidden(page(PROT_NONE)))
WAY(library_data, *hidden((volatile char *) constant) = 1)
WAY(java_heap, auto array = env->NewByteArray(8);
    for (auto at = (volatile char *) env->GetPrimitiveArrayCritical(array, nullptr);; at += 4096) sink = *at)
WAY(no_address, sink = *hidden((long *) 0x4141414141414141))
WAY(call_data, hidden((void (*)()) variable)())
WAY(call_wild, hidden((void (*)()) 0x123450)())
WAY(call_no_address, hidden((void (*)()) 0x4141414141414141)())
WAY(divide, sink = 7 / hidden(0))
WAY(illegal, if (hidden(true)) __builtin_trap())
WAY(large_frame, volatile char room[1 << 21]; for (long at = sizeof room - 1; at >= 0; at -= 512) room[at] = 1)
WAY(mutual, sink = even(0))
WAY(overflow_in_thread, in_thread(recursing_thread))
WAY(null_when_deep, static int depth; if (++depth < 300) null_when_deep(env, type); else sink = *hidden((int *) nullptr))
WAY(on_coroutine, static ucontext_t own; static char room[1 << 18]; getcontext(&own); own.uc_stack = {room, 0, sizeof room};
    makecontext(&own, core::Engine::run, 0); setcontext(&own))
WAY(together, for (arrived++; arrived < 3;) {} *hidden((volatile int *) nullptr) = 1)

// Signals from another process, which has the id that it prints
static void be_sent(int number) {
    pid_t child = vfork();
    if (!child) execlp("sh", "sh", "-c", "echo SENDER $$; kill -$0 $PPID", std::to_string(number).c_str(), nullptr);
    for (;;) pause();
}
WAY(sent_abort, be_sent(SIGABRT))
WAY(sent_segv, be_sent(SIGSEGV))
WAY(sent_quit, be_sent(SIGQUIT))

// What Endings.java prepares its own deaths with
extern "C" FRAME void aborting_handler(int) { abort(); }
extern "C" FRAME void raising_handler(int number) { signal(number, SIG_DFL); raise(number); sink = 0; }
extern "C" FRAME void returning_handler(int number) { signal(number, SIG_DFL); sink = 0; }
static struct sigaction earlier;
extern "C" FRAME void chaining_handler(int number, siginfo_t *info, void *context) {
    earlier.sa_sigaction(number, info, context);
    sink = 0;
}
WAY(catch_all, try { fail("caught"); } catch (...) {})
WAY(handler_default, signal(SIGSEGV, SIG_DFL))
WAY(handler_aborts, signal(SIGSEGV, aborting_handler))
WAY(handler_raises, signal(SIGSEGV, raising_handler))
WAY(handler_returns, signal(SIGSEGV, returning_handler))
WAY(handler_chains, struct sigaction ours = {}; ours.sa_sigaction = chaining_handler; ours.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &ours, &earlier))
// The JVM leaves no core when memory runs out, and could start no process by then, so this one waits for it.
WAY(limit_memory, sink = system("until grep -q 'Do you want' threads.txt; do kill -0 $PPID || exit; sleep 0.1; done && kill -ABRT $PPID &");
    rlimit limit; limit.rlim_cur = limit.rlim_max = 1 << 20; setrlimit(RLIMIT_DATA, &limit))
// A method's id points at its Method, whose second word points at its bytecodes.
WAY(damage_victim, (*(long **) env->GetStaticMethodID(type, "victim", "()V"))[1] = 64)

extern "C" JNIEXPORT void JNICALL Java_Endings_end(JNIEnv *env, jclass type, jstring way) {
    char name[64];
    const char *text = env->GetStringUTFChars(way, nullptr);
    snprintf(name, sizeof name, "%s", text);
    env->ReleaseStringUTFChars(way, text);
    std::replace(name, name + strlen(name), '-', '_');
    Dl_info self;
    dladdr((void *) Java_Endings_end, &self);
    ((void (*)(JNIEnv *, jclass)) dlsym(dlopen(self.dli_fname, RTLD_NOW), name))(env, type);
    sink = 0;
}
