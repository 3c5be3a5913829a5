"""Finds the fault that a crash began with, and any others. The JVM's handler ends in an abort, which hides it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice, takewhile

from dbgplugin.arch import darwin_signals
from dbgplugin.arch.windows_exceptions import is_exception
from dbgplugin.hotspot import fatal_errors
from dbgplugin.hotspot.code import signals
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind, Site, StackFrame
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.stack import Stack
from dbgplugin.model.target import SI_QUEUE, SI_TKILL, SI_USER, OsThread, Signal
from dbgplugin.native.runtime import frames as runtime_frames
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process

# A target leaves out the SIGTRAP with which a debugger stops it.
_FATAL = frozenset({"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGSYS", "SIGTRAP"})
_REPORTING = "VMError::report_and_die"
_ABORTING_ON_A_MAC = ("abort", "__abort", "__stack_chk_fail")  # only lldb has the local name __abort
_NO_SIGNAL = "a macOS core records no signal, so a crash shows only in the JVM's handler, in abort or at a trap"
_KILLING = ("kill", "GI_kill")
NATIVE_FRAMES = 100  # a crash's handlers lie within so many


class Fault(NamedTuple):
    tid: int
    signal: Signal | None  # None for an error that the JVM is still reporting
    stack: Stack  # with every kind of frame
    depth: int = 0  # the index of the faulting frame
    was_killed: bool = False  # by the kernel, with this very signal
    sender: int | None = None  # as in Evidence
    ended_by: str | None = None

    @property
    def frames(self) -> Sequence[StackFrame]:
        """The frames from the faulting one outwards."""
        return self.stack.frames[self.depth :]


class FaultFinder:
    """Finds the faults of one walk. `whole_stack` walks a thread with every kind of frame."""

    def __init__(
        self, process: Process, jvm: Jvm | None, unwinder: NativeUnwinder, whole_stack: Callable[[OsThread], Stack]
    ) -> None:
        self._process = process
        self._jvm = jvm
        self._unwinder = unwinder
        self._whole_stack = whole_stack

    def faults(self, threads: Sequence[OsThread], whole: Sequence[Stack]) -> list[Fault]:
        """Finds the faults, the first one first. `whole` are the stacks that need no second walk."""
        last = next((thread for thread in threads if thread.was_killed or _is_fatal(thread.signal)), None)
        if last is None:
            return self._in_handlers(_telling(whole), is_dying=False) or self._on_a_mac(
                whole, len(whole) >= len(threads)
            )
        stacks = {stack.tid: stack for stack in whole}
        stacks[last.tid] = stacks.get(last.tid) or self._whole_stack(last)
        ending = self._ending(last, stacks[last.tid])
        # Any thread may take a signal that was sent to the process, and the JVM's watcher ends a report that hangs.
        is_own_kill = ending.depth == 0 and ending.sender is None and _is_sent_to_process(ending.signal)
        may_hide = ending.sender is not None or (ending.depth == 0 and _calls(ending.stack, "WatcherThread::run"))
        unwalked = [thread for thread in threads if thread.tid not in stacks]
        if unwalked and (is_own_kill or (may_hide and self._may_be_reporting())):
            stacks.update((thread.tid, self._whole_stack(thread)) for thread in unwalked)
        telling = _telling(stacks.values())
        handled = self._in_handlers(telling, is_dying=True)
        if may_hide and (hidden := [fault for fault in handled if fault.sender is None]):
            name = ending.signal.name if ending.signal and ending.sender is not None else None
            return [hidden[0]._replace(ended_by=name), *hidden[1:]]
        if is_own_kill or ending.sender is not None:
            ending = self._sender(telling, ending) or ending
        aborting = (Fault(s.tid, Signal("SIGABRT"), s) for s in telling if s.tid and _calls(s, "abort"))
        others = {fault.tid: fault for fault in (*aborting, *handled) if fault.tid != ending.tid}
        return [ending, *others.values()]

    def _on_a_mac(self, stacks: Sequence[Stack], are_all: bool) -> list[Fault]:
        """Finds the faults in a Mac's core.

        It records no signal, but a thread that aborts or is at a trap instruction has had one.
        """
        if self._process.arch.os != "darwin":
            return []
        is_core = self._process.target.pid is None
        for stack in stacks:
            if stack.tid is None or not stack.frames:
                continue
            if "pthread_kill" in (stack.frames[0].site.symbol or "") and _calls(stack, *_ABORTING_ON_A_MAC):
                return [self._handled(stack) or Fault(stack.tid, Signal("SIGABRT"), stack)]
            if is_core and self._is_at_trap(stack.frames[0].registers.pc):
                return [self._handled(stack) or Fault(stack.tid, Signal("SIGTRAP"), stack)]
        if are_all and is_core:
            self._process.warn(_NO_SIGNAL)
        return []

    def _is_at_trap(self, pc: int) -> bool:
        instruction = attempt(lambda: self._process.memory.read(pc, darwin_signals.INSTRUCTION_BYTES))
        return darwin_signals.is_trap(self._process.arch.name, instruction or b"")

    def _may_be_reporting(self) -> bool:
        jvm = self._jvm
        return (
            jvm is not None and attempt(lambda: fatal_errors.has_begun_report(self._process, jvm.library)) is not False
        )

    def _ending(self, thread: OsThread, stack: Stack) -> Fault:
        """The signal that ended the process, or the fault that this thread was handling then."""
        signal = thread.signal
        assert signal
        sender = self._outside_sender(signal, stack)
        handled = self._handled(stack) if sender is None else None
        if not handled and sender is None and signal.code == SI_TKILL and signal.name != "SIGABRT" and stack.frames:
            # A handler that raises its own signal again gets it as it returns.
            original = runtime_frames.finished_signal(self._process, stack.frames[0].registers)
            signal = original if original and original.name == signal.name else signal
        return handled or Fault(thread.tid, signal, stack, 0, thread.was_killed, sender)

    def _outside_sender(self, signal: Signal, stack: Stack) -> int | None:
        if signal.code not in (SI_USER, SI_QUEUE, SI_TKILL) or signal.sender == self._process.target.pid:
            return None
        # In a container, the process knows itself by another id than a debugger does.
        is_own = signal.name == "SIGILL" or signal.sender is None or _calls(stack, "raise", "gsignal", "abort")
        return None if signal.code == SI_TKILL and is_own else signal.sender or 0

    def _handled(self, stack: Stack) -> Fault | None:
        """Finds the fault that a thread is handling.

        Reporting a crash can fault again, so the outermost signal is the original.
        """
        fault = None
        for index, frame in enumerate(native_frames(stack)):
            if frame.site.kind == Kind.SIGNAL and stack.tid is not None:
                signal = attempt(lambda: self._unwinder.signal_at(frame.registers))  # noqa: B023 - called at once
                if signal and _is_fatal(signal):
                    below = replace(stack, frames=stack.frames[index + 1 : index + NATIVE_FRAMES])
                    fault = Fault(stack.tid, signal, stack, index + 1, sender=self._outside_sender(signal, below))
        return fault

    def _in_handlers(self, stacks: Sequence[Stack], is_dying: bool) -> list[Fault]:
        """Finds the crashes that signal handlers are at work on.

        The JVM also handles faults in normal running, so a handler on the stack is no crash by itself.
        """
        faults = []
        for stack in stacks:
            frames = native_frames(stack)
            reporting = [at for at, frame in enumerate(frames) if (frame.site.symbol or "").startswith(_REPORTING)]
            fault = self._handled(stack) if reporting or is_dying else None
            if reporting and stack.tid is not None:
                is_cause = fault is not None and fault.depth > reporting[-1]
                faults.append(fault if fault and is_cause else Fault(stack.tid, None, stack, reporting[-1]))
            elif fault and self._is_no_routine(fault):
                faults.append(fault)
        # The JVM lets the first thread report, and puts the others to sleep.
        return sorted(faults, key=lambda f: (not _calls(f.stack, _REPORTING), _calls(f.stack, "os::infinite_sleep")))

    def _is_no_routine(self, fault: Fault) -> bool:
        """Whether a fault is none that the JVM handles routinely.

        It serves a thread that has yet to reach the report, or a JVM without symbols.
        """
        handler = fault.stack.frames[max(fault.depth - 2, 0)].site.module
        if not (self._jvm and fault.signal and fault.frames and handler == self._jvm.library.name):
            return False
        return (
            signals.judge(self._process, self._jvm, fault.tid, fault.signal, fault.frames[0].registers)[0]
            is signals.Verdict.CRASH
        )

    def _sender(self, stacks: Sequence[Stack], ending: Fault) -> Fault | None:
        """Finds the thread that sent the fatal signal.

        A crash handler, or any other code, may end the process with kill.
        """
        senders = []
        for stack in stacks:
            is_sending = bool(stack.frames) and (stack.frames[0].site.symbol or "").lstrip("_") in _KILLING
            fault = self._handled(stack)
            if fault and fault.signal and fault.signal.address is not None:
                is_same = ending.signal is not None and fault.signal.name == ending.signal.name
                if is_sending or (is_same and not self._in_jvm_handler(fault)):
                    return fault
            elif is_sending and stack.tid is not None and ending.sender is None:
                senders.append(ending._replace(tid=stack.tid, stack=stack))
        return senders[0] if len(senders) == 1 else None

    def _in_jvm_handler(self, fault: Fault) -> bool:
        return self._jvm is not None and fault.stack.frames[0].site.module == self._jvm.library.name


def _is_fatal(signal: Signal | None) -> bool:
    return signal is not None and (signal.name in _FATAL or is_exception(signal.name))


def _is_sent_to_process(signal: Signal | None) -> bool:
    return signal is not None and signal.code in (SI_USER, SI_QUEUE)


def _telling(stacks: Iterable[Stack]) -> list[Stack]:
    """Picks the stacks that handle a signal, report an error, abort or kill. Of thousands, it is one or two."""
    quiet: set[Site] = set()

    def tells(stack: Stack) -> bool:
        for frame in stack.frames:
            site = frame.site
            if site.method is not None:
                break
            if site not in quiet:
                name = (site.symbol or "").partition(".")[0]
                if site.kind == Kind.SIGNAL or name.startswith(_REPORTING) or name.lstrip("_") in ("abort", *_KILLING):
                    return True
                quiet.add(site)
        return False

    return list(filter(tells, stacks))


def native_frames(stack: Stack) -> list[StackFrame]:
    return list(takewhile(lambda frame: frame.site.method is None, islice(stack.frames, NATIVE_FRAMES)))


def _calls(stack: Stack, *names: str) -> bool:
    return any((frame.site.symbol or "").partition(".")[0] in names for frame in native_frames(stack))
