"""Names for generated code that is no Java method."""

from __future__ import annotations

from functools import cached_property

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import TargetError
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import NamedTuple
from dbgplugin.process.module import Module

MAX_STUBS = 10_000
_LIST_HEAD = "_ZN12StubCodeDesc5_listE"
_SHARED_BLOBS = ("StubRoutines", "MethodHandles", "VM_Version", "get_cpu_info")
_DECORATED = lazy_pattern(r"Stub Generator (\w+)_stub|(\w+)_(?:stub|blob) \([\w ]+\)")


def plain_stub_name(name: str) -> str:
    """Strips what JDKs from 26 on put around a stub's name, so that one crash has one name on all of them."""
    decorated = _DECORATED.fullmatch(name)
    return decorated[1] or decorated[2] if decorated else name


class StubName(NamedTuple):
    name: str
    start: int
    exact: bool = True


class Stubs:
    """Names stubs. Most have a blob of their own; hand-written routines share a few, and a list tells them apart."""

    def __init__(self, structs: VmStructs, library: Module) -> None:
        self._structs = structs
        self._memory = structs.memory
        self._library = library

    def name_at(self, blob: Blob, pc: int) -> StubName:
        whole = StubName(plain_stub_name(blob.name), blob.code_start)
        if not blob.name.startswith(_SHARED_BLOBS):
            return whole
        try:
            return self._described(pc) or self._nearest_entry(blob, pc) or whole
        except TargetError as error:
            self._memory.lose("the names of stubs", error)
            return whole

    @cached_property
    def _list_head(self) -> int | None:
        """Finds the list of StubCodeDescs, which is not in VMStructs and so takes a libjvm with its symbol table."""
        return self._library.local_address_of(_LIST_HEAD)

    def _described(self, pc: int) -> StubName | None:
        memory = self._memory
        description = memory.word(self._list_head) if self._list_head else 0
        for _ in range(MAX_STUBS):
            if not description:
                break
            following, _group, name, *rest = memory.words(description, 6)
            # Older JVMs have a small serial number between the name and the range.
            start, end = rest[1:] if rest[0] & 0xFFFFFFFF < MAX_STUBS and rest[1] <= pc < rest[2] else rest[:2]
            if start <= pc < end and end - start < 1 << 24:
                return StubName(plain_stub_name(memory.c_string(name, 128)), start)
            description = following
        return None

    def _nearest_entry(self, blob: Blob, pc: int) -> StubName | None:
        """Guesses a routine by the exported entry before the pc. Not all are exported, so it may be a later one."""
        return_address = self._structs.offset(vm.CALL_STUB_RETURN)
        entries = [
            (start, field.lstrip("_"))
            for field, address in self._structs.statics_of(vm.STUB_ROUTINES).items()
            if address != return_address and blob.code_start <= (start := self._memory.word(address)) <= pc
        ]
        if not entries:
            return None
        start, name = max(entries, key=lambda entry: (entry[0], -len(entry[1])))
        return StubName(name, start, exact=False)
