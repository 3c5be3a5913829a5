"""Finds the caller of generated code that is stopped at any instruction.

The code is emulated from the pc until it reaches a point where the JVM itself could walk: a return, a jump to
a method's entry or to an exception handler, a call that has a debug record or sets the anchor, or the dispatch of
the next bytecode. Each such point proposes an answer, and the first whose return address is a real one wins.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Union

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.code.sites import interpreted_site
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.errors import TargetError, UnwindError, attempt
from dbgplugin.model.frames import Site
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.analysis.instruction import TEMP, Decoder, Flow, Instruction
from dbgplugin.native.analysis.paths import Explorer, Path, PathMemory, Source, follows_call
from dbgplugin.walk.code_points import JAVA_RETURNS, CodePoints, Role

_NEAR_CALL_BYTES = 512
_MAY_BE_HANDLER = (Role.IN_COMPILED, Role.IN_INTERPRETER)


class Interpreted(NamedTuple):
    """The answer that the code runs on behalf of this interpreted frame."""

    site: Site
    caller: Registers


Answer = Union[Registers, Interpreted]


class Lookahead:
    """One search, from one frame's registers."""

    def __init__(
        self, points: CodePoints, decoder: Decoder, registers: Registers, blob: Blob, thread: int | None
    ) -> None:
        self._points = points
        self._jvm = jvm = points.jvm
        self._rules = jvm.frames
        self._decoder = decoder
        self._registers = registers
        self._blob = blob
        self._codelet = jvm.interpreter.codelet_at(registers.pc) if jvm.interpreter.contains(registers.pc) else None
        self._anchor = thread and thread + jvm.structs.offset(vm.THREAD_ANCHOR)
        start = Path.of(jvm.memory, decoder, registers)
        self._thread = thread
        if thread and self._rules.thread_register is not None:
            start.values.setdefault(self._rules.thread_register, thread)
        if not registers.interrupted:
            self._after_call(start)
        self._explorer = Explorer(decoder, start)
        self._last_resort: list[Registers] = []

    def answer(self) -> Answer:
        # A method's entry also has ways out that never build its frame, such as for a stack overflow.
        wants_frame = self._codelet is not None and self._codelet.is_method_entry
        for answer in self._proposals():
            if isinstance(answer, Interpreted) or not wants_frame:
                return answer
            self._last_resort.append(answer)
        if self._last_resort:
            return self._last_resort[0]
        raise UnwindError(f"no path from {self._registers.pc:#x} in {self._blob.name} leads to a believable caller")

    def _proposals(self) -> Iterator[Answer]:
        fp = self._jvm.memory.arch.fp
        for path, instruction in self._explorer:
            is_pop = self._codelet and fp in path.before and self._rules.is_pop(path.before[fp], path.fp)
            # An error here stands: to look further would be to pass over this frame.
            if (
                is_pop
                and self._jvm.interpreter.contains(path.pc)
                and (frame := self._interpreted(path, path.before[fp]))
            ):
                yield frame
            try:
                if instruction.flow is Flow.CALL:
                    answer = self._at_call(path, instruction)
                elif instruction.flow in (Flow.JUMP, Flow.RETURN):
                    answer = self._at_jump(path, instruction)
                else:
                    answer = self._at_poll(path)
            except TargetError:
                continue  # a path that is never taken may lead anywhere
            if answer:
                yield answer

    # The points at which a path ends

    def _at_call(self, path: Path, call: Instruction) -> Answer | None:
        blob, callee, back = self._jvm.code.blob_at(path.pc), path.destination(call), path.pc + call.size
        if blob is None:
            return None
        in_interpreter = self._jvm.interpreter.contains(path.pc)
        nmethod = self._jvm.nmethod(blob) if blob.is_nmethod else None
        # These calls are a way to learn the pc or to jump, and may never return.
        is_local = in_interpreter and call.target is not None and 0 <= call.target - back < _NEAR_CALL_BYTES
        is_handler = blob.name == "nmethod" and nmethod is not None and path.pc >= nmethod.stubs_start
        if callee is not None and (is_local or is_handler or callee == back):
            self._explorer.step_into(path, call, callee)
            return None
        self._after_call(self._explorer.step_over(path, call))
        if nmethod and blob.name == "nmethod":
            return self._whole_frame(path, path.sp, blob) if nmethod.record_at(back) else None
        anchor_sp = self._anchor_sp(path)
        if in_interpreter:
            return self._interpreted(path, path.fp) if anchor_sp else None
        if anchor_sp and path.sp is not None and 0 <= anchor_sp - path.sp < blob.frame_size:
            return self._whole_frame(path, anchor_sp, blob)
        return None

    def _after_call(self, path: Path) -> None:
        if self._thread and self._rules.returns_thread(path.pc):
            path.values[self._decoder.RESULT_REGISTER] = self._thread

    def _at_jump(self, path: Path, jump: Instruction) -> Answer | None:
        interpreter, target = self._jvm.interpreter, path.destination(jump)
        source = path.sources.get(TEMP) if jump.target is None and jump.flow is Flow.JUMP else None
        if interpreter.contains(path.pc) and jump.target is None and jump.flow is Flow.JUMP:
            codelet = interpreter.codelet_at(path.pc)
            # The table may have been read before the stop, and the next bytecode may be the same as this one.
            repeats = target is not None and codelet.start <= target < codelet.end and not codelet.is_method_entry
            if source is Source.TABLE or codelet.is_invoke or repeats:
                return self._interpreted(path, path.fp)
        elif jump.target is None and jump.flow is Flow.JUMP and self._is_own(path.pc) and self._is_graals():
            # A switch. A leaf may not have saved fp, so go on to a return, if need be by way of the default case.
            if target is not None and self._is_own(target):
                self._explorer.follow(path, target)
            return None
        elif source is Source.TABLE and self._blob.name == "nmethod" and self._is_own(path.pc):
            return self._whole_frame(path, path.sp, self._blob)  # a switch
        if target is None:
            if jump.flow is Flow.RETURN:
                return None
            return self._thrown(path) if source is Source.CALL_RESULT else self._tail_call(path, None)
        if jump.target is not None and self._is_own(path.pc) and self._is_own(target):
            self._explorer.follow(path, target)
            return None
        return self._arrive(path, target, jump.flow is Flow.RETURN)

    def _arrive(self, path: Path, target: int, is_return: bool) -> Answer | None:
        """Finds the answer for a path on which control leaves for a known address."""
        point = self._points.at(target)
        returned = path.resumed_at(target, path.sp, Via.CODE_ANALYSIS)
        if point is None:
            return self._checked(returned) if is_return else self._tail_call(path, target)
        if not is_return and self._is_method_entry(target, point.blob):
            return self._migrating(point.blob, self._tail_call(path, target))
        if point.role in JAVA_RETURNS:
            return self._checked(returned)
        if self._codelet and point.role is Role.IN_INTERPRETER:
            self._explorer.follow(path, target)
        elif is_return and not (self._codelet and point.role in _MAY_BE_HANDLER):
            # A runtime stub may return to an exception handler in place of its caller.
            return returned if point.role in _MAY_BE_HANDLER else self._checked(returned)
        elif point.role in _MAY_BE_HANDLER:
            return self._thrown(path) or returned
        else:
            self._explorer.follow(path, target)
        return None

    def _at_poll(self, path: Path) -> Answer | None:
        """Finds the answer at a safepoint poll, which has a debug record even in a loop that never calls or ends."""
        if self._blob.name == "nmethod" and not self._last_resort and self._is_own(path.pc):
            has_record = self._jvm.nmethod(self._blob).record_at(path.pc)
            if has_record and (caller := self._whole_frame(path, path.sp, self._blob)):
                self._last_resort.append(caller)
        return None

    # What each proposes

    def _whole_frame(self, path: Path, sp: int | None, blob: Blob) -> Registers | None:
        if sp is None or not blob.frame_size:
            return None
        frame = Registers(path.pc, sp, path.fp, Via.CODE_ANALYSIS)
        rules = self._rules.reading(PathMemory(path))
        caller = rules.fixed_frame_caller(frame, blob.frame_size_at(rules.memory, sp))
        return self._checked(Registers(caller.pc, caller.sp, caller.fp, Via.CODE_ANALYSIS))

    def _tail_call(self, path: Path, entry: int | None) -> Answer | None:
        caller = path.tail_called(Via.CODE_ANALYSIS)
        if caller and entry is not None and self._jvm.interpreter.contains(entry):
            caller = path.resumed_at(caller.pc, path.values.get(self._rules.sender_sp_register), caller.via)
        point = self._points.at(caller.pc) if caller else None
        if self._codelet and point and point.role is Role.IN_INTERPRETER:
            return self._interpreted(path, path.fp)
        if caller and entry is None and not self._jvm.interpreter.contains(caller.pc) and self._is_linked(path, caller):
            return None
        return self._checked(caller)

    def _migrating(self, entered: Blob, answer: Answer | None) -> Answer | None:
        """Keeps a method whose loop moves to compiled code: it has no frame for a few instructions, but still runs."""
        nmethod = self._jvm.nmethod(entered) if self._codelet and entered.name == "nmethod" else None
        if nmethod is None or not nmethod.is_osr or not isinstance(answer, Registers):
            return answer
        site = interpreted_site(self._jvm, self._registers.pc, nmethod.method, nmethod.entry_bci, has_frame=False)
        return Interpreted(site, answer)

    def _is_linked(self, path: Path, caller: Registers) -> bool:
        """Whether the path has built a frame that holds this caller's return address.

        A link register keeps its value in a frame that was built, and a jump from there is no tail call.
        """
        arch = self._jvm.memory.arch
        saved = path.fp and path.load(path.fp + self._rules.return_slot * arch.word_size)
        return arch.link is not None and (saved or 0) & arch.code_pointer_mask == caller.pc

    def _thrown(self, path: Path) -> Answer | None:
        """Finds the answer for a path that stands at an exception handler, in the frame whose call threw."""
        pc = path.values.get(self._rules.exception_pc_register)
        caller = path.resumed_at(pc, path.sp, Via.CODE_ANALYSIS)
        point = self._points.at(caller.pc) if caller else None
        if caller is None or point is None:
            return None
        if point.role is Role.DEOPTIMIZED and not attempt(lambda: self._points.deoptimized_sites(point, caller.sp)):
            return None  # C1's stubs leave in that register whatever the JVM's own code last put there
        if point.role is not Role.IN_INTERPRETER:
            return caller if point.role in JAVA_RETURNS else None
        if self._codelet:
            return self._interpreted(path, path.fp)
        return path.resumed_at(pc, path.sp, Via.JAVA_FRAME)

    def _interpreted(self, path: Path, fp: int | None) -> Interpreted | None:
        if fp is None:
            return None
        registers, rules = self._registers, self._rules
        method_slot, last_slot = (fp + slot * rules.word_size for slot in (rules.slots.method, rules.slots.monitor_top))
        # With a red zone, a frame may be filled in before it is pushed.
        is_pushed_here = fp == registers.sp != registers.fp and self._codelet and self._codelet.is_method_entry
        is_new = method_slot in path.stores or is_pushed_here
        if method_slot < registers.sp and not is_new:
            return None  # whatever lies there was left by an earlier call
        frame = Registers(path.pc, registers.sp, fp, Via.CODE_ANALYSIS)
        method, bcp, caller = rules.reading(PathMemory(path)).interpreted(frame)
        live_bcp = registers.others.get(rules.bcp_register)
        if rules.bcp_register not in path.replaced and self._jvm.methods.at(method).bci_of(live_bcp) is not None:
            bcp = live_bcp or bcp
        has_frame = fp == registers.fp and not is_new and last_slot not in path.stores
        site = interpreted_site(self._jvm, registers.pc, method, bcp, has_frame)
        # A frame that is already there is shown even if its return address is lost; the next step says so.
        return Interpreted(site, caller) if has_frame or self._checked(caller) else None

    # Checks

    def _checked(self, caller: Registers | None) -> Registers | None:
        if caller is None:
            return None
        point = self._points.at(caller.pc)
        if point and point.role in (Role.INTERPRETED, Role.CALL_STUB) and caller.sp < self._registers.sp:
            # An adapter is still making room for arguments; these callers are found by fp alone.
            return Registers(caller.pc, self._registers.sp, caller.fp, caller.via, caller.others)
        if point and point.role in JAVA_RETURNS:
            return caller
        return caller if follows_call(self._decoder, self._jvm.memory, caller.code_pointer) else None

    def _is_graals(self) -> bool:
        return self._blob.is_nmethod and self._jvm.nmethod(self._blob).compiler is not None

    def _is_own(self, pc: int) -> bool:
        return self._blob.code_start <= pc < self._blob.end

    def _is_method_entry(self, pc: int, blob: Blob) -> bool:
        if self._jvm.interpreter.contains(pc):
            return self._jvm.interpreter.codelet_at(pc).is_method_entry
        return blob.is_nmethod and pc in self._jvm.nmethod(blob).entry_points

    def _anchor_sp(self, path: Path) -> int | None:
        if not self._anchor:
            return None
        return path.load(self._anchor + self._jvm.structs.offset(vm.ANCHOR_SP))
