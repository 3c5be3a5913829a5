"""One process under study: turns a target into reports."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from dbgplugin.hotspot.context import describe_jvm
from dbgplugin.hotspot.jvm import Jvm, LoadedJvm, find_jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.threads.virtual_threads import VirtualThread, unmounted
from dbgplugin.hotspot.values.annotate import annotate
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.registers import Registers
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.model.target import OsThread, Target
from dbgplugin.model.walk import Stack, Walk
from dbgplugin.native.analysis.disassembly import Disassembler, with_capstone
from dbgplugin.process.process import Process
from dbgplugin.survey.fault import Fault, FaultFinder
from dbgplugin.survey.inlining import add_inlines
from dbgplugin.survey.thread_filter import ThreadFilter
from dbgplugin.survey.waits import PUT_OFF, WaitFinder, Walked, Walkers
from dbgplugin.targets.core.core_file import Core
from dbgplugin.walk.native_step import NativeStep
from dbgplugin.walk.state import WalkState
from dbgplugin.walk.walker import Walker

if TYPE_CHECKING:
    from dbgplugin.walk.unmounted import UnmountedWalker

_WHOLE_STACK = WalkOptions()


class _Found(NamedTuple):
    thread: OsThread
    start: Registers | Stop
    java: JavaThread | None


class _Stopped(NamedTuple):
    jvm: Jvm | None
    no_jvm: str  # the warning that says why
    walker: Walker


class Session:
    """Lives as long as the process. Call `resumed` whenever that has run."""

    def __init__(self, target: Target, search: FileSearch | None = None, process: Process | None = None) -> None:
        self.target = target
        self.process = process or Process(target, search)
        self.disassemble: Disassembler | None = None
        self._native = NativeStep(self.process)
        self._loaded: LoadedJvm | None = None

    def resumed(self) -> None:
        self.process.resumed()

    @property
    def jvm(self) -> Jvm | None:
        """Good for this stop only."""
        return self._now.jvm

    @property
    def _now(self) -> _Stopped:
        return self.process.memory.now.keep(self, self._look)

    def _look(self) -> _Stopped:
        jvm = no_jvm = None
        try:
            jvm = Jvm(self._loaded) if self._loaded else find_jvm(self.process)
            self._loaded = jvm.loaded
        except TargetError as error:
            no_jvm = f"only native frames are shown: {error}"
            self.process.warn(no_jvm)
        return _Stopped(jvm, no_jvm or "", Walker(self.process.arch, self._native, jvm))

    def stack(self, tid: int, values: Mapping[int, int] | None = None) -> Stack:
        """One thread's whole stack, from these registers or else from its own."""
        return self._stack(self._find(OsThread(tid), values), _WHOLE_STACK)

    def anchored_stack(self, java: JavaThread) -> Stack:
        """From its last call out of Java. It needs no registers, so a debugger need not switch threads for it."""
        start = Stop(StopReason.NO_REGISTERS, "the thread's registers were not read")
        return self._stack(_Found(OsThread(java.tid or 0), start, java), _WHOLE_STACK)

    def walk(self, options: WalkOptions) -> Walk:
        jvm, threads = self.jvm, self.target.threads()
        walk = Walk(describe_jvm(jvm) if jvm else None, pid=self.target.pid)
        walked = self._chosen(threads, options, walk.warnings)
        platform = [stack for stack, _ in walked if stack.tid is not None]
        faults = self._faults(threads, platform if options.mode == "vmx" else [])
        walked.sort(key=lambda pair: not faults or pair[0].tid != faults[0].tid)
        walk.threads = [stack for stack, _ in walked]
        if faults:
            from dbgplugin.survey.crash import add_crashes
            from dbgplugin.survey.machine_state import with_registers

            add_crashes(walk, self.process, jvm, faults)
            if walk.crash and options.registers:
                walk.crash = with_registers(walk.crash, faults[0], self.process, jvm, self.stack, self.disassemble)
        self._add_waits(walk, walked, options, has_all=options.tid is None and not options.words and not options.states)
        add_inlines(self.process, walk, options)
        no_jvm = self._now.no_jvm  # it comes first, and may quote another warning
        walk.warnings += filter(None, [no_jvm, *(text for text in self.process.warnings if text not in no_jvm)])
        return walk

    def touch(self, threads: Sequence[OsThread], options: WalkOptions, with_unmounted: bool = False) -> None:
        """Reads what a walk would read for these threads, and no more. A live JVM is paused meanwhile."""
        found = [self._find(thread) for thread in threads if options.tid in (None, thread.tid)]
        self._add_waits(Walk(None), self._platform_stacks(found, options, ())[0], options, has_all=with_unmounted)

    def _add_waits(self, walk: Walk, walked: list[Walked], options: WalkOptions, has_all: bool) -> None:
        def locate(thread: OsThread) -> tuple[int | None, JavaThread | None]:
            _, start, java = self._find(thread)
            return start.sp if isinstance(start, Registers) else None, java

        def platform(thread: OsThread) -> Walked:
            found = self._find(thread)
            return self._stack(found, options), found.java

        def catch_up(stack: Stack) -> None:
            if stack.stop is PUT_OFF and stack.tid is not None:
                _, start, java = self._find(OsThread(stack.tid))
                stack.stop = None
                self._now.walker.walk(start, WalkState(stack, java, options))

        walkers = Walkers(locate, platform, self._virtual_walker(options), catch_up)
        finder = WaitFinder(self.process, self.jvm, walked, walkers, options)
        walk.examined = finder.find(has_all)
        walk.unlisted = [stack for stack, _ in finder.unlisted]
        if self.jvm and finder.monitors:
            cycles = annotate(self.jvm, finder.monitors, walked, finder.unlisted, options.locals)
            walk.deadlocks = [[member.name for member in cycle] for cycle in cycles]
            walk.deadlock_ids = [[member.java_id for member in cycle] for cycle in cycles]

    def _chosen(self, threads: Sequence[OsThread], options: WalkOptions, warnings: list[str]) -> list[Walked]:
        found = [self._find(thread) for thread in threads if options.tid in (None, thread.tid)]
        if options.tid is None:
            found += self._without_registers(found)
        virtual = self._unmounted(warnings) if options.virtual and options.words else []
        walked, choice = self._platform_stacks(found, options, virtual)
        if options.virtual and not options.words:  # only its walk shows that a carrier has left its virtual thread
            virtual = self._unmounted(warnings)
        unmatched = list(choice.unmatched)
        if unmatched and not options.virtual:
            virtual = self._unmounted(warnings)
            choice = ThreadFilter(unmatched, {thread.name for thread in virtual})
        walk_virtual = self._virtual_walker(options)
        for thread in virtual:
            if (not options.words or choice.takes(None, [thread.name])) and _is_in_state(thread, options):
                walked.append(walk_virtual(thread))
        missing = list(choice.unmatched) if options.words else [] if found or virtual else [str(options.tid)]
        if missing and len(missing) >= len(set(options.words)):
            raise InputError(f"no thread has the id or name {' or '.join(missing)}", "list the threads with --all")
        warnings += (f"no thread has the id or name {word}" for word in missing)
        if not walked:
            warnings.append(f"no {'such ' * bool(options.words)}thread is {' or '.join(options.states)}")
        return walked

    def _platform_stacks(
        self, found: list[_Found], options: WalkOptions, virtual: Sequence[VirtualThread]
    ) -> tuple[list[Walked], ThreadFilter]:
        stacks: dict[int, Stack] = {}
        names: dict[int, list[str]] = {}
        for one in found if options.words else ():
            tid, java = one.thread.tid, one.java
            if java and java.name:
                names[tid] = [java.name, java.mounted.name] if java.mounted else [java.name]
            else:  # the JVM's other threads have a name only once they are walked
                stacks[tid] = self._stack(one, options)
                names[tid] = [stacks[tid].name]
        labels = {*map(str, names), *chain(*names.values()), *(thread.name for thread in virtual if options.words)}
        choice = ThreadFilter(options.words, labels)
        taken = [one for one in found if not options.words or choice.takes(one.thread.tid, names[one.thread.tid])]
        taken = [one for one in taken if _is_in_state(one.java, options)]
        return [(stacks.get(one.thread.tid) or self._stack(one, options), one.java) for one in taken], choice

    def _without_registers(self, found: list[_Found]) -> list[_Found]:
        """A damaged core may have lost a thread's note, and still hold its Java frames."""
        listed = self.jvm.memory.or_lose("Java threads", self.jvm.threads.all) if self.jvm else None
        matched = {one.java.address for one in found if one.java}
        stop = Stop(StopReason.NO_REGISTERS, "the JVM lists this thread, but the system does not")
        return [
            _Found(OsThread(java.tid), stop, java) for java in listed or () if java.address not in matched and java.tid
        ]

    def _unmounted(self, warnings: list[str]) -> list[VirtualThread]:
        try:
            threads, problems = unmounted(self.jvm) if self.jvm else ([], [])
        except TargetError as error:
            threads, problems = [], [f"virtual threads cannot be listed: {error}"]
        warnings += problems
        return threads

    def _virtual_walker(self, options: WalkOptions) -> Callable[[VirtualThread], Walked]:
        @cache
        def walker() -> UnmountedWalker:
            from dbgplugin.walk.unmounted import UnmountedWalker

            assert self._now.walker.java
            return UnmountedWalker(self._now.walker.java.points, options)

        return lambda thread: (walker().stack(thread), thread)

    def _faults(self, threads: Sequence[OsThread], stacks: list[Stack]) -> list[Fault]:
        whole = [stack for stack in stacks if not (stack.stop and stack.stop.reason is StopReason.MAX_DEPTH)]
        finder = FaultFinder(
            self.process, self.jvm, self._native.unwinder, lambda thread: self._stack(self._find(thread), _WHOLE_STACK)
        )
        return finder.faults(threads, whole)

    def _find(self, thread: OsThread, values: Mapping[int, int] | None = None) -> _Found:
        start: Registers | Stop
        try:
            start = Registers.of_interrupted(self.process.arch, values or self.target.registers(thread.tid))
        except TargetError as error:
            start = Stop(StopReason.NO_REGISTERS, str(error))
        java, sp = None, start.sp if isinstance(start, Registers) else None
        try:
            java = self.jvm.threads.find(thread.tid, sp) if self.jvm else None
        except TargetError as error:
            self.process.warn(f"the JVM's list of threads cannot be read: {error}")
        return _Found(thread, start, java)

    def _stack(self, found: _Found, options: WalkOptions) -> Stack:
        thread, start, java = found
        stack = Stack(thread.tid, thread.name or "", cpu_seconds=thread.cpu_seconds)
        if options.explains and java and not thread.signal and _is_asleep(java):
            stack.stop = PUT_OFF
        else:
            self._now.walker.walk(start, WalkState(stack, java, options))
        if self.jvm and java:
            if java.mounted and stack.complete and stack.carrier_start is None:
                self.jvm.threads.outside_continuations.add(java.address)
            stack.name = java.name or stack.name
            stack.state, stack.details = java.state, java.details
            stack.mounted = java.mounted.name if java.mounted else None
        elif self.jvm:
            stack.name = self.jvm.threads.vm_thread_name(stack.frames) or stack.name
        stack.name = stack.name or f"thread {thread.tid}"
        return stack


def _is_asleep(java: JavaThread) -> bool:
    """As most threads of a large JVM are. `explain` needs the frames of one only if it is part of a chain of waits."""
    return java.state in ("WAITING", "TIMED_WAITING") and java.vm_state == "blocked" and not java.mounted


def _is_in_state(thread: JavaThread | VirtualThread | None, options: WalkOptions) -> bool:
    return not options.states or (thread is not None and thread.state in options.states)


def core_session(core: Core) -> Session:
    session = Session(core, core.search)
    session.disassemble = with_capstone
    for warning in core.warnings:
        session.process.warn_always(warning)
    return session
