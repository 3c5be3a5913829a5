"""One step from a frame of generated code: adds its frames to the stack, and gives the caller's registers."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.hotspot.code import nearest_record
from dbgplugin.hotspot.code.sites import compiled_sites, is_linker, method_site, stub_site
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads import continuations
from dbgplugin.model.errors import CorruptError, TargetError, UnwindError
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.walk import carrier, lookahead
from dbgplugin.walk.code_points import CodePoint, CodePoints, Role
from dbgplugin.walk.state import WalkState

_VOUCHED = (Via.JAVA_FRAME, Via.ANCHOR, Via.DEOPTIMIZATION)
_WITH_JAVA_FP = (*_VOUCHED, Via.CODE_ANALYSIS)
_DEOPT_BLOBS = ("DeoptimizationBlob", "UncommonTrapBlob")
_LONGEST_POLL = 8  # bytes


class JavaStep:
    """Steps from frames of generated code, for one stop."""

    def __init__(self, jvm: Jvm) -> None:
        self.jvm = jvm
        self.points = CodePoints(jvm)
        self._rules = jvm.frames
        self._call_stub = Site(Kind.STUB, jvm.call_stub_return, symbol="call_stub")

    def thread_anchor(self, thread: int) -> Registers | None:
        return self._rules.anchored(thread + self.jvm.structs.offset(vm.THREAD_ANCHOR))

    def step(self, point: CodePoint, registers: Registers, state: WalkState) -> Registers | None:
        """Adds the frames at a point, and gives the caller; None when the rest of the stack is not wanted."""
        role, rules = point.role, self._rules
        if registers.via not in _WITH_JAVA_FP or registers.fp is None:
            registers = rules.with_fp(registers)
        if point.blob.name in _DEOPT_BLOBS and (caller := self._deoptimization(point, registers, state)):
            return caller
        if role is Role.RETURN_BARRIER:
            return self._return_barrier(point, registers, state)
        if role is Role.CALL_STUB:
            return self._entry_frame(registers, state)
        if registers.interrupted:
            return self._unsettled(point, registers, state)
        vouched = registers.via in _VOUCHED
        if role is Role.INTERPRETED or (role is Role.IN_INTERPRETER and vouched):
            method, bcp, caller = rules.interpreted(registers)
            in_register = registers.others.get(rules.bcp_register)
            if in_register and (running := self.jvm.methods.at(method)).bci_of(bcp) is None:
                bcp = bcp if running.bci_of(in_register) is None else in_register  # not every call saves it
            state.add((self.points.interpreted_site(point, method, bcp),), registers)
            return caller
        if role is Role.CONTINUATION_ENTRY:
            return self._continuation_entry(point, registers, state)
        if role is Role.UPCALL and vouched:
            state.anchor = self._upcall_anchor(point, registers)
            if state.java_only:
                return state.anchor
        if role is Role.DEOPTIMIZED:
            sites = self.points.deoptimized_sites(point, registers.sp)
        elif role is Role.COMPILED or (role is Role.NATIVE_WRAPPER and vouched):
            sites = point.sites
        elif role is Role.STUB and vouched and point.blob.frame_size:
            sites = self._stub(point, registers)
        else:
            return self._unsettled(point, registers, state)
        state.add(sites, registers)
        return rules.fixed_frame_caller(registers, point.blob.frame_size_at(rules.memory, registers.sp))

    def _stub(self, point: CodePoint, registers: Registers) -> Sequence[Site]:
        return (stub_site(self.jvm, point.blob, registers.pc, registers.lookup_pc),)

    def _entry_frame(self, registers: Registers, state: WalkState) -> Registers | None:
        state.add((self._call_stub,), registers)
        wrapper, caller = self._rules.call_stub_caller(registers)
        if wrapper < caller.sp:
            raise CorruptError(f"the entry frame at {registers.sp:#x} has no call wrapper")
        state.anchor = self._rules.anchored(wrapper + self.jvm.structs.offset(vm.CALL_WRAPPER_ANCHOR))
        return state.anchor if state.java_only else caller

    def _upcall_anchor(self, point: CodePoint, registers: Registers) -> Registers | None:
        """Reads the anchor of the Java code that called out, with which an upcall stub's frame data starts."""
        structs, blob = self.jvm.structs, point.blob
        if structs.has(vm.UPCALL_FRAME_DATA):
            field = structs.offset(vm.UPCALL_FRAME_DATA)
        else:
            field = structs.field(vm.BLOB_HEADER_SIZE)(blob.address) - self._rules.word_size  # it comes last
        return self._rules.anchored(registers.sp + self.jvm.memory.i32(blob.address + field))

    # Any instruction

    def _unsettled(self, point: CodePoint, registers: Registers, state: WalkState) -> Registers:
        thread = state.thread.address if state.thread else None
        try:
            decoder = decoder_for(self.jvm.memory.arch.name)
            if decoder is None:
                raise UnwindError(
                    f"{point.blob.name} is stopped at {registers.pc:#x}, where its frame may not be whole"
                )
            answer = lookahead.Lookahead(self.points, decoder, registers, point.blob, thread).answer()
        except TargetError:
            state.add(self._sites_between_records(point, registers, None), registers)
            if entry := carrier.entry_frame_while_thawing(self.jvm, point.blob, state):
                return entry
            raise
        if isinstance(answer, lookahead.Interpreted):
            state.add((answer.site,), registers)
            return answer.caller
        sites = self._sites_between_records(point, registers, answer)
        state.add(sites, registers)
        carrier.check_yield(self.points, sites[0], answer, state)
        return self._at_poll(answer, thread) if thread and point.blob.name == "SafepointBlob" else answer

    def _at_poll(self, caller: Registers, thread: int) -> Registers:
        """Puts a caller back at its poll. The blob moves the return address by a length that emulation can't tell."""
        poll = self.jvm.structs.field(vm.THREAD_SAVED_PC)(thread)
        if not 0 < caller.pc - poll <= _LONGEST_POLL:
            return caller
        return Registers(poll, caller.sp, caller.fp, caller.via, caller.others)

    def _sites_between_records(
        self, point: CodePoint, registers: Registers, caller: Registers | None
    ) -> Sequence[Site]:
        jvm, blob, pc = self.jvm, point.blob, registers.pc
        if not blob.is_nmethod:
            return self._stub(point, registers)
        nmethod = jvm.nmethod(blob)
        is_wrapper = blob.name != "nmethod"
        if is_linker(jvm.methods.at(nmethod.method)) or (not is_wrapper and pc >= nmethod.stubs_start):
            return self._stub(point, registers)
        if is_wrapper:
            return (method_site(jvm, nmethod, pc),)
        if pc < nmethod.prologue_end:
            return (method_site(jvm, nmethod, pc, nmethod.entry_bci),)
        # No inlined method is running once the frame is being taken down.
        is_leaving = caller is not None and caller.sp - registers.sp < blob.frame_size
        record = None if is_leaving else nearest_record.nearest_record(jvm.memory, nmethod, pc)
        if record is None:
            return (method_site(jvm, nmethod, pc),)
        return compiled_sites(jvm, nmethod, pc, record, approximate=True)

    # A deoptimisation under way

    def _deoptimization(self, point: CodePoint, registers: Registers, state: WalkState) -> Registers | None:
        """Steps by the thread's copy of a compiled frame that is being replaced, while the stack holds neither."""
        structs = self.jvm.structs
        copy = state.thread and structs.field(vm.THREAD_DEOPTIMIZING)(state.thread.address)
        if not copy or any(frame.is_java for frame in state.frames):
            return None
        state.add(self._stub(point, registers), registers)
        original = self._rules.frame_object(copy + structs.offset(vm.DEOPTIMIZING_FRAME))
        blob = self.jvm.code.blob_at(original.pc)
        nmethod = self.jvm.nmethod(blob) if blob and blob.is_nmethod else None
        record = nmethod.record_at(original.pc) if nmethod else None
        if nmethod is None or record is None:
            raise CorruptError(f"the frame being deoptimised has the pc {original.pc:#x}, which is not a call")
        state.add(compiled_sites(self.jvm, nmethod, original.pc, record, deoptimized=True, has_frame=False), original)
        return self._rules.frame_object(copy + structs.offset(vm.DEOPTIMIZING_CALLER))

    # Virtual threads

    def _return_barrier(self, point: CodePoint, registers: Registers, state: WalkState) -> Registers:
        """Steps from the return barrier, which stands in for the frames that are still frozen."""
        if registers.interrupted:
            state.add(self._stub(point, registers), registers)
        entry_field = continuations.entry_field_of_barrier(self.jvm, point.blob, point.pc)
        return carrier.entry_frame(self.jvm, entry_field or 0, state)

    def _continuation_entry(self, point: CodePoint, registers: Registers, state: WalkState) -> Registers:
        carrier.add_frozen_frames(self.points, state)
        state.add(point.sites, registers)
        state.continuations_passed += 1
        state.stack.carrier_start = len(state.frames)
        return self._rules.fixed_frame_caller(registers, point.blob.frame_size)
