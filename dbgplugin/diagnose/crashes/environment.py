"""Rules for what ran the failing code: a signal handler, an emulator, or a system that protects code."""

from __future__ import annotations

from dbgplugin.diagnose.crashes.case import BAD_POINTERS, Case
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Access, CauseKind, Emulator, ReasonKind, RegionKind
from dbgplugin.model.names import base_name
from dbgplugin.model.owners import PROFILER_ENTRY, is_java, is_jvm, is_library, is_machinery
from dbgplugin.model.report import Reason

_EMULATORS = {Emulator.QEMU: "qemu", Emulator.ROSETTA: "Rosetta"}
_NOT_THE_CPU = (CauseKind.KILLED, CauseKind.OUT_OF_MEMORY, CauseKind.NO_THREAD, CauseKind.STACK_OVERFLOW)
_FAULTS = (*BAD_POINTERS, CauseKind.BAD_ACCESS)


def in_signal_handler(case: Case, kind: CauseKind) -> Reason | None:
    if case.interrupted is None or kind in _NOT_THE_CPU:
        return None
    handler = next(filter(is_library, reversed(case.calls)), None)
    if handler is None and any(map(is_jvm, case.calls)) and not _is_sampling(case):
        return None  # the JVM's own handler, which does not explain its fault
    whose = f"a signal handler of {handler.module}" if handler else "a signal handler"
    victim = next(filter(is_java, case.frames[case.interrupted :]), None)
    text = f"The fault is in {whose}" + (f", under {PROFILER_ENTRY}" if _is_sampling(case) else "")
    text += f"; it only interrupted {victim.name}" if victim else ""
    name = handler.module if handler else None
    step = f"Update or remove {name or 'the profiler or library that installed the handler'}"
    is_seen = case.interrupted < len(case.frames) and case.frames[case.interrupted].kind == Kind.SIGNAL
    return Reason(ReasonKind.IN_SIGNAL_HANDLER, text, is_seen, step, name)


def _is_sampling(case: Case) -> bool:
    return any(frame.symbol == PROFILER_ENTRY for frame in case.calls)


def write_protected_code(case: Case, kind: CauseKind) -> Reason | None:
    evidence, region, jvm = case.evidence, case.evidence.region, case.report.jvm
    is_in_libffi = any((frame.symbol or "").startswith("ffi_prep_closure") for frame in case.calls[:1])
    if kind in _FAULTS and is_in_libffi and not case.is_windows:
        text = "libffi got no memory that it could both write and run, as with SELinux or a noexec /tmp"
        return _protected(text, "Point -Djna.tmpdir and LIBFFI_TMPDIR at a folder that allows running code")
    if kind not in _FAULTS or region is None:
        return None
    if region.kind is RegionKind.CODE_CACHE:
        if evidence.os == "darwin" and jvm and jvm.arch == "aarch64" and case.signal == "SIGBUS":
            tried = "run generated code while it could only write it" if kind is CauseKind.BAD_CALL else None
            text = f"The thread tried to {tried or 'write generated code while it could only run it'} (W^X)"
            step = "Try the newest update of this JDK, and look for other code that calls pthread_jit_write_protect_np"
            if _is_sampling(case):
                step = f"Update the JDK and the profiler: {PROFILER_ENTRY} wrote to protected code"
            return _protected(text, step)
        is_code = region.permissions == "rw-" if region.permissions else any(frame.symbol for frame in case.calls[:1])
        if kind is CauseKind.BAD_CALL and evidence.os == "linux" and is_code:
            step = "Look for a security policy, such as SELinux or MemoryDenyWriteExecute, that forbids it"
            return _protected("The system did not let the JVM run the code that it had written", step)
    if region.name and evidence.access is Access.WRITE and region.permissions == "r-x":
        text = f"The address is in the code of {base_name(region.name)}, which may be run but not written"
        call = "VirtualProtect" if case.is_windows else "mprotect"
        return _protected(text, f"To patch code, call {call} first; otherwise find where the pointer came from")
    return None


def _protected(text: str, step: str) -> Reason:
    return Reason(ReasonKind.WRITE_PROTECTED_CODE, text, False, step)


def emulation(case: Case, kind: CauseKind) -> Reason | None:
    """Suspects an emulator of what they get wrong: new instructions, and the JVM's own use of signals and code."""
    if case.evidence.emulator is None:
        return None
    top = next((frame for frame in case.calls if not is_machinery(frame)), None)
    is_jvms = kind in (*_FAULTS, CauseKind.JVM_ERROR) and not (top and is_library(top))
    if not (case.signal == "SIGILL" or (is_jvms and not (top and top.kind == Kind.JNI))):
        return None
    text = f"{emulated(case)}, which may not do all that the CPU does"
    return Reason(ReasonKind.EMULATION, text, False, "Use a JDK, or an image, that is built for this machine's CPU")


def emulated(case: Case) -> str:
    """Says which emulator the JVM ran under."""
    jvm, emulator = case.report.jvm, case.evidence.emulator or Emulator.UNKNOWN
    return f"This {f'{jvm.arch} JVM' if jvm else 'process'} ran under {_EMULATORS.get(emulator, 'an emulator')}"
