"""The JVM's interned symbols and class names."""

from __future__ import annotations

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.patterns import lazy_pattern

_HIDDEN_SUFFIX = lazy_pattern(r"\+(?=0x[0-9a-f]+;?$)")


def decode_modified_utf8(data: bytes) -> str:
    """Decodes class-file text, in which NUL takes two bytes and a supplementary character is two surrogates."""
    try:
        text = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        raise CorruptError("a name in the JVM is not valid text") from None
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def ends_with(name: str, typed: str) -> bool:
    """Whether a name is meant by what a user typed, who may leave out its start and put `.` for `$`."""
    return f".{name}".replace("$", ".").endswith(f".{typed}".replace("$", "."))


class Names:
    """Reads symbols and class names. They are cached for one stop, since unloading a class frees its symbols."""

    def __init__(self, structs: VmStructs) -> None:
        self._memory = structs.memory
        self._length = structs.field(vm.SYMBOL_LENGTH)
        self._body = structs.offset(vm.SYMBOL_BODY)
        self._klass_name = structs.field(vm.KLASS_NAME)
        self._symbols: dict[int, str] = {}
        self._klasses: dict[int, str] = {}

    def symbol(self, address: int) -> str:
        text = self._symbols.get(address)
        if text is None:
            data = self._memory.read(address + self._body, self._length(address) & 0xFFFF)
            text = self._symbols[address] = decode_modified_utf8(data)
            if text.isprintable():
                self._memory.vouch(address, self._body + len(data))
        return text

    def klass(self, address: int) -> str:
        """The name that Class.getName gives."""
        name = self._klasses.get(address)
        if name is None:
            internal = self.symbol(self._klass_name(address))
            name = self._klasses[address] = _HIDDEN_SUFFIX.sub("/", internal.replace("/", "."))
        return name
