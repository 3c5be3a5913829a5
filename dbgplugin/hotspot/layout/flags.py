"""The JVM's -XX flags, as they are now."""

from __future__ import annotations

from functools import cached_property

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError

MAX_FLAGS = 20_000

# Where the type is a number, it is an index here. Neither these nor, in older JDKs, the origins are exported.
_TYPES = ("bool", "int", "uint", "intx", "uintx", "uint64_t", "size_t", "double", "ccstr", "ccstrlist")
_CODES = {"int": "i", "uint": "I", "uintx": "P", "size_t": "P", "uint64_t": "Q", "double": "d"}
_ORIGIN_MASK = 0xF
_USER_ORIGINS = (1, 2, 3, 4, 6)  # command line, environment, flags file, management bean, attach
_ONCE_ON_COMMAND_LINE = 1 << 17


class Flags:
    def __init__(self, structs: VmStructs) -> None:
        self._structs = structs
        self._memory = structs.memory

    def is_on(self, name: str, default: bool = False) -> bool:
        """Whether a flag is on; `default` for a JVM that has no such flag."""
        entry = self._entries.get(name)
        return default if entry is None else self._memory.u8(self._place(entry)) != 0

    def number(self, name: str) -> int | None:
        entry = self._entries.get(name)
        value = None if entry is None else self._number(entry)
        return None if value is None else int(value)

    def set_by_user(self) -> tuple[str, ...]:
        """Lists the flags that the user set, spelled as on a command line.

        Text values can hold paths and commands, so they are withheld.
        """
        attributes = self._structs.field(vm.FLAG_ORIGIN)
        chosen = [
            (name, entry)
            for name, entry in self._entries.items()
            if (bits := attributes(entry)) & _ONCE_ON_COMMAND_LINE or bits & _ORIGIN_MASK in _USER_ORIGINS
        ]
        return tuple(self._spell(name, entry) for name, entry in sorted(chosen))

    @cached_property
    def _entries(self) -> dict[str, int]:
        structs = self._structs
        start, count = structs.static(vm.FLAG_TABLE), structs.static(vm.FLAG_COUNT)
        if count > MAX_FLAGS:
            raise CorruptError(f"the JVM's table of flags has more than {MAX_FLAGS} entries")
        stride, name_of = structs.size_of(vm.FLAG), structs.field(vm.FLAG_NAME)
        return {
            self._memory.c_string(name, 128): entry
            for entry in range(start, start + count * stride, stride)
            if (name := name_of(entry))
        }

    def _place(self, entry: int) -> int:
        return self._structs.field(vm.FLAG_ADDRESS)(entry)

    def _type_of(self, entry: int) -> str:
        value = self._structs.field(vm.FLAG_TYPE)(entry)
        if self._structs.c_type(vm.FLAG_TYPE).endswith("*"):
            return self._memory.c_string(value, 16)
        return _TYPES[value] if 0 <= value < len(_TYPES) else ""

    def _number(self, entry: int) -> float | None:
        c_type = self._type_of(entry)
        code = ("q" if self._memory.word_size == 8 else "i") if c_type == "intx" else _CODES.get(c_type)
        if code is None:
            return None
        value: float = self._memory.unpack(self._memory.layout(code), self._place(entry))[0]
        return value

    def _spell(self, name: str, entry: int) -> str:
        if self._type_of(entry) == "bool":
            return f"-XX:{'+' if self.is_on(name) else '-'}{name}"
        value = self._number(entry)
        return f"-XX:{name}={'...' if value is None else value}"
