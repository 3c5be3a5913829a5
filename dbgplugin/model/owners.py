"""Says whose code a frame is. What is known of a particular library is a row of the table here."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

from dbgplugin.model.frames import Kind
from dbgplugin.model.names import plain_symbol, stable_name
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import replace
from dbgplugin.model.report import Frame

ALLOCATOR = (
    r"(__GI_)?_*(libc_)?(c?free|malloc|calloc|realloc|memalign|posix_memalign|aligned_alloc|get_meta|malloc_\w+"
    r"|int_(free|malloc|realloc|memalign)\w*|unlink_chunk|tcache_\w+|munmap_chunk|sysmalloc"
    r"|(free|malloc|calloc|realloc)_base|Rtl(Free|Allocate|ReAllocate)Heap)"
)
JNI_FUNCTION = lazy_pattern(r"(checked_)?jni_[A-Z]")
THREAD_START = lazy_pattern(
    r"_*(clone3?|start_thread|p?thread_start|start|libc_start\w*|thread_native_entry|java_start|ThreadJavaMain)$"
)
# These also only start a thread, but a stack that ends on one is not known to be whole.
_OTHER_STARTERS = ("Thread::call_run", "execute_native_thread_routine", "BaseThreadInitThunk", "RtlUserThreadStart")
ABORT = ("abort", "__GI_abort", "__abort")
SIGNAL_TRAMPOLINES = ("__restore_rt", "_sigtramp", "__kernel_rt_sigreturn", "__kernel_sigtramp_rt64", "__sighndlr")
_HANDLE_GLUE = "java.lang.invoke.", "jdk.internal.foreign.abi."  # packages that pass a call on, to Java or by FFM
_MEMORY_ACCESS = "java.lang.foreign.", "jdk.internal.foreign.", "jdk.internal.misc."  # FFM's segments, and Unsafe
JNA_NATIVE = "com.sun.jna.Native"  # it has all of JNA's native methods
PROFILER_ENTRY = "AsyncGetCallTrace"  # of the JVM, which profilers call from a signal handler


class Owner(Enum):
    JVM = auto()
    LAUNCHER = auto()
    JDK = auto()  # the native half of its class library
    LIBC = auto()
    LOADER = auto()
    KERNEL = auto()  # its code in the process
    RUNTIME = auto()  # of a language, an allocator or a sanitizer
    BINDING = auto()  # it calls whichever C function Java code names
    AGENT = auto()  # a profiler, a debugger or a monitor
    DRIVER = auto()  # of a graphics card
    SYSTEM = auto()  # the rest of macOS: its windows, fonts and sound
    WINDOWS = auto()  # its own DLLs, which like the C library trust their callers
    INJECTED = auto()  # what another program puts into every process: an overlay, a recorder or a virus scanner
    LIBRARY = auto()  # well-known Java code, which applications call or are called by
    APPLICATION = auto()


_VERSION = r"([-.][\d.]+)?\.(so|dylib)"
# musl's one file is ld-musl-CPU.so.1 on Alpine, and elsewhere libc.so, to which that name is a link.
_MUSL = r"ld-musl|libc\.musl-|libc\.so$"
# The first row that matches the start of a file's name decides.
_LIBRARIES = (
    (r"libjvm\.", Owner.JVM),
    (rf"{_MUSL}|lib(c|m|dl|rt|pthread){_VERSION}|libsystem_", Owner.LIBC),
    (r"ld-(linux|\d)|ld(64)?\.so|dyld$|libdyld\.", Owner.LOADER),
    (r"\[vdso]|linux-(vdso|gate)", Owner.KERNEL),
    (rf"lib(stdc\+\+|c\+\+(abi)?|gcc_s|unwind|jsig|std-[0-9a-f]+){_VERSION}", Owner.RUNTIME),
    (r"lib(objc|swiftCore|compiler_rt)\.", Owner.RUNTIME),
    (rf"lib(jemalloc|tcmalloc\w*|mimalloc|[at]san|ubsan){_VERSION}", Owner.RUNTIME),
    (r"(lib)?jli\.(so|dylib|dll)$", Owner.LAUNCHER),
    (r"(lib)?(java|jimage|net|nio|zip|verify|instrument|management(_ext)?)\.(so|dylib|dll)$", Owner.JDK),
    (r"(lib)?(ffi[-.\d]|jffi|jnidispatch|fallbackLinker\.)", Owner.BINDING),
    (r"(lib)?(asyncProfiler|async-profiler|javaProfiler|ddprof|pyroscope|profiler_java_agent|lagent\.)", Owner.AGENT),
    (r"(lib)?(yjpagent|jprofilerti|profilerinterface|jdwp\.|dt_socket\.|hprof\.|oneagent|dtagent|jrebel)", Owner.AGENT),
    (r"lib(nvidia-|GLX_|EGL_|cuda\.so)", Owner.DRIVER),
    (r"\w+_(dri|drv_video)\.so|lib(gallium|vulkan_|drm_)|AppleMetalOpenGL|AGXMetal|AMDRadeon|AppleIntel", Owner.DRIVER),
    (r"libdispatch\.|(AppKit|Foundation|HIToolbox|QuartzCore|Metal|SkyLight|Core[A-Z]\w+)$", Owner.SYSTEM),
)
# These come first for a module of Windows, and match all of its name in lower case, without ".dll". The folder says
# nothing, since installers put their own DLLs into System32.
_DLLS = (
    (r"jvm", Owner.JVM),
    (r"javaw?\.exe", Owner.LAUNCHER),
    (r"ucrtbased?|msvcr\w+|api-ms-win-crt-.*", Owner.LIBC),
    (r"ntdll|kernel32|kernelbase|wow64\w*", Owner.KERNEL),
    (r"(msvcp|vcruntime|concrt|vcomp)\w+|(lib)?(je|mi)malloc|tbbmalloc|clang_rt\..*", Owner.RUNTIME),
    (r"lib(stdc\+\+-6|gcc_s_\w+-1|winpthread-1|ssp-0|c\+\+|unwind)|std-[0-9a-f]+", Owner.RUNTIME),
    (r"nv(oglv|d3dum|wgf2um|cuda|ldumd|gpucomp|rtum|api|opencl|init|umdshim|dxgiwrap|d3d9wrap)\w*", Owner.DRIVER),
    (r"ati([dog]\w{4,6}|\d\w{4,6}|umd\w+|u[9x]p\w+|cfx\d+|adlx\w)|amd(vlk|xc|xx|xn|ihk|ocl)\d*", Owner.DRIVER),
    (r"ig(\w{1,4}icd|d\d*i?umd\w*|d\d+dxva|c|vk|d(usc|gmm|ml|rcl))(32|64)|vm3d(gl|um)\w*|vbox(gl|icd)", Owner.DRIVER),
    (r"(rtsshooks|gameoverlayrenderer|discordhook|(ow-)?graphics-hook|nvspcap|fraps|bdcam)(32|64)?", Owner.INJECTED),
    (r"nahimic\w*osd|(sonicstudio|ss)\d?osd|eosovh-win\d+-shipping|aswhook|snxhk(64)?|windhawk", Owner.INJECTED),
    (r"user32|win32u|gdi(32\w*|plus)|imm32|msctf|usp10|uxtheme|dwmapi|comctl32|comdlg32|winspool\.drv", Owner.WINDOWS),
    (r"textinputframework|core(messaging|uicomponents)|uiautomationcore|oleacc|mscms|icm32|dui70|duser", Owner.WINDOWS),
    (r"combase|ole32|oleaut32|rpcrt4|clbcatq|wintypes|twinapi[.\w]*|(api|ext)-ms-.*|kernel\.appcore", Owner.WINDOWS),
    (r"shell32|shlwapi|shcore|windows\.[.\w]+|windowscodecs|propsys|explorerframe|thumbcache|apphelp", Owner.WINDOWS),
    (r"advapi32|sechost|userenv|psapi|dbg(help|core)|setupapi|cfgmgr32|version|powrprof|pdh|hid|winusb", Owner.WINDOWS),
    (r"ws2_32|wsock32|mswsock|dnsapi|iphlpapi|nsi|fwpuclnt|rasadhlp|win(http|inet)|netapi32|mpr|odbc32", Owner.WINDOWS),
    (r"crypt(32|base|sp|net)|[bn]crypt(primitives)?|rsaenh|secur32|sspicli|schannel|wintrust|winscard", Owner.WINDOWS),
    (r"opengl32|glu32|vulkan-1|d3d\d+(core|warp)?|dxgi|dxcore|d2d1|dwrite|ddraw|dcomp|[dx]input\w*", Owner.WINDOWS),
    (r"winmm(base)?|dsound|mmdevapi|audioses|msacm32|quartz|mf(plat|core|readwrite)?|msvfw32|avicap32", Owner.WINDOWS),
)
# Given a source file, gdb names no library. These know the usual ones by a frame's "symbol file".
_SOURCES = (
    (
        r"(VMError::|JavaCalls::|JVM_|os::abort|(checked_)?jni_[A-Z])|.*\bhotspot/(src|share|os|cpu|os_cpu)/",
        "libjvm.so",
    ),
    (r".*\blibstdc\+\+-v3/(libsupc|src)|.* \S*\beh_(throw|terminate|personality|call)\.cc$", "libstdc++.so.6"),
    (r".*/libgcc/", "libgcc_s.so.1"),
    (r".*/native/libjli/|.*/src/(share|solaris)/bin/java\w*\.c$", "libjli.so"),
    (
        r"__GI_|__libc_|.*\b(sysdeps|nptl|glibc[-\w.]*)/|\S* \./(malloc|stdlib|assert|debug|string|elf|libio|io)/",
        "libc.so.6",
    ),
    (r"\S* (malloc|arena|abort|assert|raise|fortify_fail|stack_chk_fail|pthread_\w+|dl-\w+)\.c$", "libc.so.6"),
    (r"\S* src/(signal|exit|malloc|thread|string|env|internal)/[\w/]+\.[cs]$", "libc.so"),
)
# The same for the start of a class's name. One that is in no row is told from the application by `diagnose`.
_PACKAGES = (
    (r"(java|jdk|sun)\.", Owner.JDK),
    (r"javax\.(swing|imageio|sound|crypto|net|management|naming|print|script|security\.auth)\.", Owner.JDK),
    (r"com\.sun\.(crypto|imageio|java|jmx|jndi|management|media|net|org|proxy)\.|(com\.)?apple\.(laf|awt)", Owner.JDK),
    (r"(com\.sun\.jna|com\.kenai\.jffi|jnr|org\.lwjgl\.system\.JNI$)\b", Owner.BINDING),
    (r"(org\.(bytedeco|lwjgl|jpype|wildfly|xnio)|com\.jogamp|jogamp)\.", Owner.LIBRARY),
    (r"org\.(rocksdb|sqlite|duckdb|lmdbjava|xerial|fusesource|conscrypt|opencv|tensorflow|agrona)\.", Owner.LIBRARY),
    (r"(io\.(netty|grpc|vertx|undertow)|net\.jpountz|com\.github\.luben|com\.zaxxer|reactor|akka)\.", Owner.LIBRARY),
    (r"(kotlinx?|scala|groovy|clojure|org\.codehaus\.groovy|jakarta|javax|junit|com\.google\.common)\.", Owner.LIBRARY),
    (r"org\.(springframework|hibernate|junit|testng|gradle|jboss|glassfish|eclipse\.(jetty|swt))\.", Owner.LIBRARY),
    (r"org\.apache\.(catalina|coyote|tomcat|commons|maven)\.|com\.badlogic\.gdx\.", Owner.LIBRARY),
    (r"(org\.apache\.(http|hc|logging)|okhttp3|okio|org\.postgresql|com\.mysql|oracle\.(jdbc|net))\.", Owner.LIBRARY),
    (r"(redis\.clients|com\.(mchange|lmax|github\.benmanes)|ch\.qos\.logback|org\.slf4j)\.", Owner.LIBRARY),
    (r"javafx\.|com\.sun\.(javafx|glass|prism|scenario|webkit)\.", Owner.LIBRARY),
)
# A package's name starts with a domain, and some domains hold many projects.
_PROJECT = lazy_pattern(
    r"((com|io)\.git(hub|lab)|org\.(apache|eclipse)|com\.(google|sun)|net\.(sf|sourceforge)|\w\w\.(co|com|ac|edu|org))"
    r"\.\w+|(com|org|net|edu|gov|dev|\w\w)\.\w+|\w+"
)
# Since macOS 11 these are in dyld's shared cache, and in no file of their own.
_SHARED_CACHE = lazy_pattern(r"/usr/lib/|/System/|lib(system_\w+|objc\.A|c\+\+(abi|\.1)|dispatch|dyld)\.dylib$")
_C_LIBRARY = (Owner.LIBC, Owner.LOADER, Owner.KERNEL)
_SYSTEM = (*_C_LIBRARY, Owner.RUNTIME, Owner.WINDOWS)

# Linked statically, or as templates, the C, C++ and Rust runtimes bring these into any library.
_RUNTIME = lazy_pattern(
    r"(__GI_)?_*(abort|raise|gsignal|pthread_kill\w*|assert_(fail\w*|rtn)|stack_chk_fail\w*|fortify_fail|libc_message\w*"
    r"|malloc_printerr|cxa_\w+|gxx_personality_\w+|Unwind_\w+|clang_call_terminate|(gnu_cxx|cxxabiv1|JNIEnv_)::.*"
    r"|(mem(cpy|move|set|cmp|chr)|strn?(len|cpy|cmp|cat))(_(avx|sse|evex|erms|chk)\w*)?"
    r"|<?(std|panic_abort|panic_unwind|rustc|[at]san|ubsan|sanitizer)::.*|(asan|ubsan|interceptor)_\w+"
    # C++ programs have namespaces named core and alloc too.
    r"|<?core::(panic\w*|ptr|ops|result|option|slice|str|fmt|cell|iter|num|mem|intrinsics|array|char|ub_checks)::.*"
    r"|<?alloc::(alloc|raw_vec|vec|string|boxed|collections|sync|rc|fmt|slice|str)::.*"
    r"|<.* as (std|core|alloc)::(ops::function|panic|slice::index)::.*"
    r"|security_check_cookie|report_(gs|rangecheck|security)failure|raise_securityfailure|CxxThrowException|chkstk\w*"
    r"|std_terminate|invoke_watson|(?<=_)invalid_parameter\w*|purecall"
    r"|rust_(panic|begin_unwind|start_panic|abort)\w*)$"
)
_JVM_MACHINERY = lazy_pattern(
    r"(VMError::.*|os::(abort|die)|report_\w*(error|fatal|should_not\w+|out_of_memory|unimplemented)"
    r"|vm_(abort|exit_out_of_memory)|crash_handler|JVM_handle_\w+_signal|(java)?[sS]ignalHandler"
    r"|(checked_)?jni_FatalError|\w*ReportJNIFatalError)$"
)
# JNA unpacks its own library and its users' under names of one pattern.
_BINDING = lazy_pattern(r"_?(ffi_(call|prep_|closure_)|Java_com_(sun_jna|kenai_jffi)_)")
_GENERATED_CLASS = lazy_pattern(r"\$\$Lambda|\$Proxy\d|LambdaForm\$")


@lru_cache(maxsize=1 << 12)
def owner_of(module: str | None) -> Owner | None:
    """Whose a library is, by its file's name. None stands for code in no library."""
    if module is None:
        return None
    flags = 0
    if module.lower().endswith((".dll", ".exe", ".drv")):
        stem, flags = module.lower().removesuffix(".dll"), re.IGNORECASE
        if found := next((owner for pattern, owner in _DLLS if re.fullmatch(pattern, stem)), None):
            return found
    return next((owner for pattern, owner in _LIBRARIES if re.match(pattern, module, flags)), Owner.APPLICATION)


