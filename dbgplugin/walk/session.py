"""One process under study: turns a target into reports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from dbgplugin.binaries.process import Process
from dbgplugin.hotspot.context import describe_jvm
from dbgplugin.hotspot.jvm import Jvm, find_jvm
from dbgplugin.hotspot.threads import JavaThread
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Report, Stack
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.model.target import OsThread, Target
from dbgplugin.walk.crash import Fault, find_fault, is_fatal
from dbgplugin.walk.native_step import NativeStep
from dbgplugin.walk.trail import Trail
from dbgplugin.walk.walker import Walker

_WHOLE_STACK = WalkOptions()
_TOP_OF_STACK = WalkOptions(max_depth=1000)


class Session:
    """Lives as long as the process. Call `resumed` whenever that has run."""

    def __init__(self, target: Target, search: FileSearch | None = None, process: Process | None = None) -> None:
        self.target = target
        self.process = process or Process(target, search)
        self._native = NativeStep(self.process)
        self._jvm: Jvm | None = None
        self._no_jvm: str | None = None  # per stop
        self._walker: Walker | None = None  # per stop

    def resumed(self) -> None:
        self.process.resumed()
        self._walker = self._no_jvm = None
        if self._jvm:
            self._jvm.resumed()

    @property
    def jvm(self) -> Jvm | None:
        if self._jvm is None and self._no_jvm is None:
            try:
                self._jvm = find_jvm(self.process)
            except TargetError as error:
                self._no_jvm = f"only native frames are shown: {error}"
        return self._jvm

    def stack(self, tid: int, values: Mapping[int, int] | None = None) -> Stack:
        """One thread's whole stack, from these registers or else from its own."""
        return self._walk(OsThread(tid), _WHOLE_STACK, values)[0]

    def report(self, options: WalkOptions) -> Report:
        jvm, threads = self.jvm, self.target.threads()
        report = Report(self.process.arch.name, describe_jvm(jvm) if jvm else None)
        walked = [self._walk(thread, options) for thread in self._candidates(threads, options)]
        if options.thread is not None:
            walked = [pair for pair in walked if options.thread in (str(pair[0].tid), pair[0].name, pair[0].mounted)]
        fault = self._fault(threads, [stack for stack, _ in walked] if options.mode == "vmx" else [])
        walked.sort(key=lambda pair: fault is None or pair[0].tid != fault.tid)
        report.threads = [stack for stack, _ in walked]
        report.crash = fault.in_report(report.threads) if fault else None
        if not report.threads:
            wanted = options.thread if options.tid is None else options.tid
            raise InputError(f"no thread has the id or name {wanted}", "list the threads with --all")
        report.warnings += [*filter(None, [self._no_jvm]), *self.process.warnings]
        return report

    def _candidates(self, threads: Sequence[OsThread], options: WalkOptions) -> Iterator[OsThread]:
        """Spares the walk of threads that cannot be the one asked for."""
        for thread in threads:
            if options.tid is not None and thread.tid != options.tid:
                continue
            yield thread

    def _fault(self, threads: Sequence[OsThread], stacks: list[Stack]) -> Fault | None:
        unwinder = self._native.unwinder
        whole = {stack.tid: stack for stack in stacks if stack.complete}
        for thread in threads:
            if is_fatal(thread.signal):
                stack = whole.get(thread.tid) or self._walk(thread, _TOP_OF_STACK)[0]
                return find_fault(unwinder, stack, thread.signal)
        return next(filter(None, (find_fault(unwinder, stack, None) for stack in stacks)), None)

    def _walk(
        self, thread: OsThread, options: WalkOptions, values: Mapping[int, int] | None = None
    ) -> tuple[Stack, JavaThread | None]:
        jvm, stack = self.jvm, Stack(thread.tid, thread.name or "")
        try:
            registers = Registers.of_interrupted(self.process.arch, values or self.target.registers(thread.tid))
        except TargetError as error:
            registers, stack.stop = None, Stop(StopReason.NO_REGISTERS, str(error))
        java_thread = self._java_thread(thread.tid, registers)
        if self._walker is None:
            self._walker = Walker(self.process.arch, self._native, jvm)
        self._walker.walk(registers, Trail(stack, java_thread, options))
        if java_thread:
            stack.name = java_thread.name or stack.name
            stack.state, stack.details = java_thread.state, java_thread.details
            stack.mounted = java_thread.mounted.name if java_thread.mounted else None
        elif jvm:
            stack.name = jvm.threads.vm_thread_name(stack.frames) or stack.name
        stack.name = stack.name or f"thread {thread.tid}"
        return stack, java_thread

    def _java_thread(self, tid: int, registers: Registers | None) -> JavaThread | None:
        try:
            return self.jvm.threads.find(tid, registers.sp if registers else None) if self.jvm else None
        except TargetError as error:
            self.process.warn(f"the JVM's list of threads cannot be read: {error}")
            return None
