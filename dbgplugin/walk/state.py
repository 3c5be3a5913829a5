"""What one thread's walk has found so far."""

from __future__ import annotations

from collections.abc import Iterable

from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Site, StackFrame
from dbgplugin.model.options import Mode, WalkOptions
from dbgplugin.model.registers import Registers
from dbgplugin.model.stack import Stack
from dbgplugin.model.stops import Stop, StopReason


class DepthError(TargetError):
    reason = StopReason.MAX_DEPTH


class WalkState:
    def __init__(self, stack: Stack, thread: JavaThread | None, options: WalkOptions) -> None:
        self.stack = stack
        self.frames = stack.frames
        self.thread = thread
        self.mode = options.mode
        self.max_depth = options.max_depth
        self.anchor: Registers | None = None  # the next Java frame that the JVM vouches for
        self.continuations_passed = 0

    @property
    def java_only(self) -> bool:
        """Whether only Java frames are wanted from here on, as after the first one in all modes but vmx."""
        return self.mode != Mode.MIXED and bool(self.frames) and self.frames[-1].is_java

    def add(self, sites: Iterable[Site], registers: Registers) -> None:
        self.extend([StackFrame(site, registers) for site in sites])

    def extend(self, frames: Iterable[StackFrame]) -> None:
        for frame in frames:
            if self.mode == Mode.MIXED or frame.site.method is not None or not self.java_only:
                self.frames.append(frame)
                if len(self.frames) > self.max_depth:
                    self.check_depth()

    def check_depth(self) -> None:
        if len(self.frames) > self.max_depth:
            del self.frames[self.max_depth :]
            raise DepthError(f"truncated after {self.max_depth} frames", "raise --max-depth to see the rest")

    def stopped(self, stop: Stop) -> None:
        """Records why the walk stopped. The first reason stands, except that a cut stack always says it was cut."""
        if self.stack.stop is None or stop.reason is StopReason.MAX_DEPTH:
            self.stack.stop = stop

    def gap(self, stop: Stop) -> None:
        """Records that frames are missing here; the walk goes on."""
        self.stopped(stop)
        if len(self.frames) not in self.stack.gaps[-1:]:
            self.stack.gaps.append(len(self.frames))