@lru_cache(maxsize=1 << 12)
def usual_library(symbol: str | None, file: str | None) -> str | None:
    """Names the library of the JVM's or the system's that a function must be in."""
    return next((name for pattern, name in _SOURCES if re.match(pattern, f"{symbol or ''} {file or ''}"[:1000])), None)


def is_musl(module: str | None) -> bool:
    return bool(re.match(_MUSL, module or ""))


def is_in_shared_cache(path: str) -> bool:
    """Whether a library of a macOS process, named by its path or else its name, is one that nobody can supply."""
    return bool(_SHARED_CACHE.match(path))


def is_loader(module: str) -> bool:
    """Whether it is the dynamic loader, which in musl is the C library too."""
    return owner_of(module) is Owner.LOADER or is_musl(module)


@lru_cache(maxsize=1 << 12)
def owner_of_class(name: str) -> Owner:
    return next((owner for pattern, owner in _PACKAGES if re.match(pattern, name)), Owner.APPLICATION)


@lru_cache(maxsize=1 << 12)
def is_jdk_class(name: str) -> bool:
    return any(re.match(pattern, name) for pattern, owner in _PACKAGES if owner is Owner.JDK)


def is_java_library(frame: Frame) -> bool:
    """Whether it is Java code of a library that the table knows."""
    return owner_of_class(frame.class_name or "") in (Owner.BINDING, Owner.LIBRARY)


