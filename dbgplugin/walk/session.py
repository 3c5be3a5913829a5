"""One process under study: turns a target into reports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Union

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
from dbgplugin.process.process import Process
from dbgplugin.targets.core.elf_core import ElfCore
from dbgplugin.walk.fault import Fault, FaultFinder
from dbgplugin.walk.native_step import NativeStep
from dbgplugin.walk.trail import Trail
from dbgplugin.walk.walker import Walker

_WHOLE_STACK = WalkOptions()

_Walked = tuple[Stack, Union[JavaThread, VirtualThread, None]]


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

    def walk(self, options: WalkOptions) -> Walk:
        jvm, threads = self.jvm, self.target.threads()
        walk = Walk(describe_jvm(jvm) if jvm else None)
        walked: list[_Walked] = [*self._platform_stacks(threads, options)]
        faults = self._faults(threads, [stack for stack, _ in walked] if options.mode == "vmx" else [])
        walked.sort(key=lambda pair: not faults or pair[0].tid != faults[0].tid)
        if jvm and (options.virtual or (options.thread is not None and not walked)):
            walked += self._virtual_stacks(jvm, options, walk.warnings)
        if not walked:
            wanted = options.thread if options.tid is None else options.tid
            raise InputError(f"no thread has the id or name {wanted}", "list the threads with --all")
        walk.threads = [stack for stack, _ in walked]
        if faults:
            from dbgplugin.walk.crash import add_crashes

            add_crashes(walk, self.process, jvm, faults)
        if jvm:
            cycles = annotate(jvm, walked, options.locals)
            walk.deadlocks = [[member.name for member in cycle] for cycle in cycles]
            walk.deadlock_ids = [[member.java_id for member in cycle] for cycle in cycles]
        no_jvm = self._now.no_jvm  # it comes first, and may quote another warning
        walk.warnings += filter(None, [no_jvm, *(text for text in self.process.warnings if text not in no_jvm)])
        return walk

    def touch(self, threads: Sequence[OsThread], options: WalkOptions) -> None:
        """Reads what a walk would read for these threads, and no more. A live JVM is paused meanwhile."""
        walked = [*self._platform_stacks(threads, options, are_all=False)]
        if self.jvm:
            annotate(self.jvm, walked, options.locals)

    def _platform_stacks(
        self, threads: Sequence[OsThread], options: WalkOptions, are_all: bool = True
    ) -> Iterator[_Walked]:
        matched = set()
        for thread in threads:
            if options.tid not in (None, thread.tid):
                continue
            found = self._find(thread)
            java = found.java
            matched.add(java.address if java else 0)
            by_name = options.thread not in (None, str(thread.tid))
            # The JVM's other threads have a name only once they are walked.
            if by_name and java and java.name and options.thread not in (java.name, java.mounted and java.mounted.name):
                continue
            stack = self._stack(found, options)
            if not by_name or options.thread in (stack.name, stack.mounted):
                yield stack, java
        if self.jvm and are_all and options.tid is None and options.thread is None:
            yield from self._stacks_without_registers(self.jvm, matched, options)

    def _stacks_without_registers(self, jvm: Jvm, matched: set[int], options: WalkOptions) -> Iterator[_Walked]:
        """A damaged core may have lost a thread's note, and still hold its Java frames."""
        for java in jvm.memory.or_lose("Java threads", jvm.threads.all) or ():
            if java.address not in matched and java.tid:
                stop = Stop(StopReason.NO_REGISTERS, "the JVM lists this thread, but the system does not")
                yield self._stack(_Found(OsThread(java.tid), stop, java), options), java

    def _virtual_stacks(self, jvm: Jvm, options: WalkOptions, warnings: list[str]) -> list[_Walked]:
        from dbgplugin.walk.unmounted import UnmountedWalker

        try:
            threads, problems = unmounted(jvm)
        except TargetError as error:
            threads, problems = [], [f"virtual threads cannot be listed: {error}"]
        warnings += problems
        java = self._now.walker.java
        assert java
        walker = UnmountedWalker(java.places, options)
        return [(walker.stack(thread), thread) for thread in threads if options.thread in (None, thread.name)]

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
        stack = Stack(thread.tid, thread.name or "")
        self._now.walker.walk(start, Trail(stack, java, options))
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


def core_session(core: ElfCore) -> Session:
    session = Session(core, core.search)
    for warning in core.warnings:
        session.process.warn_always(warning)
    return session
