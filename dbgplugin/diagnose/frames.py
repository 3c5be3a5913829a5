"""Whose code a frame is, and its name without the parts that change from run to run."""

from __future__ import annotations

import re
from functools import lru_cache

from dbgplugin.model.frames import Kind
from dbgplugin.model.report import Frame

ALLOCATOR = (
    r"(__GI_)?_*(libc_)?(c?free|malloc|calloc|realloc|memalign|posix_memalign|aligned_alloc|get_meta|malloc_\w+"
    r"|int_(free|malloc|realloc|memalign)\w*|unlink_chunk|tcache_\w+|munmap_chunk|sysmalloc)"
)
JNI_FUNCTION = re.compile(r"(checked_)?jni_[A-Z]")
_SYSTEM_LIBRARY = re.compile(
    r"(lib(c|m|dl|rt|pthread|stdc\+\+|c\+\+(abi)?|gcc_s|unwind|jsig|jemalloc|tcmalloc\w*|mimalloc|[at]san|ubsan|std-[0-9a-f]+)"
    r"([-.][\d.]+|\.musl-\w+)?\.(so|dylib)|ld-(linux|musl|\d)|ld64\.so|\[vdso]|linux-vdso|libsystem_"
    r"|(?i:(ntdll|kernel32|kernelbase|ucrtbased?|msvc[rp]\w+|vcruntime\w+)\.dll))"
)
_JDK_LIBRARY = re.compile(r"(lib)?(java|jli|jimage|net|nio|zip|verify|instrument|management(_ext)?)\.(so|dylib|dll)$")
# Linked statically, or as templates, the C, C++ and Rust runtimes bring these into any library.
_RUNTIME = re.compile(
    r"(__GI_)?_*(abort|raise|gsignal|pthread_kill\w*|assert_(fail\w*|rtn)|stack_chk_fail\w*|fortify_fail|libc_message\w*"
    r"|malloc_printerr|cxa_\w+|gxx_personality_\w+|Unwind_\w+|clang_call_terminate|(gnu_cxx|cxxabiv1|JNIEnv_)::.*"
    r"|(mem(cpy|move|set|cmp|chr)|strn?(len|cpy|cmp|cat))(_(avx|sse|evex|erms|chk)\w*)?"
    r"|<?(std|panic_abort|panic_unwind|rustc|[at]san|ubsan|sanitizer)::.*|(asan|ubsan|interceptor)_\w+"
    # C++ programs have namespaces named core and alloc too.
    r"|<?core::(panic\w*|ptr|ops|result|option|slice|str|fmt|cell|iter|num|mem|intrinsics|array|char|ub_checks)::.*"
    r"|<?alloc::(alloc|raw_vec|vec|string|boxed|collections|sync|rc|fmt|slice|str)::.*"
    r"|<.* as (std|core|alloc)::(ops::function|panic|slice::index)::.*"
    r"|rust_(panic|begin_unwind|start_panic|abort)\w*)$"
)
_JVM_MACHINERY = re.compile(
    r"(VMError::.*|os::(abort|die)|report_\w*(error|fatal|should_not\w+|out_of_memory|unimplemented)"
    r"|vm_(abort|exit_out_of_memory)|crash_handler|JVM_handle_\w+_signal|(java)?[sS]ignalHandler"
    r"|(checked_)?jni_FatalError|\w*ReportJNIFatalError)$"
)
_JDK_PACKAGES = ("java.", "jdk.", "sun.")
_GENERATED_CLASS = re.compile(r"\$\$Lambda|\$Proxy\d|LambdaForm\$")
_UNSTABLE_IN_CLASS = re.compile(
    r"[/+](0x)?[0-9a-f]+$|(?<=\$\$)(.*\$\$)?[0-9a-f]+$|(?<=\$\$Lambda)\$\d+|(?<=\$Proxy)\d+"
)
_CLONE = re.compile(r"( \[clone .*|\.(isra|constprop|part|cold|lto_priv|llvm|localalias)\b.*|::h[0-9a-f]{16})$")


def is_java(frame: Frame) -> bool:
    return frame.method is not None


def is_system(frame: Frame) -> bool:
    return bool(_SYSTEM_LIBRARY.match(frame.module or ""))


def is_jvm(frame: Frame) -> bool:
    return (frame.module or "").lower() in ("libjvm.so", "libjvm.dylib", "jvm.dll")


def is_jdk_library(frame: Frame) -> bool:
    return bool(_JDK_LIBRARY.match(frame.module or ""))


def is_library(frame: Frame) -> bool:
    return frame.kind == Kind.NATIVE and frame.module is not None and not is_jvm(frame) and not is_system(frame)


def is_application_java(frame: Frame) -> bool:
    """The JDK's own frames, and those that it or javac generates, differ between versions and between tiers."""
    name = frame.class_name or ""
    is_generated = _GENERATED_CLASS.search(name) or re.fullmatch(r"access\$\d+", frame.method or "")
    return is_java(frame) and not name.startswith(_JDK_PACKAGES) and not is_generated


def is_machinery(frame: Frame) -> bool:
    """Code that raises or handles a signal, a language's runtime, a helper such as memcpy, or no code at all."""
    if frame.kind != Kind.NATIVE:
        return frame.kind == Kind.SIGNAL
    if is_system(frame) or (frame.module is None and frame.symbol is None):
        return True
    if is_jvm(frame) and _JVM_MACHINERY.match(stable_name(frame)):
        return True
    # The program's own code may be inlined into a runtime's template, as a lambda is into std::thread's.
    return is_runtime(frame.symbol) and all(is_runtime(inline.symbol or frame.symbol) for inline in frame.inlines)


def is_runtime(symbol: str | None) -> bool:
    return bool(symbol and _RUNTIME.match(_plain(symbol)))


def stable_name(frame: Frame) -> str:
    """Native code with no symbol goes by its offset alone, because its library may have had a temporary name."""
    if frame.method is not None:
        method = re.sub(r"[$-]\d+(?=\$|$)", "", frame.method)  # lambda$run$0, and its like in Kotlin and Scala
        return f"{_UNSTABLE_IN_CLASS.sub('', frame.class_name or '')}.{method}"
    if frame.kind == Kind.NATIVE and frame.symbol is not None:
        return _plain(frame.symbol)
    return frame.name if frame.module_offset is None or frame.kind != Kind.NATIVE else f"+{frame.module_offset:#x}"


@lru_cache(maxsize=1 << 12)
def _plain(symbol: str) -> str:
    """A function's name without its return type, template arguments, parameters and clone's suffix."""
    symbol = _CLONE.sub("", symbol)
    if symbol.startswith(("<", "-[", "+[")):  # Rust and Objective-C
        return symbol
    name, operator, rest = symbol.replace("(anonymous namespace)::", "").partition("::operator")
    kept, depth = [], 0
    for character in name:
        depth += character in "<("
        if not depth:
            kept.append(character)
        depth -= bool(depth) and character in ">)"
    words = "".join(kept).removesuffix(" const").split()
    return (words[-1] if words else symbol) + (operator + rest[:1] + rest[1:].partition("(")[0] if not depth else "")