def is_binding(frame: Frame) -> bool:
    """Whether it is the native or the Java half of a bridge to any C function, such as JNA."""
    if frame.class_name is not None:
        return owner_of_class(frame.class_name) is Owner.BINDING
    return owner_of(frame.module) is Owner.BINDING or bool(_BINDING.match(frame.symbol or ""))


def passes_call_on(frame: Frame) -> bool:
    """Whether it is the JDK's code behind a method handle or a downcall."""
    return (frame.class_name or "").startswith(_HANDLE_GLUE)


def acts_for_caller(frame: Frame) -> bool:
    """Whether it is the JDK's code that calls, reads or writes whatever address its caller gave it."""
    return passes_call_on(frame) or (frame.class_name or "").startswith(_MEMORY_ACCESS)


def package_of(frame: Frame) -> str:
    return (frame.class_name or "").rpartition(".")[0]


def project_of(frame: Frame) -> str:
    """Gives the start of the package's name that a project's packages share, such as org.rocksdb."""
    found = _PROJECT.match(package_of(frame))
    return found[0] if found else ""


def is_java(frame: Frame) -> bool:
    return frame.method is not None


def is_upcall(frame: Frame) -> bool:
    """Whether it is a stub through which C code calls Java by FFM."""
    return frame.kind == Kind.STUB and (frame.symbol or "").lower().startswith("upcall")


