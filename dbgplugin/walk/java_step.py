"""One step from a frame of generated code: adds its frames to the trail, and gives the caller's registers."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.hotspot.code.nearest_record import nearest_record
from dbgplugin.hotspot.code.sites import compiled_sites, is_linker, method_site, stub_site
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads import continuations
from dbgplugin.model.errors import CorruptError, TargetError, UnwindError
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.registers import Registers, Via
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.walk import carrier
from dbgplugin.walk.places import Place, Places, Role
from dbgplugin.walk.trail import Trail

_VOUCHED = (Via.JAVA_FRAME, Via.ANCHOR, Via.DEOPTIMIZATION)
_WITH_JAVA_FP = (*_VOUCHED, Via.CODE_ANALYSIS)
_DEOPT_BLOBS = ("DeoptimizationBlob", "UncommonTrapBlob")
_LONGEST_POLL = 8  # bytes


class JavaStep:
    """Lives for one stop."""

    def __init__(self, jvm: Jvm) -> None:
        self.jvm = jvm
        self.places = Places(jvm)
        self._rules = jvm.frames
        self._call_stub = Site(Kind.STUB, jvm.call_stub_return, symbol="call_stub")

    def thread_anchor(self, thread: int) -> Registers | None:
        return self._rules.anchored(thread + self.jvm.structs.offset(vm.THREAD_ANCHOR))

    def step(self, place: Place, registers: Registers, trail: Trail) -> Registers | None:
        """None when the rest of the stack is not wanted."""
        role, rules = place.role, self._rules
        if registers.via not in _WITH_JAVA_FP or registers.fp is None:
            registers = rules.with_fp(registers)
        if place.blob.name in _DEOPT_BLOBS and (caller := self._deoptimization(place, registers, trail)):
            return caller
        if role is Role.RETURN_BARRIER:
            return self._return_barrier(place, registers, trail)
        if role is Role.CALL_STUB:
            return self._entry_frame(registers, trail)
        if registers.interrupted:
            return self._unsettled(place, registers, trail)
        vouched = registers.via in _VOUCHED
        if role is Role.INTERPRETED or (role is Role.IN_INTERPRETER and vouched):
            method, bcp, caller = rules.interpreted(registers)
            in_register = registers.others.get(rules.bcp_register)
            if in_register and (running := self.jvm.methods.at(method)).bci_of(bcp) is None:
                bcp = bcp if running.bci_of(in_register) is None else in_register  # not every call saves it
            trail.add((self.places.interpreted_site(place, method, bcp),), registers)
            return caller
        if role is Role.CONTINUATION_ENTRY:
            return self._continuation_entry(place, registers, trail)
        if role is Role.UPCALL and vouched:
            trail.anchor = self._upcall_anchor(place, registers)
            if trail.java_only:
                return trail.anchor
        if role is Role.DEOPTIMIZED:
            sites = self.places.deoptimized_sites(place, registers.sp)
        elif role is Role.COMPILED or (role is Role.NATIVE_WRAPPER and vouched):
            sites = place.sites
        elif role is Role.STUB and vouched and place.blob.frame_size:
            sites = self._stub(place, registers)
        else:
            return self._unsettled(place, registers, trail)
        trail.add(sites, registers)
        return rules.fixed_frame_caller(registers, place.blob.frame_size_at(rules.memory, registers.sp))

    def _stub(self, place: Place, registers: Registers) -> Sequence[Site]:
        return (stub_site(self.jvm, place.blob, registers.pc, registers.lookup_pc),)

    def _entry_frame(self, registers: Registers, trail: Trail) -> Registers | None:
        trail.add((self._call_stub,), registers)
        wrapper, caller = self._rules.call_stub_caller(registers)
        if wrapper < caller.sp:
            raise CorruptError(f"the entry frame at {registers.sp:#x} has no call wrapper")
        trail.anchor = self._rules.anchored(wrapper + self.jvm.structs.offset(vm.CALL_WRAPPER_ANCHOR))
        return trail.anchor if trail.java_only else caller

    def _upcall_anchor(self, place: Place, registers: Registers) -> Registers | None:
        """The stub's frame data starts with the anchor of the Java code that called out."""
        structs, blob = self.jvm.structs, place.blob
        if structs.has(vm.UPCALL_FRAME_DATA):
            field = structs.offset(vm.UPCALL_FRAME_DATA)
        else:
            field = structs.field(vm.BLOB_HEADER_SIZE)(blob.address) - self._rules.word_size  # it comes last
        return self._rules.anchored(registers.sp + self.jvm.memory.i32(blob.address + field))

    # Any instruction

    def _unsettled(self, place: Place, registers: Registers, trail: Trail) -> Registers:
        from dbgplugin.walk.lookahead import Interpreted, Lookahead  # most cores have no such frame

        thread = trail.thread.address if trail.thread else None
        try:
            decoder = decoder_for(self.jvm.memory.arch.name)
            if decoder is None:
                raise UnwindError(
                    f"{place.blob.name} is stopped at {registers.pc:#x}, where its frame may not be whole"
                )
            answer = Lookahead(self.places, decoder, registers, place.blob, thread).answer()
        except TargetError:
            trail.add(self._sites_between_records(place, registers, None), registers)
            if entry := carrier.entry_frame_while_thawing(self.jvm, place.blob, trail):
                return entry
            raise
        if isinstance(answer, Interpreted):
            trail.add((answer.site,), registers)
            return answer.caller
        sites = self._sites_between_records(place, registers, answer)
        trail.add(sites, registers)
        carrier.check_yield(self.places, sites[0], answer, trail)
        return self._at_poll(answer, thread) if thread and place.blob.name == "SafepointBlob" else answer

    def _at_poll(self, caller: Registers, thread: int) -> Registers:
        """The blob moves its return address past the poll, by a length that a run on paper cannot decide."""
        poll = self.jvm.structs.field(vm.THREAD_SAVED_PC)(thread)
        if not 0 < caller.pc - poll <= _LONGEST_POLL:
            return caller
        return Registers(poll, caller.sp, caller.fp, caller.via, caller.others)

    def _sites_between_records(self, place: Place, registers: Registers, caller: Registers | None) -> Sequence[Site]:
        jvm, blob, pc = self.jvm, place.blob, registers.pc
        if not blob.is_nmethod:
            return self._stub(place, registers)
        nmethod = jvm.nmethod(blob)
        is_wrapper = blob.name != "nmethod"
        if is_linker(jvm.methods.at(nmethod.method)) or (not is_wrapper and pc >= nmethod.stubs_start):
            return self._stub(place, registers)
        if is_wrapper:
            return (method_site(jvm, nmethod, pc),)
        if pc < nmethod.prologue_end:
            return (method_site(jvm, nmethod, pc, nmethod.entry_bci),)
        # No inlined method is running once the frame is being taken down.
        is_leaving = caller is not None and caller.sp - registers.sp < blob.frame_size
        record = None if is_leaving else nearest_record(jvm.memory, nmethod, pc)
        if record is None:
            return (method_site(jvm, nmethod, pc),)
        return compiled_sites(jvm, nmethod, pc, record, approximate=True)

    # A deoptimisation under way

    def _deoptimization(self, place: Place, registers: Registers, trail: Trail) -> Registers | None:
        """While a compiled frame is replaced by interpreted ones, the stack holds neither; the thread has a copy."""
        structs = self.jvm.structs
        copy = trail.thread and structs.field(vm.THREAD_DEOPTIMIZING)(trail.thread.address)
        if not copy or any(frame.is_java for frame in trail.frames):
            return None
        trail.add(self._stub(place, registers), registers)
        original = self._rules.frame_object(copy + structs.offset(vm.DEOPTIMIZING_FRAME))
        blob = self.jvm.code.blob_at(original.pc)
        nmethod = self.jvm.nmethod(blob) if blob and blob.is_nmethod else None
        record = nmethod.record_at(original.pc) if nmethod else None
        if nmethod is None or record is None:
            raise CorruptError(f"the frame being deoptimised has the pc {original.pc:#x}, which is not a call")
        trail.add(compiled_sites(self.jvm, nmethod, original.pc, record, deoptimized=True, has_frame=False), original)
        return self._rules.frame_object(copy + structs.offset(vm.DEOPTIMIZING_CALLER))

    # Virtual threads

    def _return_barrier(self, place: Place, registers: Registers, trail: Trail) -> Registers:
        """It stands in for the frames that are still frozen."""
        if registers.interrupted:
            trail.add(self._stub(place, registers), registers)
        entry_field = continuations.entry_field_of_barrier(self.jvm, place.blob, place.pc)
        return carrier.entry_frame(self.jvm, entry_field or 0, trail)

    def _continuation_entry(self, place: Place, registers: Registers, trail: Trail) -> Registers:
        carrier.add_frozen_frames(self.places, trail)
        trail.add(place.sites, registers)
        trail.continuations_passed += 1
        trail.stack.carrier_start = len(trail.frames)
        return self._rules.fixed_frame_caller(registers, place.blob.frame_size)
