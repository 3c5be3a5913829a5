"""What the debuggers do and say about the signals that the JVM uses in normal running."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto

from dbgplugin.hotspot.code.signals import Judgement, Verdict, judge
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import Signal
from dbgplugin.survey.report import Survey
from dbgplugin.survey.session import Session


def is_crash(session: Session, tid: int, signal: Signal, values: Mapping[int, int]) -> bool:
    """Tells whether a signal is surely a crash. A doubtful one goes to the JVM, whose abort stops the debugger."""
    return _judge(session, tid, signal, values).verdict is Verdict.CRASH


class Trap(Enum):
    """Whose a SIGTRAP is."""

    DEBUGGER = auto()
    JVM = auto()  # as with a fault, the JVM aborts if it was a crash
    PROGRAM = auto()


def shares_sigtrap(arch: Arch) -> bool:
    return arch.traps is not None and arch.traps.is_taken is not None


def whose_trap(session: Session, values: Mapping[int, int]) -> Trap:
    """Tells whose a SIGTRAP is. A step may end on a trap that has yet to run, which counts if it will be taken."""
    memory = session.process.memory
    traps, pc = memory.arch.traps, values[memory.arch.pc]
    if not (traps and traps.is_taken and traps.is_taken(attempt(lambda: memory.u32(pc)) or 0, values)):
        return Trap.DEBUGGER
    return Trap.JVM if session.jvm and session.jvm.code.contains(pc) else Trap.PROGRAM


def note_harmless_signals(session: Session, survey: Survey, command: str) -> Survey:
    """Takes the crash out of a live process's report if there is none, and says what stopped it."""
    remedy = f"'{command} signals' passes the JVM's own signals and still stops at a crash"
    target, crash, verdicts, warnings = session.process.target, survey.report.crash, [], []
    for thread in target.threads():
        if thread.signal is None:
            continue
        try:
            verdict, purpose = _judge(session, thread.tid, thread.signal, target.registers(thread.tid))
        except TargetError:
            continue
        stopped = f"the {thread.signal.name} that stopped thread {thread.tid}"
        verdicts.append((thread.tid, verdict))
        if verdict is Verdict.HARMLESS:
            warnings.append(f"{stopped} is harmless: the JVM uses it {purpose}; {remedy}")
        elif verdict is Verdict.UNSURE:
            warnings.append(f"{stopped} may be one that the JVM handles itself; {remedy}")
    for stack in survey.stacks if shares_sigtrap(target.arch) else ():
        top = stack.frames[0].registers if stack.frames else None
        if top and top.via == Via.REGISTERS and _is_check(session, top):
            warnings.append(f"thread {stack.tid} is at a trap, whose SIGTRAP is harmless; {remedy}")
    if crash and (crash.tid, Verdict.HARMLESS) in verdicts:
        survey = survey.having(crash=None, other_crashes=())._replace(unabridged=None)
    return survey.warned(warnings)


def _is_check(session: Session, registers: Registers) -> bool:
    return judge(session.process, session.jvm, 0, Signal("SIGTRAP"), registers).verdict is Verdict.HARMLESS


def _judge(session: Session, tid: int, signal: Signal, values: Mapping[int, int]) -> Judgement:
    return judge(session.process, session.jvm, tid, signal, Registers.of_interrupted(session.process.arch, values))