def is_system(frame: Frame) -> bool:
    return owner_of(frame.module) in _SYSTEM


def is_libc(frame: Frame) -> bool:
    """Whether it is in the C library, the loader or the kernel's own code, through which every system call goes."""
    return owner_of(frame.module) in _C_LIBRARY


def is_abort(frame: Frame) -> bool:
    """Whether it is the C library's abort, which ends on a trap instruction if its signal is ignored."""
    return is_libc(frame) and not frame.approximate and stable_name(frame) in ABORT


def is_jvm(frame: Frame) -> bool:
    return owner_of(frame.module) is Owner.JVM


def is_jdk_library(frame: Frame) -> bool:
    return owner_of(frame.module) in (Owner.JDK, Owner.LAUNCHER)


def is_library(frame: Frame) -> bool:
    """Whether it is native code of the application's or of the JDK's class library."""
    is_placed = frame.module is not None or frame.file is not None  # gdb gives either, and never both
    return frame.kind == Kind.NATIVE and is_placed and not is_jvm(frame) and not is_system(frame)


def is_application_java(frame: Frame) -> bool:
    """Whether it is Java code that is neither the JDK's nor generated: those differ between versions and tiers."""
    return frame.method is not None and _is_application_method(frame.class_name or "", frame.method)


@lru_cache(maxsize=1 << 14)
def _is_application_method(class_name: str, method: str) -> bool:
    return not (is_jdk_class(class_name) or is_generated_class(class_name) or re.fullmatch(r"access\$\d+", method))


