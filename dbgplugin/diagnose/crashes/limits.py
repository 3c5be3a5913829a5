"""Rules for which limit a JVM hit when it was refused memory or a thread."""

from __future__ import annotations

from collections.abc import Callable

from dbgplugin.diagnose.crashes.case import USUAL_MAPPING_LIMIT, Case
from dbgplugin.diagnose.crashes.jvm_deaths import Shortage, exhausted_memory
from dbgplugin.model.kinds import CauseKind, Origin, ReasonKind
from dbgplugin.model.names import amount
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Reason, Resources

_STACK = 1 << 20  # what a thread needs, or the least that malloc asks the system for
_ARENA = 128 << 20  # what glibc maps for a moment to make an arena
_KERNELS_RESERVE = 256 << 20  # of the commit limit, which it keeps for root and for other processes
_FEW_THREADS = 8192  # a user's other processes may well use up so many
_NEARLY = 0.95
_LARGE_COMPILATION = 256 << 20
_CLONE3_SINCE = (2, 34)  # of glibc
_32_BIT_CPUS = ("i386", "arm", "ppc")
_LESS_MEMORY = "lower -Xmx and -Xms"


class _Refusal(NamedTuple):
    case: Case
    has: Resources
    size: int
    is_thread: bool

    @property
    def request(self) -> str:
        return "a thread's stack" if self.is_thread else amount(self.size) if self.case.evidence.size else "more"


def _limit(subject: str, text: str, certain: bool, step: str) -> Reason:
    return Reason(ReasonKind.LIMIT, text, certain, step, subject)


def _forbidden(refusal: _Refusal) -> Reason | None:
    if refusal.is_thread and refusal.has.thread_error == "EPERM":
        return _seccomp("pthread_create was refused with EPERM, as by a seccomp profile that forbids clone3", True)
    return None


def _seccomp(text: str, certain: bool) -> Reason:
    step = "Update Docker to 20.10.10 or later, with runc and libseccomp, or use an image with glibc before 2.34"
    return _limit("seccomp", text, certain, step)


def _mappings(refusal: _Refusal) -> Reason | None:
    if not refusal.case.is_out_of_mappings:
        return None
    count, most = refusal.has.mappings, refusal.has.mapping_limit
    allowed = f"allows {most:,}" if most else f"is usually {USUAL_MAPPING_LIMIT:,}"
    text = f"The process had {count:,} memory mappings, and vm.max_map_count {allowed}"
    return _limit("mappings", text, most is not None, "Raise vm.max_map_count, or find what leaks mappings or threads")


def _tasks(refusal: _Refusal) -> Reason | None:
    count, most = refusal.has.tasks, refusal.has.task_limit
    if not (refusal.is_thread and count and most and count >= _NEARLY * most):
        return None
    text = f"The container ran {count:,} of the {most:,} threads and processes that it may"
    return _limit("threads", text, count >= most, "Raise its pids limit (--pids-limit, TasksMax), or use fewer threads")


def _address_space(refusal: _Refusal) -> Reason | None:
    used, most = refusal.has.address_used, refusal.has.address_limit
    if most is None or (used and used + refusal.size + _ARENA < most):
        return None
    text = f"`ulimit -v` allows {amount(most)} of address space" + (f", and {amount(used)} was in use" if used else "")
    step = "Raise or remove `ulimit -v`: a JVM reserves far more address space than it uses"
    return _limit("address-space", text, bool(used and used + max(refusal.size, _STACK) > most), step)


def _page_file(refusal: _Refusal) -> Reason | None:
    used, most = refusal.has.committed, refusal.has.commit_limit
    is_said, step = refusal.has.commit_refused, f"Enlarge the page file, close other programs, or {_LESS_MEMORY}"
    if refusal.case.is_windows and used is not None and most is not None and most - used <= refusal.size + _ARENA:
        left = f"only {amount(most - used)}" if most > used else "less than 1 MiB"
        text = f"Windows could commit {left} more, of {amount(most)} of memory and page file"
        return _limit("page-file", text, is_said or most - used < refusal.size, step)
    text = "Windows refused to commit more memory: the page file is too small, or a job's limit was reached"
    return _limit("page-file", text, True, step) if is_said else None


