"""The method that a call in the bytecode names."""

from __future__ import annotations

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple

_METHOD_TAGS = (10, 11)  # of a class's method, and of an interface's


class Callee(NamedTuple):
    klass: int  # 0 until the calling class has used it
    class_name: str
    name: str
    signature: str


def callee_at(jvm: Jvm, method: Method, bci: int) -> Callee:
    """Finds the method that the call at a bci names, for any call but invokedynamic."""
    structs, memory, pool = jvm.structs, jvm.memory, method.constant_pool

    def slot(index: int) -> int:
        return pool + structs.size_of(vm.POOL) + index * memory.word_size

    index = _pool_index(jvm, pool, memory.u16(method.code_start + bci + 1))
    tags = structs.field(vm.POOL_TAGS)(pool) + structs.offset(vm.BYTE_ARRAY_DATA)
    if not 0 < index < structs.field(vm.POOL_LENGTH)(pool) or memory.u8(tags + index) not in _METHOD_TAGS:
        raise CorruptError(f"the call at index {bci} of {method.class_name}.{method.name} names no method")
    name_and_type, holder = divmod(memory.u32(slot(index)), 1 << 16)
    signature, name = (jvm.methods.pool_symbol(pool, at) for at in divmod(memory.u32(slot(name_and_type)), 1 << 16))
    if resolved := structs.optional_field(vm.POOL_KLASSES):
        class_name, number = divmod(memory.u32(slot(holder)), 1 << 16)
        klass = memory.word(resolved(pool) + structs.offset(vm.KLASS_ARRAY_DATA) + number * memory.word_size)
        return Callee(klass, jvm.methods.pool_symbol(pool, class_name).replace("/", "."), name, signature)
    klass = memory.word(slot(holder))
    if klass & 1:  # until it is resolved, the slot holds a tagged name
        return Callee(0, jvm.names.symbol(klass - 1).replace("/", "."), name, signature)
    return Callee(klass, jvm.names.klass(klass), name, signature)


def is_linked(jvm: Jvm, method: Method) -> bool:
    return bool(jvm.structs.field(vm.POOL_CACHE)(method.constant_pool))


def _pool_index(jvm: Jvm, pool: int, operand: int) -> int:
    """Turns a call's operand, which linking made an index of the pool's cache, into one of the pool; else 0."""
    structs = jvm.structs
    cache = structs.field(vm.POOL_CACHE)(pool)
    if entries := structs.optional_field(vm.CACHE_METHODS):
        array = entries(cache)
        if not array or operand >= structs.field(vm.CACHE_METHOD_COUNT)(array):
            return 0
        first = array + structs.offset(vm.CACHE_METHOD_DATA)
        return structs.field(vm.CACHE_METHOD_INDEX)(first + operand * structs.size_of(vm.CACHE_METHOD))
    if operand >= structs.field(vm.CACHE_LENGTH)(cache):
        return 0
    entry = cache + structs.size_of(vm.CACHE) + operand * structs.size_of(vm.CACHE_ENTRY)
    return structs.field(vm.CACHE_ENTRY_INDEXES)(entry) & 0xFFFF
