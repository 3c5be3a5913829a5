"""A compiled method: its entry points, and the debug records that map its pcs to scopes."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.layout.compressed import CompressedStream, byte_bias
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError

MAX_INLINING_DEPTH = 1000
MAX_RECORDS_WITHOUT_SCOPE = 64
_DEOPT_HANDLER_BYTES = 16


class PcRecord(NamedTuple):
    """HotSpot's PcDesc. It describes the code that ends at `pc`."""

    pc: int
    scope: int
    objects: int


class Scope(NamedTuple):
    """One Java activation within a compiled frame. All but `method` and `bci` are offsets for `stream`."""

    offset: int
    caller: int  # 0 for the compiled method itself
    method: int
    bci: int  # -1 while a synchronized method takes its lock
    locals: int
    expressions: int
    monitors: int


class Nmethod:
    """Lives for one stop."""

    def __init__(self, structs: VmStructs, blob: Blob) -> None:
        self._structs = structs
        self._memory = structs.memory
        self.blob = blob
        self.method = self._get("_method")

    @property
    def tier(self) -> int:
        return self._get("_comp_level") & 0xFF

    @property
    def is_osr(self) -> bool:
        return self._get("_entry_bci") != self._structs.constant("InvocationEntryBci")

    @property
    def entry_bci(self) -> int:
        return max(self._get("_entry_bci"), 0)

    @property
    def prologue_end(self) -> int:
        return self.blob.code_start + self._get("_frame_complete_offset")

    @cached_property
    def stubs_start(self) -> int:
        """After the method's own code come its call stubs, exception handler and deoptimisation handlers."""
        return self.blob.address + self._get("_stub_offset")

    @cached_property
    def entry_points(self) -> tuple[int, ...]:
        if self._has("_entry_point"):
            entries = self._get("_entry_point"), self._get("_verified_entry_point")
        else:
            start = self.blob.code_start
            entries = start + self._get("_entry_offset"), start + self._get("_verified_entry_offset")
        return (self._get("_osr_entry_point"),) if self.is_osr else entries

    def is_deopt_handler(self, pc: int) -> bool:
        """A deoptimised frame returns to a handler, which leaves its own address or one just past it."""
        return pc >= self.stubs_start and any(0 <= pc - start <= _DEOPT_HANDLER_BYTES for start in self._deopt_handlers)

    def stub_role(self, pc: int) -> str:
        """For a pc from `stubs_start` on."""
        if self.is_deopt_handler(pc):
            return "deopt handler"
        return "exception handler" if pc >= self.blob.address + self._get("_exception_offset") else "call stub"

    def original_pc(self, sp: int) -> int:
        """Where a deoptimised frame would have returned to."""
        return self._memory.word(sp + self._get("_orig_pc_offset")) & self._memory.arch.code_pointer_mask

    def record_at(self, pc: int) -> PcRecord | None:
        index = self._first_record_from(pc)
        record = self._record(index) if index < self._records[1] else None
        return record if record and record.pc == pc and record.scope else None

    def record_from(self, pc: int) -> PcRecord | None:
        first = self._first_record_from(pc)
        return self._first_with_scope(range(first, min(first + MAX_RECORDS_WITHOUT_SCOPE, self._records[1])))

    def record_before(self, pc: int) -> PcRecord | None:
        first = self._first_record_from(pc)
        return self._first_with_scope(range(first - 1, max(first - MAX_RECORDS_WITHOUT_SCOPE, -1), -1))

    def scopes(self, offset: int) -> list[Scope]:
        """The scope at `offset` and its callers, innermost first."""
        scopes: list[Scope] = []
        while offset:
            if len(scopes) == MAX_INLINING_DEPTH:
                raise CorruptError(f"the nmethod at {self.blob.address:#x} inlines over {MAX_INLINING_DEPTH} deep")
            scopes.append(self.scope(offset))
            offset = scopes[-1].caller
        if not scopes or scopes[-1].method != self.method:
            raise CorruptError(f"the debug information of the nmethod at {self.blob.address:#x} is damaged")
        return scopes

    def scope(self, offset: int) -> Scope:
        read = self.stream(offset).unsigned
        return Scope(offset, read(), self._metadata(read()), read() - 1, read(), read(), read())

    def stream(self, offset: int) -> CompressedStream:
        start, end = self._scopes_data
        return CompressedStream(self._memory, start + offset, end, byte_bias(self._structs))

    def _has(self, name: str) -> bool:
        return self._structs.has(f"nmethod::{name}")

    def _get(self, name: str) -> int:
        return self._structs.field(f"nmethod::{name}")(self.blob.address)

    @cached_property
    def _deopt_handlers(self) -> list[int]:
        addresses = "_deopt_handler_begin", "_deopt_mh_handler_begin"
        offsets = (
            *("_deoptimize_offset", "_deoptimize_mh_offset"),
            *("_deopt_handler_offset", "_deopt_mh_handler_offset", "_deopt_handler_entry_offset"),
        )
        return [self._get(name) for name in addresses if self._has(name)] + [
            self.blob.address + self._get(name) for name in offsets if self._has(name)
        ]

    @cached_property
    def _records(self) -> tuple[int, int]:
        """The address and number of the PcDescs, which newer JVMs keep outside the code cache."""
        start = self._get("_scopes_pcs_offset")
        if self._has("_immutable_data"):
            base, end = self._get("_immutable_data"), self._get("_scopes_data_offset")
        else:
            base, end = self.blob.address, self._get("_dependencies_offset")
        return base + start, max(end - start, 0) // self._structs.size_of("PcDesc")

    @cached_property
    def _scopes_data(self) -> tuple[int, int]:
        if self._has("_immutable_data"):
            base = self._get("_immutable_data")
            return base + self._get("_scopes_data_offset"), base + self._get("_immutable_data_size")
        if self._has("_scopes_data_begin"):
            return self._get("_scopes_data_begin"), self.blob.end
        return self.blob.address + self._get("_scopes_data_offset"), self.blob.end

    def _metadata(self, index: int) -> int:
        if not self._has("_metadata_offset"):
            table = self._get("_mutable_data") + self._get("_relocation_size")
        elif self._has("_immutable_data"):
            table = self.blob.address + self._get("_data_offset") + self._get("_metadata_offset")
        else:
            table = self.blob.address + self._get("_metadata_offset")
        return self._memory.word(table + (index - 1) * self._memory.word_size)

    def _record(self, index: int) -> PcRecord:
        field = self._structs.field
        at = self._records[0] + index * self._structs.size_of("PcDesc")
        pc = self.blob.code_start + field("PcDesc::_pc_offset")(at)
        return PcRecord(pc, field("PcDesc::_scope_decode_offset")(at), field("PcDesc::_obj_decode_offset")(at))

    def _first_with_scope(self, indexes: range) -> PcRecord | None:
        return next((record for record in map(self._record, indexes) if record.scope), None)

    def _first_record_from(self, pc: int) -> int:
        start, high = self._records
        pc_offset, size = self._structs.field("PcDesc::_pc_offset"), self._structs.size_of("PcDesc")
        low = 0
        while low < high:
            middle = (low + high) // 2
            if self.blob.code_start + pc_offset(start + middle * size) < pc:
                low = middle + 1
            else:
                high = middle
        return low
