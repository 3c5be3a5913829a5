// The ways in which native code dies on Windows, for Endings.java. Each way is a function of its name.
#include <windows.h>
#include <dbghelp.h>
#include <jni.h>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>

#define WAY extern "C" __declspec(dllexport) __attribute__((noinline, optimize("no-optimize-sibling-calls"))) void

static volatile int sink, zero;
static int *volatile nowhere;
static const int constant = 7;
static JNIEnv *env;

template <typename Function> static Function *exported(const char *library, const char *name) {
    return (Function *)(void *)GetProcAddress(LoadLibraryA(library), name);
}

static void *page(DWORD protection) { return VirtualAlloc(nullptr, 1 << 16, MEM_RESERVE | MEM_COMMIT, protection); }

WAY null_read() { sink = nowhere[6]; }
WAY null_write() { nowhere[6] = 1; }
WAY null_in_system() { exported<BOOL(RECT *, int, int)>("user32", "InflateRect")((RECT *)24, 1, 1); }
WAY null_to_jni() { sink = env->GetArrayLength(nullptr); }
WAY library_data() { *(volatile int *)&constant = 1; }
WAY unmapped() { sink = *(volatile int *)0x123456780000; }
WAY no_address() { nowhere = (int *)0x4141414141414141, *nowhere = 1; }
WAY guard_page() { sink = *(volatile int *)page(PAGE_READWRITE | PAGE_GUARD); }
WAY call_null() { ((void (*)())nowhere)(); }
WAY call_data() { ((void (*)())page(PAGE_READWRITE))(); }
WAY divide() { sink = sink / zero; }
WAY illegal() { __builtin_trap(); }
WAY breakpoint() { __asm__ volatile("int3\n nop"); }

// At a real overflow Wine has no room left for the handler. The JVM lets native code go on after the first one.
WAY overflow() {
    static int depth;
    if (++depth < 1000) overflow();
    while (!zero) RaiseException(EXCEPTION_STACK_OVERFLOW, 0, 0, nullptr);
}

// Wine's heap does not raise this, and no disk fails on demand.
WAY heap_corruption() { RaiseException(0xc0000374, EXCEPTION_NONCONTINUABLE, 0, nullptr); }
WAY in_page() {
    ULONG_PTR details[] = {0, (ULONG_PTR)page(PAGE_READONLY), 0xc000020c};
    RaiseException(EXCEPTION_IN_PAGE_ERROR, 0, 3, details);
}
WAY own_code() { RaiseException(0xe0001234, 0, 0, nullptr); }

// MSVCP is the path of Microsoft's own C++ library. Under its own name, Wine would load its substitute.
static const char *microsofts() {
    CopyFileA(getenv("MSVCP"), "msvcp140_copy.dll", FALSE);
    return ".\\msvcp140_copy.dll";
}
WAY msvc_throw() { exported<void(const char *)>(microsofts(), "?_Xout_of_range@std@@YAXPEBD@Z")("row 41 is past the end"); }
WAY msvc_bad_alloc() { exported<void()>(microsofts(), "?_Xbad_alloc@std@@YAXXZ")(); }
WAY mingw_throw() { throw std::out_of_range("row 41 is past the end"); }

static void __attribute__((always_inline)) inline fail_fast(int code) { __asm__ volatile("int $0x29" : : "c"(code)); }
WAY fast_abort() { fail_fast(7); }
// As Microsoft's runtime ends at a noexcept function: from its handler, while the exception is still being raised.
WAY fast_terminate() {
    AddVectoredExceptionHandler(1, [](EXCEPTION_POINTERS *) WINAPI -> LONG { return fail_fast(7), 0; });
    msvc_throw();
}
WAY fast_cookie() { fail_fast(2); }
WAY fast_argument() { fail_fast(5); }

// Under rundll32, this does what Windows Error Reporting does for an exception that no handler took.
extern "C" __declspec(dllexport) void CALLBACK watch(HWND, HINSTANCE, char *arguments, int) {
    DWORD pid, type;
    DEBUG_EVENT event;
    if (sscanf(arguments, "%lu %lu", &pid, &type) != 2 || !DebugActiveProcess(pid)) return;
    while (WaitForDebugEvent(&event, INFINITE) && event.dwDebugEventCode != EXIT_PROCESS_DEBUG_EVENT) {
        bool is_exception = event.dwDebugEventCode == EXCEPTION_DEBUG_EVENT;
        if (is_exception && !event.u.Exception.dwFirstChance) {
            CONTEXT context = {.ContextFlags = CONTEXT_ALL};
            GetThreadContext(OpenThread(THREAD_ALL_ACCESS, FALSE, event.dwThreadId), &context);
            EXCEPTION_POINTERS pointers = {&event.u.Exception.ExceptionRecord, &context};
            MINIDUMP_EXCEPTION_INFORMATION exception = {event.dwThreadId, &pointers, FALSE};
            HANDLE file = CreateFileA("hs_err_pid0.mdmp", GENERIC_WRITE, 0, nullptr, CREATE_ALWAYS, 0, nullptr);
            exported<decltype(MiniDumpWriteDump)>("dbghelp", "MiniDumpWriteDump")(
                OpenProcess(PROCESS_ALL_ACCESS, FALSE, pid), pid, file, (MINIDUMP_TYPE)type, &exception, nullptr, nullptr);
            CloseHandle(file);
            return;
        }
        bool is_attaching = is_exception && event.u.Exception.ExceptionRecord.ExceptionCode == EXCEPTION_BREAKPOINT && !sink;
        if (is_attaching) sink = 1, SetEvent(OpenEventA(EVENT_MODIFY_STATE, FALSE, arguments));
        ContinueDebugEvent(pid, event.dwThreadId, is_exception && !is_attaching ? DBG_EXCEPTION_NOT_HANDLED : DBG_CONTINUE);
    }
}

static void be_watched(HMODULE library, const char *type) {
    char path[MAX_PATH];
    GetModuleFileNameA(library, path, sizeof path);
    std::string arguments = std::to_string(GetCurrentProcessId()) + " " + type;
    std::string command = "rundll32 \"" + std::string(path) + "\",watch " + arguments;
    HANDLE attached = CreateEventA(nullptr, TRUE, FALSE, arguments.c_str());
    STARTUPINFOA start = {sizeof start};
    PROCESS_INFORMATION watcher;
    if (CreateProcessA(nullptr, command.data(), nullptr, nullptr, FALSE, 0, nullptr, nullptr, &start, &watcher))
        WaitForSingleObject(attached, 300000);
}

// The order is a way, and then a MINIDUMP_TYPE if the death is to be watched from outside.
extern "C" JNIEXPORT void JNICALL Java_Endings_end(JNIEnv *own, jclass, jstring order) {
    char way[64], type[16];
    HMODULE library = GetModuleHandleA("windows_endings.dll");
    env = own;
    if (sscanf(env->GetStringUTFChars(order, nullptr), "%63s %15s", way, type) == 2) be_watched(library, type);
    ((void (*)())(void *)GetProcAddress(library, way))();
    sink++;
}
