"""Java methods: their names, bytecode range and line numbers."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.compressed import CompressedStream, byte_bias
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.model.errors import CorruptError, ReadError
from dbgplugin.model.records import NamedTuple

ACC_STATIC, ACC_SYNCHRONIZED, ACC_NATIVE = 0x8, 0x20, 0x100
MAX_CONST_METHOD_BYTES = 4 << 20
_UTF8_TAG = 1
_LONG_LINE_ENTRY = 0xFF


class Method(NamedTuple):
    address: int
    const_method: int
    constant_pool: int
    holder: int  # InstanceKlass*
    class_name: str
    name: str
    signature: str
    file: str | None
    access_flags: int
    code_start: int
    code_size: int

    @property
    def is_native(self) -> bool:
        return bool(self.access_flags & ACC_NATIVE)

    def bci_of(self, bcp: int | None) -> int | None:
        """Turns a bytecode pointer into an index; None unless it points into this method's bytecode."""
        return bcp - self.code_start if bcp is not None and 0 <= bcp - self.code_start < self.code_size else None


class Methods:
    """Reads methods, and caches them for one stop.

    An old version of a redefined method keeps its own pool and lines.
    """

    def __init__(self, structs: VmStructs, names: Names) -> None:
        self._structs = structs
        self._memory = structs.memory
        self._names = names
        self._bias = byte_bias(structs)
        self._const_method = structs.field(vm.METHOD_CONST)
        self._access_flags = structs.field(vm.METHOD_ACCESS)
        self._pool = structs.field(vm.CONST_METHOD_POOL)
        self._code_size = structs.field(vm.CONST_METHOD_CODE_SIZE)
        self._size_in_words = structs.field(vm.CONST_METHOD_WORDS)
        self._name_index = structs.field(vm.CONST_METHOD_NAME)
        self._signature_index = structs.field(vm.CONST_METHOD_SIGNATURE)
        self._flags = structs.field(vm.CONST_METHOD_FLAGS)
        self._has_lines = structs.constant(vm.HAS_LINES)
        self._holder = structs.field(vm.POOL_HOLDER)
        self._pool_length = structs.field(vm.POOL_LENGTH)
        self._pool_tags = structs.field(vm.POOL_TAGS)
        self._first_tag = structs.offset(vm.BYTE_ARRAY_DATA)
        self._pool_header = structs.size_of(vm.POOL)
        self._const_method_header = structs.size_of(vm.CONST_METHOD)
        self._methods: dict[int, Method] = {}
        self._lines: dict[int, list[tuple[int, int]]] = {}

    def at(self, address: int) -> Method:
        """Reads the Method at an address; a TargetError unless all that the pointer leads to looks like a method."""
        method = self._methods.get(address)
        if method is None:
            try:
                method = self._methods[address] = self._read(address)
            except ReadError as error:
                raise ReadError(f"the Method at {address:#x}: {error.cause}", error.next_step) from None
            self._memory.vouch(method.const_method, self._bytes_in(method.const_method))
        return method

    def named(self, klass: int, name: str) -> Method | None:
        """The first method of this name that the class itself declares."""
        return next((method for method in self.of(klass) if method.name == name), None)

    def of(self, klass: int) -> Iterator[Method]:
        return map(self.at, self.addresses(klass))

    def addresses(self, klass: int) -> tuple[int, ...]:
        array = self._structs.field(vm.KLASS_METHODS)(klass)
        count = self._structs.field(vm.ARRAY_LENGTH)(array) & 0xFFFF
        return self._memory.words(array + self._structs.offset(vm.METHOD_ARRAY_DATA), count)

    def is_redefined(self, method: Method) -> bool:
        """Whether its class has been replaced by a newer version, which has another pool."""
        current = self._structs.field(vm.KLASS_POOL)(method.holder)
        return method.constant_pool != current and not method.is_native

    def line(self, method: Method, bci: int | None) -> int | None:
        """The line that the JVM's own stack traces give. With no bci, only a one-line method has an answer."""
        table = self._lines.get(method.address)
        if table is None:
            table = self._lines[method.address] = list(self._line_table(method))
        if bci is None:
            return table[0][1] if len({line for _, line in table}) == 1 else None
        best_start, best = 0, None
        for start, line in table:
            if start == bci:
                return line
            if best_start <= start < bci:
                best_start, best = start, line
        return best

    def pool_symbol(self, pool: int, index: int) -> str:
        in_range = 0 < index < self._pool_length(pool)
        if not in_range or self._memory.u8(self._pool_tags(pool) + self._first_tag + index) != _UTF8_TAG:
            raise CorruptError(f"entry {index} of the constant pool at {pool:#x} is not a name")
        entry = self._memory.word(pool + self._pool_header + index * self._memory.word_size)
        return self._names.symbol(entry & ~1)

    def _read(self, address: int) -> Method:
        if not address or address % self._memory.word_size:
            raise CorruptError(f"{address:#x} is not a Method")
        const_method = self._const_method(address)
        code_size = self._code_size(const_method)
        if not self._const_method_header + code_size <= self._bytes_in(const_method) <= MAX_CONST_METHOD_BYTES:
            raise CorruptError(f"{address:#x} is not a Method")
        pool = self._pool(const_method)
        holder = self._holder(pool)
        return Method(
            address=address,
            const_method=const_method,
            constant_pool=pool,
            holder=holder,
            class_name=self._names.klass(holder),
            name=self.pool_symbol(pool, self._name_index(const_method)),
            signature=self.pool_symbol(pool, self._signature_index(const_method)),
            file=self._source_file(pool, holder),
            access_flags=self._access_flags(address) & 0xFFFF,
            code_start=const_method + self._const_method_header,
            code_size=code_size,
        )

    def _bytes_in(self, const_method: int) -> int:
        return self._size_in_words(const_method) * self._memory.word_size

    def _source_file(self, pool: int, holder: int) -> str | None:
        if in_pool := self._structs.optional_field(vm.POOL_SOURCE_FILE):
            index = in_pool(pool)
        else:
            index = self._structs.field(vm.KLASS_SOURCE_FILE)(holder)
            pool = self._structs.field(vm.KLASS_POOL)(holder)
        # A method-handle intrinsic has its class's index, but a tiny pool of its own.
        return self.pool_symbol(pool, index) if 0 < index < self._pool_length(pool) else None

    def _line_table(self, method: Method) -> Iterator[tuple[int, int]]:
        """Yields pairs of first bci and line, which are stored after the bytecode as differences."""
        if not self._flags(method.const_method) & self._has_lines:
            return
        end = method.const_method + self._bytes_in(method.const_method)
        stream = CompressedStream(self._memory, method.code_start + method.code_size, end, self._bias)
        bci = line = 0
        while entry := stream.byte():
            long_form = entry == _LONG_LINE_ENTRY
            bci += stream.signed() if long_form else entry >> 3
            line += stream.signed() if long_form else entry & 7
            yield bci, line
