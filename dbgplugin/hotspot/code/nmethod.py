"""A compiled method: its entry points, and the debug records that map its pcs to scopes."""

from __future__ import annotations

from functools import cached_property

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.compressed import CompressedStream, byte_bias
from dbgplugin.hotspot.layout.entries import Member
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

MAX_INLINING_DEPTH = 1000
MAX_RECORDS = 100_000
MAX_RECORDS_WITHOUT_SCOPE = 64
_DEOPT_HANDLER_BYTES = 16


class PcRecord(NamedTuple):
    """A debug record (HotSpot's PcDesc), which describes the code that ends at `pc`."""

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
    """Reads one compiled method, for one stop."""

    def __init__(self, structs: VmStructs, blob: Blob) -> None:
        self._structs = structs
        self._memory = structs.memory
        self.blob = blob
        self.method = self._get(vm.NMETHOD_METHOD)
        self._scopes: dict[int, Scope] = {}

    @property
    def tier(self) -> int:
        return self._get(vm.NMETHOD_TIER) & 0xFF

    @property
    def is_osr(self) -> bool:
        return self._get(vm.NMETHOD_ENTRY_BCI) != self._structs.constant(vm.NORMAL_ENTRY_BCI)

    @property
    def entry_bci(self) -> int:
        return max(self._get(vm.NMETHOD_ENTRY_BCI), 0)

    @property
    def prologue_end(self) -> int:
        return self.blob.code_start + self._get(vm.NMETHOD_FRAME_COMPLETE)

    @cached_property
    def stubs_start(self) -> int:
        """Where the method's own code ends, and its call stubs, exception and deoptimisation handlers begin."""
        return min(self._stubs, default=self.blob.end)

    @cached_property
    def compiler(self) -> str | None:
        """Names Graal, which alone puts the handlers before the call stubs; None for the JVM's own compilers."""
        is_graal = self.tier == 4 and self._deopt_handlers[0] < self.blob.address + self._get(vm.NMETHOD_STUBS)
        return "Graal" if is_graal and self.blob.name == "nmethod" else None

    @cached_property
    def entry_points(self) -> tuple[int, ...]:
        entries = tuple(
            self._address(entry, self.blob.code_start) for entry in (vm.NMETHOD_ENTRY, vm.NMETHOD_VERIFIED_ENTRY)
        )
        if self._structs.has(vm.VALUE_OBJECTS):
            # Three more follow, not exported, for callers that pass value objects in another way than the method takes.
            after = self.blob.address + self._structs.offset(vm.NMETHOD_VERIFIED_ENTRY) + 2
            entries = (*(self.blob.code_start + self._memory.u16(after + 2 * at) for at in range(3)), *entries)
        return (self._get(vm.NMETHOD_OSR_ENTRY),) if self.is_osr else entries

    def is_deopt_handler(self, pc: int) -> bool:
        """Whether a pc is a deoptimisation handler's address, or the one just past it that a handler leaves."""
        return pc >= self.stubs_start and any(0 <= pc - start <= _DEOPT_HANDLER_BYTES for start in self._deopt_handlers)

    def stub_role(self, pc: int) -> str:
        """Says what the stub or handler at a pc from `stubs_start` on is for."""
        return self._stubs[max(start for start in self._stubs if start <= pc)]

    def original_pc(self, sp: int) -> int:
        """Where a deoptimised frame would have returned to."""
        return self._memory.word(sp + self._get(vm.NMETHOD_ORIGINAL_PC)) & self._memory.arch.code_pointer_mask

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

    def records(self) -> list[PcRecord]:
        if self._records[1] > MAX_RECORDS:
            raise CorruptError(f"the nmethod at {self.blob.address:#x} has over {MAX_RECORDS:,} debug records")
        return [record for record in map(self._record, range(self._records[1])) if record.scope]

    def metadata(self) -> tuple[int, ...]:
        """The Methods, Klasses and profiles that the code and its records name."""
        start = self._metadata_table
        if self._structs.has(vm.NMETHOD_MUTABLE_DATA):
            end = self._get(vm.NMETHOD_MUTABLE_DATA) + self._get(vm.NMETHOD_MUTABLE_SIZE)
        else:
            end = self.blob.end if self._structs.has(vm.NMETHOD_IMMUTABLE_DATA) else self._scopes_data[0]
        count = min((end - start) // self._memory.word_size, MAX_RECORDS)
        return self._memory.words(start, count) if count > 0 else ()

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
        if offset not in self._scopes:
            read = self.stream(offset).unsigned
            self._scopes[offset] = Scope(offset, read(), self._metadata(read()), read() - 1, read(), read(), read())
        return self._scopes[offset]

    def stream(self, offset: int) -> CompressedStream:
        start, end = self._scopes_data
        return CompressedStream(self._memory, start + offset, end, byte_bias(self._structs))

    def _get(self, member: Member) -> int:
        return self._structs.field(member)(self.blob.address)

    def _address(self, member: Member, base: int) -> int:
        return self._structs.address_in(member, self.blob.address, base)

    @cached_property
    def _stubs(self) -> dict[int, str]:
        """The roles of the method's stubs and handlers, by their start. A method may lack any of them."""
        starts = {
            self.blob.address + self._get(vm.NMETHOD_STUBS): "call stub",
            self.blob.address + self._get(vm.NMETHOD_EXCEPTION_HANDLER): "exception handler",
            **dict.fromkeys(self._deopt_handlers, "deopt handler"),
        }
        return {start: role for start, role in starts.items() if self.blob.code_start < start <= self.blob.end}

    @cached_property
    def _deopt_handlers(self) -> list[int]:
        for_handles = [vm.NMETHOD_DEOPT_MH_HANDLER] if self._structs.has(vm.NMETHOD_DEOPT_MH_HANDLER) else []
        return [self._address(handler, self.blob.address) for handler in (vm.NMETHOD_DEOPT_HANDLER, *for_handles)]

    @cached_property
    def _records(self) -> tuple[int, int]:
        """The address and number of the PcDescs, which newer JVMs keep outside the code cache."""
        start = self._get(vm.NMETHOD_RECORDS)
        if self._structs.has(vm.NMETHOD_IMMUTABLE_DATA):
            base, end = self._get(vm.NMETHOD_IMMUTABLE_DATA), self._get(vm.NMETHOD_SCOPES)
        else:
            base, end = self.blob.address, self._get(vm.NMETHOD_DEPENDENCIES)
        return base + start, max(end - start, 0) // self._structs.size_of(vm.RECORD)

    @cached_property
    def _scopes_data(self) -> tuple[int, int]:
        if self._structs.has(vm.NMETHOD_IMMUTABLE_DATA):
            base = self._get(vm.NMETHOD_IMMUTABLE_DATA)
            return base + self._get(vm.NMETHOD_SCOPES), base + self._get(vm.NMETHOD_IMMUTABLE_SIZE)
        return self._address(vm.NMETHOD_SCOPES, self.blob.address), self.blob.end

    def _metadata(self, index: int) -> int:
        memory = self._memory
        slot = self._metadata_table + (index - 1) * memory.word_size
        if (value := memory.word(slot)) == self.method:
            memory.vouch(slot, memory.word_size)
        return value

    @cached_property
    def _metadata_table(self) -> int:
        if not self._structs.has(vm.NMETHOD_METADATA):
            return self._get(vm.NMETHOD_MUTABLE_DATA) + self._get(vm.NMETHOD_RELOCATION_SIZE)
        data = self._get(vm.BLOB_DATA) if self._structs.has(vm.NMETHOD_IMMUTABLE_DATA) else 0
        return self.blob.address + data + self._get(vm.NMETHOD_METADATA)

    def _record(self, index: int) -> PcRecord:
        field = self._structs.field
        at = self._records[0] + index * self._structs.size_of(vm.RECORD)
        pc = self.blob.code_start + field(vm.RECORD_PC)(at)
        return PcRecord(pc, field(vm.RECORD_SCOPE)(at), field(vm.RECORD_OBJECTS)(at))

    def _first_with_scope(self, indexes: range) -> PcRecord | None:
        return next((record for record in map(self._record, indexes) if record.scope), None)

    def _first_record_from(self, pc: int) -> int:
        start, high = self._records
        pc_offset, size = self._structs.field(vm.RECORD_PC), self._structs.size_of(vm.RECORD)
        low = 0
        while low < high:
            middle = (low + high) // 2
            if self.blob.code_start + pc_offset(start + middle * size) < pc:
                low = middle + 1
            else:
                high = middle
        return low
