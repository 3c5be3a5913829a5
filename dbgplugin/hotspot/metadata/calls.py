"""Finds the method or the field that an instruction of bytecode names."""

from __future__ import annotations

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.entries import Member, Type
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.records import NamedTuple


class _Members(NamedTuple):
    """A constant pool's tags for methods or for fields, and the array in which newer JVMs cache them."""

    tags: tuple[int, ...]
    array: Member
    length: Member
    data: Member
    entry: Type
    pool_index: Member


_METHODS = _Members(
    (10, 11), vm.CACHE_METHODS, vm.CACHE_METHOD_COUNT, vm.CACHE_METHOD_DATA, vm.CACHE_METHOD, vm.CACHE_METHOD_INDEX
)
_FIELDS = _Members(
    (9,), vm.CACHE_FIELDS, vm.CACHE_FIELD_COUNT, vm.CACHE_FIELD_DATA, vm.CACHE_FIELD, vm.CACHE_FIELD_INDEX
)


class Callee(NamedTuple):
    klass: int  # 0 until the calling class has used it
    class_name: str
    name: str
    signature: str


def callee_at(jvm: Jvm, method: Method, bci: int) -> Callee:
    """Finds the method that the call at a bci names, for any call but invokedynamic."""
    structs, memory, pool = jvm.structs, jvm.memory, method.constant_pool
    holder, name, signature = _member_at(jvm, method, bci, _METHODS)
    if resolved := structs.optional_field(vm.POOL_KLASSES):
        class_name, number = divmod(memory.u32(_slot(jvm, pool, holder)), 1 << 16)
        klass = memory.word(resolved(pool) + structs.offset(vm.KLASS_ARRAY_DATA) + number * memory.word_size)
        return Callee(klass, jvm.methods.pool_symbol(pool, class_name).replace("/", "."), name, signature)
    klass = memory.word(_slot(jvm, pool, holder))
    if klass & 1:  # until it is resolved, the slot holds a tagged name
        return Callee(0, jvm.names.symbol(klass - 1).replace("/", "."), name, signature)
    return Callee(klass, jvm.names.klass(klass), name, signature)


def field_at(jvm: Jvm, method: Method, bci: int) -> str:
    """Names the field that a getfield or a putfield uses."""
    return _member_at(jvm, method, bci, _FIELDS)[1]


def is_linked(jvm: Jvm, method: Method) -> bool:
    return bool(jvm.structs.field(vm.POOL_CACHE)(method.constant_pool))


def _member_at(jvm: Jvm, method: Method, bci: int, members: _Members) -> tuple[int, str, str]:
    """Gives the pool index of a member's class, its name and its signature."""
    structs, memory, pool = jvm.structs, jvm.memory, method.constant_pool
    operand = method.code_start + bci + 1
    if is_linked(jvm, method):
        index = _pool_index(jvm, pool, memory.u16(operand), members)
    else:
        index = int.from_bytes(memory.read(operand, 2), "big")
    tags = structs.field(vm.POOL_TAGS)(pool) + structs.offset(vm.BYTE_ARRAY_DATA)
    if not 0 < index < structs.field(vm.POOL_LENGTH)(pool) or memory.u8(tags + index) not in members.tags:
        raise CorruptError(f"the instruction at index {bci} of {method.class_name}.{method.name} names no member")
    name_and_type, holder = divmod(memory.u32(_slot(jvm, pool, index)), 1 << 16)
    signature, name = divmod(memory.u32(_slot(jvm, pool, name_and_type)), 1 << 16)
    for pair in (index, name_and_type):
        memory.vouch(_slot(jvm, pool, pair), 4)
    return holder, jvm.methods.pool_symbol(pool, name), jvm.methods.pool_symbol(pool, signature)


def _slot(jvm: Jvm, pool: int, index: int) -> int:
    return pool + jvm.structs.size_of(vm.POOL) + index * jvm.memory.word_size


def _pool_index(jvm: Jvm, pool: int, operand: int, members: _Members) -> int:
    """Turns an operand, which linking made an index of the pool's cache, into one of the pool; else 0."""
    structs = jvm.structs
    cache = structs.field(vm.POOL_CACHE)(pool)
    if entries := structs.optional_field(members.array):
        array = entries(cache)
        if not array or operand >= structs.field(members.length)(array):
            return 0
        first = array + structs.offset(members.data)
        return structs.field(members.pool_index)(first + operand * structs.size_of(members.entry))
    if operand >= structs.field(vm.CACHE_LENGTH)(cache):
        return 0
    entry = cache + structs.size_of(vm.CACHE) + operand * structs.size_of(vm.CACHE_ENTRY)
    return structs.field(vm.CACHE_ENTRY_INDEXES)(entry) & 0xFFFF
