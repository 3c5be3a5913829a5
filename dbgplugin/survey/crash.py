"""Describes a process's crashes, and ties their frames to a report that may show less of their threads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from dbgplugin.arch.windows_exceptions import is_bad_access
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.kinds import Origin, RegionKind
from dbgplugin.model.report import Crash, Evidence
from dbgplugin.model.stack import Stack
from dbgplugin.process.process import Process
from dbgplugin.survey import mistakes
from dbgplugin.survey.environment import with_environment
from dbgplugin.survey.evidence import gather
from dbgplugin.survey.fault import Fault
from dbgplugin.survey.machine_state import with_unsafe_sites


def describe_crash(
    process: Process,
    jvm: Jvm | None,
    fault: Fault,
    is_first: bool,
    shown: Stack | None,
    stack_of: Callable[[JavaThread], Stack],
) -> Crash:
    """Gathers the facts of one fault.

    Its `frame` is an index into the fault's own stack. `shown` is the same thread as the report has it.
    """
    signal, evidence = fault.signal, gather(process, jvm, fault, is_first)
    if is_first and jvm and fault.frames and fault.sender is None and _may_be_misuse(fault, evidence):
        evidence = mistakes.with_mistakes(evidence, process, jvm, fault, stack_of)
    crash = Crash(
        fault.tid,
        signal=signal.name if signal else None,
        address=signal.address if signal else None,
        frame=fault.depth if fault.frames else None,
        code=signal.code if signal else None,
        evidence=with_environment(process, fault, evidence),
    )
    return with_unsafe_sites(crash, fault, jvm, shown) if jvm else crash


def _may_be_misuse(fault: Fault, evidence: Evidence) -> bool:
    """Whether a bad pointer may be behind it. The C and C++ runtimes abort when they meet a freed object."""
    if fault.signal and is_bad_access(fault.signal.name):
        return not (evidence.region and evidence.region.kind is RegionKind.STACK_GUARD)
    return fault.signal is not None and evidence.origin not in (Origin.JVM, Origin.JVM_MEMORY, Origin.JNI)


def shown_indexes(faults: Sequence[Fault], shown: Mapping[int | None, Stack]) -> dict[tuple[int, int], int]:
    """Finds each frame of the crashed threads in a walk of another mode or depth. The keys are a tid and an index."""
    indexes = {}
    for fault in faults:
        frames = shown[fault.tid].frames if fault.tid in shown else []
        places = {_identity(frame): at for at, frame in reversed(list(enumerate(frames)))}
        for index, frame in enumerate(fault.stack.frames if places else ()):
            if (at := places.get(_identity(frame))) is not None:
                indexes[fault.tid, index] = at
    return indexes


def _identity(frame: StackFrame) -> tuple[object, ...]:
    return frame.registers.pc, frame.registers.sp, frame.site.class_name, frame.site.method, frame.site.bci