def is_generated_class(name: str) -> bool:
    """Whether the JDK made it as the program ran: for a lambda, a proxy or a method handle."""
    return bool(_GENERATED_CLASS.search(name))


def is_own(frame: Frame) -> bool:
    """Whether it is code of the program's, in Java or native, as opposed to what runs it."""
    return is_application_java(frame) or (is_library(frame) and not is_machinery(frame))


def is_application(frame: Frame) -> bool:
    """Whether it is the program's own code, leaving out the native half of the JDK's class library too."""
    return is_own(frame) and not is_jdk_library(frame)


def is_machinery(frame: Frame) -> bool:
    """Whether it raises or handles a signal, or is a language's runtime, a helper such as memcpy, or no code at all."""
    if frame.kind != Kind.NATIVE:
        return frame.kind == Kind.SIGNAL
    if is_system(frame) or (frame.module is None and frame.symbol is None):
        return True
    if is_jvm(frame) and _JVM_MACHINERY.match(stable_name(frame)):
        return True
    # The program's own code may be inlined into a runtime's template, as a lambda is into std::thread's.
    return is_runtime(frame.symbol) and all(is_runtime(inline.symbol or frame.symbol) for inline in frame.inlines)


def own_function(frame: Frame) -> Frame:
    """Gives a runtime's frame as the program's function that is inlined into it, if any. Others stay as they are."""
    inlines = reversed(frame.inlines) if frame.inlines and is_runtime(frame.symbol) else ()
    own = next((inline for inline in inlines if inline.symbol and not is_runtime(inline.symbol)), None)
    return replace(frame, symbol=own.symbol, file=own.file, line=own.line, inlines=()) if own else frame


def starts_thread(frame: Frame) -> bool:
    name = stable_name(frame)
    return name in _OTHER_STARTERS or bool(THREAD_START.match(name))


def is_runtime(symbol: str | None) -> bool:
    return bool(symbol and _RUNTIME.match(plain_symbol(symbol)))