def _whole_system(refusal: _Refusal) -> Reason | None:
    has = refusal.has
    if has.memory is None or has.swap is None or refusal.size <= has.memory + has.swap:
        return None
    text = f"It asked for {refusal.request}, and the system has {amount(has.memory + has.swap)} of memory and swap"
    return _limit("memory", text, True, "Lower -Xms and -Xmx, or give it more memory")


def _no_thread_at_all(refusal: _Refusal) -> Reason | None:
    """Recognises a process that may create no thread.

    The launcher runs the JVM on the first thread only if it could not create one either.
    """
    case, version = refusal.case, refusal.case.evidence.libc_version or ""
    if not refusal.is_thread or refusal.has.thread_error or case.crash.tid != case.report.pid:
        return None
    is_new = tuple(int(part) for part in version.split(".") if part.isdecimal()) >= _CLONE3_SINCE
    if not is_new or (refusal.has.user_thread_limit or _FEW_THREADS) < _FEW_THREADS // 8:
        return None
    return _seccomp(f"No thread at all could be created, as when an old seccomp profile meets glibc {version}", False)


def _overcommit(refusal: _Refusal) -> Reason | None:
    """Recognises a system that refuses to overcommit.

    A system that overcommits is mostly past the limit, and one that doesn't stops just short of it.
    """
    has, used, most = refusal.has, refusal.has.committed, refusal.has.commit_limit
    if refusal.case.evidence.os != "linux" or used is None or most is None or has.available is None:
        return None
    if not 0 <= most - used < refusal.size + _KERNELS_RESERVE or _is_short_of_memory(refusal):
        return None
    text = f"The system may forbid overcommit: {amount(used)} of its limit of {amount(most)} was committed"
    return _limit("overcommit", text, False, "If vm.overcommit_memory is 2, add swap or raise vm.overcommit_ratio")


def _is_short_of_memory(refusal: _Refusal) -> bool:
    has = refusal.has
    if has.available is None or has.memory is None or refusal.case.evidence.os != "linux":
        return False
    return has.available + (has.swap_free or 0) < refusal.size + has.memory // 50


def _available_memory(refusal: _Refusal) -> Reason | None:
    has = refusal.has
    if not _is_short_of_memory(refusal):
        return None
    left, total = amount((has.available or 0) + (has.swap_free or 0)), amount((has.memory or 0) + (has.swap or 0))
    text = f"Only {left} of the machine's {total} of memory and swap was left, and it asked for {refusal.request}"
    return _limit("memory", text, False, f"Add memory or swap, find what else uses it, or {_LESS_MEMORY}")


def _container(refusal: _Refusal) -> Reason | None:
    """Suspects the container's memory limit.

    Linux kills for this limit and refuses nothing, but some sandboxes do refuse.
    """
    used, most = refusal.has.container_used, refusal.has.container_limit
    if most is None or used is None or used + refusal.size < _NEARLY * most:
        return None
    text = f"The container used {amount(used)} of its {amount(most)}, and the JVM asked for {refusal.request}"
    return _limit("container", text, False, f"Raise the container's memory limit, or {_LESS_MEMORY}")


