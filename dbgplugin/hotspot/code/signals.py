"""Tells a signal that HotSpot raises in normal running from a crash, before its handler has run."""

from __future__ import annotations

from enum import Enum, auto

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.entries import Member
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.kinds import SignalUse
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers
from dbgplugin.model.target import FAULTS, SI_KERNEL, SI_USER, Signal
from dbgplugin.process.process import Process

ROUTINE = {
    "SIGUSR2": SignalUse.SUSPEND,
    "SIGPIPE": SignalUse.CLOSED_PIPE,
    "SIGXFSZ": SignalUse.LARGE_FILE,
    "SIGQUIT": SignalUse.THREAD_DUMP,
    "SIG62": SignalUse.WAKE,
}
MAX_NULL_CHECKS = 1 << 16
_NOT_MAPPED, _PROTECTED = 1, 2  # values of si_code
_ALWAYS = 31  # the conditions of a trap by which generated code gives up
_LARGEST_PAGE = 1 << 16
_CPU_PROBES = ("VM_Version", "get_cpu_info")
_DISPATCH_STUBS = ("vtable", "MethodHandles")


class Verdict(Enum):
    HARMLESS = auto()
    UNSURE = auto()
    CRASH = auto()


class Judgement(NamedTuple):
    verdict: Verdict
    purpose: SignalUse | None = None  # what the JVM uses a harmless signal for


_CRASH, _UNSURE = Judgement(Verdict.CRASH), Judgement(Verdict.UNSURE)
_NULL_CHECK = Judgement(Verdict.HARMLESS, SignalUse.NULL_CHECK)
_CHECK = Judgement(Verdict.HARMLESS, SignalUse.ANY_CHECK)
_CPU_PROBE = Judgement(Verdict.HARMLESS, SignalUse.CPU_PROBE)
_SAFE_FETCH = Judgement(Verdict.HARMLESS, SignalUse.SAFE_FETCH)


def judge(process: Process, jvm: Jvm | None, tid: int, signal: Signal, registers: Registers) -> Judgement:
    if jvm is None:
        return _before_start(process, signal, registers.pc)
    if signal.name in ROUTINE:
        return Judgement(Verdict.HARMLESS, ROUTINE[signal.name])
    if _is_check(jvm, signal, registers):
        return _CHECK
    if signal.name not in FAULTS or (signal.code is not None and signal.address is None):
        return _CRASH  # it was sent, not raised by an instruction
    try:
        blob = jvm.code.blob_at(registers.pc)
        if blob is None:
            return _in_native_code(process, jvm, signal, registers.pc)
        return _in_generated_code(jvm, blob, tid, signal, registers)
    except TargetError:
        return _UNSURE


def _is_check(jvm: Jvm, signal: Signal, registers: Registers) -> bool:
    """Whether the signal is one of the JVM's own checks.

    Where no trap can be told by its instruction, the kernel gives its signal the code of one that was sent.
    """
    traps = jvm.memory.arch.traps
    if traps is None or signal.name != traps.signal or not jvm.code.contains(registers.pc):
        return False
    if traps.is_taken is None:
        return signal.code == SI_USER
    word = attempt(lambda: jvm.memory.u32(registers.pc)) or 0
    return traps.is_taken(word, registers.others) and word >> 21 & 31 != _ALWAYS


def _before_start(process: Process, signal: Signal, pc: int) -> Judgement:
    """Judges a signal that comes before the JVM has started.

    The only generated code that faults this early is the stub that learns whether signals keep vector registers.
    """
    if not any(owner_of(module.name) is Owner.JVM for module in process.modules) or signal.name not in FAULTS:
        return _CRASH
    if module := process.modules.at(pc):
        return _UNSURE if owner_of(module.name) is Owner.JVM else _CRASH
    return _CPU_PROBE if signal.name == "SIGSEGV" and signal.address == 0 and pc else _UNSURE


