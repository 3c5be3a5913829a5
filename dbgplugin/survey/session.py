"""Holds one process under study, and surveys it: its threads, its crashes and its waits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain

from dbgplugin.hotspot.context import describe_jvm
from dbgplugin.hotspot.jvm import Jvm, LoadedJvm, find_jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.bad_pointers import without_text
from dbgplugin.model.errors import TargetError
from dbgplugin.model.kinds import Source
from dbgplugin.model.options import FileSearch, Mode, WalkOptions
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Crash, Report
from dbgplugin.model.stack import Stack
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.model.target import OsThread, Target
from dbgplugin.native.analysis.disassembly import Disassembler, with_capstone
from dbgplugin.process.process import Process
from dbgplugin.survey import dumping_thread, machine_state, observations, windows_faults
from dbgplugin.survey.crash import describe_crash, shown_indexes
from dbgplugin.survey.fault import NATIVE_FRAMES, Fault, FaultFinder
from dbgplugin.survey.inlining import add_inlines
from dbgplugin.survey.report import Recorder, Survey
from dbgplugin.survey.selection import walk_chosen, walk_platform
from dbgplugin.survey.threads import Located, ThreadWalker
from dbgplugin.survey.waits import WaitFinder
from dbgplugin.targets.core.core_file import Core
from dbgplugin.walk.native_step import NativeStep
from dbgplugin.walk.walker import Walker

MAX_CRASHES = 100


class _Stopped(NamedTuple):
    jvm: Jvm | None
    no_jvm: TargetError | None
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
        """The JVM as it is at this stop."""
        return self._now.jvm

    @property
    def no_jvm(self) -> TargetError | None:
        """Why there is no JVM to read."""
        return self._now.no_jvm

    @property
    def _now(self) -> _Stopped:
        return self.process.memory.now.keep(self, self._look)

    def _look(self) -> _Stopped:
        jvm = no_jvm = None
        try:
            jvm = Jvm(self._loaded) if self._loaded else find_jvm(self.process)
            self._loaded = jvm.loaded
        except TargetError as error:
            no_jvm = error
        return _Stopped(jvm, no_jvm, Walker(self.process.arch, self._native, jvm))

    def _thread_walker(self, options: WalkOptions | None = None) -> ThreadWalker:
        return ThreadWalker(self.process, self.jvm, self._now.walker, options or WalkOptions(own_registers=True))

    def stack(self, tid: int, values: Mapping[int, int] | None = None) -> Stack:
        """Walks one thread's whole stack, from these registers or else from its own."""
        walker = self._thread_walker()
        return walker.platform(walker.locate(OsThread(tid), values))

    def top_of_stack(self, tid: int, values: Mapping[int, int]) -> Stack:
        """Walks a thread from these registers, as far as a crash's handlers may reach."""
        walker = self._thread_walker(WalkOptions(own_registers=True, max_depth=NATIVE_FRAMES))
        return walker.platform(walker.locate(OsThread(tid), values))

    def anchored_stack(self, java: JavaThread) -> Stack:
        """Walks a thread from its last call out of Java, for which a debugger need not switch threads."""
        start = Stop(StopReason.NO_REGISTERS, "the thread's registers were not read")
        return self._thread_walker().platform(Located(OsThread(java.tid or 0), start, java))

    def java_stacks(self, options: WalkOptions) -> list[tuple[Stack, JavaThread]]:
        """Walks every platform thread that can run Java code."""
        walked, _ = walk_chosen(self._thread_walker(options), self.target.threads(), [])
        return [(stack, java) for stack, java in walked if isinstance(java, JavaThread)]

    def survey(self, options: WalkOptions) -> Survey:
        """Gathers the facts of a report."""
        survey = self._survey(options)
        return self.observe(survey).added_to(survey) if options.takes_vitals and not survey.has_fault else survey

    def observe(self, survey: Survey) -> observations.Observations:
        """Reads the vital signs, and what is behind the descriptors of a survey's threads."""
        return observations.observe(self.target, self.jvm, survey, self.stack)

    def _survey(self, options: WalkOptions) -> Survey:
        if options.mode == Mode.MIXED and isinstance(self.target, Core):
            self._prepare_libc()
        jvm, threads, walker, warnings = self.jvm, self.target.threads(), self._thread_walker(options), list[str]()
        about = describe_jvm(jvm) if jvm else None
        walked, virtual = walk_chosen(walker, threads, warnings)
        faults = self._faults(threads, [stack for stack, _ in walked] if options.mode == Mode.MIXED else [])
        walked.sort(key=lambda pair: not faults or pair[0].tid != faults[0].tid)
        stacks = [stack for stack, _ in walked]
        shown = {stack.tid: stack for stack in stacks} if faults else {}
        crashes = self._crashes(faults, shown, options)
        waits = WaitFinder(walker, walked, virtual)
        examined = waits.find(has_all=options.takes_all, with_pools=options.sample is None)
        add_inlines(self.process, stacks, faults, options)
        recorder, unmounted = Recorder(), waits.virtual_stacks()
        stacks += unmounted if options.own_registers else ()
        report = Report(
            recorder.threads(chain(stacks, unmounted)),
            jvm=about,
            crash=next(iter(crashes), None),
            other_crashes=tuple(crashes[1:]),
            source=Source.CORE,
            pid=self.target.pid,
            examined=examined,
            pools=tuple(waits.pools),
            unlisted=recorder.threads(stack for stack, _ in waits.unlisted),
            warnings=(*warnings, *self._warnings()),
        )
        if all(shown.get(fault.tid) is fault.stack for fault in faults):
            return Survey(report, stacks, has_unmounted=waits.has_unmounted)
        whole = replace(report, threads=recorder.threads(fault.stack for fault in faults), unlisted=())
        return Survey(report, stacks, whole, shown_indexes(faults, shown), waits.has_unmounted)

    def _prepare_libc(self) -> None:
        """Has the C library's lines expanded while the JVM's tables are read. Every thread starts in it."""
        if libc := next((module for module in self.process.modules if module.name == "libc.so.6"), None):
            libc.prepare_lines()

    def touch(self, threads: Sequence[OsThread], options: WalkOptions, with_unmounted: bool = False) -> None:
        """Reads what a survey would read for these threads, and no more. A live JVM is paused meanwhile."""
        walker = self._thread_walker(options)
        found = [walker.locate(thread) for thread in threads if options.looks_at(thread.tid)]
        WaitFinder(walker, walk_platform(walker, found)[0]).find(has_all=with_unmounted, with_pools=with_unmounted)

    def _faults(self, threads: Sequence[OsThread], stacks: Sequence[Stack]) -> list[Fault]:
        def is_whole(stack: Stack) -> bool:
            return stack.tid is not None and not (stack.stop and stack.stop.reason is StopReason.MAX_DEPTH)

        walker, unwinder, finder_class = self._thread_walker(), self._native.unwinder, FaultFinder
        if self.process.arch.os == "windows":
            finder_class = windows_faults.WindowsFaultFinder
        finder = finder_class(self.process, self.jvm, unwinder, lambda t: walker.platform(walker.locate(t)))
        faults = finder.faults(threads, list(filter(is_whole, stacks)))
        if len(faults) > MAX_CRASHES:
            self.process.warn(
                f"{len(faults):,} threads crashed, and only the first {MAX_CRASHES} are listed as crashes"
            )
        return faults[:MAX_CRASHES]

    def _crashes(self, faults: Sequence[Fault], shown: Mapping[int | None, Stack], options: WalkOptions) -> list[Crash]:
        process, jvm = self.process, self.jvm
        crashes = [
            describe_crash(process, jvm, fault, fault is faults[0], shown.get(fault.tid), self.anchored_stack)
            for fault in faults
        ]
        if crashes and options.registers:
            crashes[0] = machine_state.with_registers(crashes[0], faults[0], process, jvm, self.stack, self.disassemble)
            crashes[0] = crashes[0] if options.locals else without_text(crashes[0], process.memory.is_filler)
        return crashes

    def _warnings(self) -> list[str]:
        """Lists what could not be read. What cost the whole JVM comes first, and is not said again."""
        error, warnings = self.no_jvm, self.process.warnings
        if error is None:
            return warnings
        first = f"only native frames are shown: {error}"
        return [first, *(text for text in warnings if text not in first)]


def core_session(core: Core) -> Session:
    session = Session(core, core.search)
    session.disassemble = with_capstone
    for warning in core.warnings:
        session.process.warn_always(warning)
    if core.arch.os == "windows" and not core.kept_facts:
        dumping_thread.choose_starts(core, session.process, session.top_of_stack)
        session.resumed()  # what went wrong in a trial is worth no warning
    return session