def _threads(refusal: _Refusal) -> Reason | None:
    has, count = refusal.has, refusal.has.threads or 0
    if not refusal.is_thread:
        return None
    if has.system_thread_limit and count >= _NEARLY * has.system_thread_limit:
        text = f"The JVM had {count:,} threads, and the whole system may have {has.system_thread_limit:,}"
        return _limit("threads", text, False, "Use fewer threads, or raise kernel.threads-max and kernel.pid_max")
    most = has.user_thread_limit
    if most is None or (most > _FEW_THREADS and count < most // 2):
        return None
    text = f"`ulimit -u` limits the threads of all this user's processes to {most:,}"
    text += f", and this one had {count:,}" if count else ""
    return _limit(
        "threads", text, count >= most, "Raise `ulimit -u`, or find which of the user's processes has so many"
    )


def _32_bits(refusal: _Refusal) -> Reason | None:
    jvm = refusal.case.report.jvm
    if jvm is None or jvm.arch not in _32_BIT_CPUS:
        return None
    text = "A 32-bit JVM has only 2 to 4 GiB of address space for its heap, its threads and all else"
    return _limit("address-space", text, False, "Use a 64-bit JVM, or lower -Xmx to leave room")


def _below_heap(refusal: _Refusal) -> Reason | None:
    """Recognises a Java heap in malloc's way.

    The JVM puts its heap low to compress references, and that is where malloc's own heap grows.
    """
    start, end, case = refusal.has.heap_start, refusal.has.malloc_end, refusal.case
    if start is None or start >= 32 << 30 or "(malloc)" not in (case.message(Origin.JVM_MEMORY) or ""):
        return None
    if case.evidence.os != "solaris" and (end is None or not 0 <= start - end < refusal.size + _STACK):
        return None
    text = f"The C heap could grow only as far as the Java heap, which starts at {amount(start)}"
    return _limit("below-heap", text, False, "Move the Java heap up with -XX:HeapBaseMinAddress")


# Where several fit equally well, the first is taken.
_LIMITS: tuple[Callable[[_Refusal], Reason | None], ...] = (
    _forbidden,
    _mappings,
    _tasks,
    _address_space,
    _page_file,
    _whole_system,
    _no_thread_at_all,
    _overcommit,
    _available_memory,
    _container,
    _threads,
    _32_bits,
    _below_heap,
)


def limit(case: Case, kind: CauseKind) -> Reason | None:
    """Says which limit kept the JVM from getting memory or a thread."""
    refusal = _Refusal(case, case.resources, case.evidence.size or _STACK, kind is CauseKind.NO_THREAD)
    if kind is CauseKind.OUT_OF_MEMORY and exhausted_memory(case) is Shortage.HEAP:
        return _share_of_container(refusal)
    if case.evidence.exception in ("std::bad_alloc", "std::system_error"):
        return _mappings(refusal)
    if not refusal.is_thread and (kind is not CauseKind.OUT_OF_MEMORY or exhausted_memory(case) is not Shortage.NATIVE):
        return None
    found = filter(None, (rule(refusal) for rule in _LIMITS))
    return min(found, key=lambda reason: not reason.certain, default=None)


def _share_of_container(refusal: _Refusal) -> Reason | None:
    heap, most, jvm = refusal.has.max_heap, refusal.has.container_limit, refusal.case.report.jvm
    if not (heap and most and jvm) or abs(4 * heap - most) > most // 50:
        return None
    if any(flag.startswith(("-XX:MaxHeapSize=", "-XX:MaxRAM")) for flag in jvm.flags):
        return None
    text = f"By default the heap gets a quarter of the container's {amount(most)}, which is {amount(heap)}"
    return _limit("container", text, False, "Set -XX:MaxRAMPercentage or -Xmx, or raise the container's memory limit")


def runaway_compilation(case: Case, kind: CauseKind) -> Reason | None:
    """Knows one compilation that took far more memory than they do."""
    method, size = case.compiling, case.evidence.size or 0
    step = "Keep that method from the JIT with -XX:CompileCommand=exclude, and report it with the hs_err log"
    if "Hit MemLimit" in (case.message(Origin.JVM) or ""):
        return _limit("compilation", f"Compiling {method or 'one method'} took more than its MemLimit", True, step)
    if kind is not CauseKind.OUT_OF_MEMORY or not method or size < _LARGE_COMPILATION:
        return None
    return _limit("compilation", f"One compilation ran away: it asked for {amount(size)} for {method}", False, step)


def lost_signal(case: Case, kind: CauseKind) -> Reason | None:
    """Says why a routine fault came without its address. An emulator loses it by itself."""
    if not case.is_lost_check or case.evidence.emulator:
        return None
    text = "The kernel had no room to queue the signal's details"
    step = "Raise `ulimit -i`, see whether the container is short of memory, or update the kernel"
    return _limit("pending-signals", text, False, step)