def _in_native_code(process: Process, jvm: Jvm, signal: Signal, pc: int) -> Judgement:
    module = process.modules.at(pc)
    if module is not None and module.start == jvm.library.start:
        symbol = module.symbol_at(pc)
        if symbol is None:
            return _UNSURE
        if "SafeFetch" in symbol[0]:
            return _SAFE_FETCH
        # JDK 8 protects a page for an instant as a memory barrier, and each change of a thread's state writes to it.
        if signal.name == "SIGSEGV" and signal.code == _PROTECTED:
            return _UNSURE
    # Unsafe turns a fault in a truncated mapped file into an InternalError, also from within memcpy.
    return _UNSURE if signal.name == "SIGBUS" else _CRASH


def _in_generated_code(jvm: Jvm, blob: Blob, tid: int, signal: Signal, registers: Registers) -> Judgement:
    pc, address = registers.pc, signal.address
    is_java = blob.is_nmethod or jvm.interpreter.contains(pc)
    if signal.name == "SIGFPE":
        return Judgement(Verdict.HARMLESS, SignalUse.DIVISION_CHECK) if is_java else _UNSURE
    if signal.name == "SIGILL" or address is None or signal.code == SI_KERNEL:
        return _UNSURE
    thread = jvm.threads.find(tid, registers.sp)
    if thread and thread.stack_low <= address < thread.stack_high:
        return Judgement(Verdict.HARMLESS, SignalUse.STACK_CHECK)
    if thread and signal.code != _NOT_MAPPED and _is_polling_page(jvm, thread.address, address):
        return Judgement(Verdict.HARMLESS, SignalUse.SAFEPOINT)
    if signal.name == "SIGBUS":
        return _UNSURE
    # A compressed null may point at a protected page below the heap, and the JVM protects other pages too.
    is_null, otherwise = address < _LARGEST_PAGE, _CRASH if signal.code == _NOT_MAPPED else _UNSURE
    if blob.is_nmethod:
        return _NULL_CHECK if (is_null or otherwise is _UNSURE) and _expects_null(jvm, blob, pc) else otherwise
    if is_java or blob.name.startswith(_DISPATCH_STUBS):
        return _NULL_CHECK if is_null else otherwise
    if blob.name.startswith(_CPU_PROBES):
        return _CPU_PROBE
    stub = jvm.stubs.name_at(blob, pc)
    if stub.exact and "safefetch" in stub.name.lower():
        return _SAFE_FETCH
    return otherwise if stub.exact and "copy" in stub.name else _UNSURE


def _is_polling_page(jvm: Jvm, thread: int, address: int) -> bool:
    structs, page = jvm.structs, address - address % PAGE_SIZE
    if structs.has(vm.POLLING_PAGE) and page == structs.static(vm.POLLING_PAGE):
        return True
    # VMStructs lacks the thread's pointer to it, which moves on to the next page once the poll is disarmed.
    words = jvm.memory.words(thread, structs.size_of(vm.THREAD) // jvm.memory.word_size)
    return page == address != 0 and (page in words or page + PAGE_SIZE in words)


def _expects_null(jvm: Jvm, blob: Blob, pc: int) -> bool:
    """Whether the compiler left a null check to this instruction. An access through Unsafe has no such entry."""
    structs, nmethod = jvm.structs, jvm.nmethod(blob)
    if pc < max(nmethod.entry_points):
        return True  # the inline cache's check of the receiver

    def field(member: Member) -> int:
        return structs.field(member)(blob.address)

    if structs.has(vm.NMETHOD_IMMUTABLE_DATA):
        base = field(vm.NMETHOD_IMMUTABLE_DATA)
        start, end = base + field(vm.NMETHOD_NULL_CHECKS), base + field(vm.NMETHOD_HANDLERS)
    else:
        start, end = blob.address + field(vm.NMETHOD_NULL_CHECKS), blob.end
    if end - start < 4:
        return False
    count = min(jvm.memory.u32(start), MAX_NULL_CHECKS, (end - start - 4) // 8)
    pairs = jvm.memory.layout("II").iter_unpack(jvm.memory.read(start + 4, 8 * count))
    return any(faulting == pc - blob.code_start for faulting, _ in pairs)
