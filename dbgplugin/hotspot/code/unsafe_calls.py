"""Whether a method calls Unsafe. The JIT turns such a call into a bare load or store, which leaves no frame."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from dbgplugin.hotspot.code.nearest_record import nearest_record
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.errors import TargetError
from dbgplugin.model.unsafe import is_unsafe_access

if TYPE_CHECKING:
    from dbgplugin.hotspot.jvm import Jvm
    from dbgplugin.hotspot.metadata.methods import Method

MAX_CALLEES_SEARCHED = 16
_WRAPPER_SIZE = 35  # bytecodes; the JIT always inlines a method this small
# invokevirtual, invokespecial, invokestatic and HotSpot's own fast_invokevfinal. Bytecode is not decoded: an operand
# that looks like one of them is all but never followed by the index of a method.
_INVOKE = re.compile(b"[\xb6-\xb8\xe3](?=(..))", re.DOTALL)
_METHODREF_TAG = 10


def unsafe_call(jvm: Jvm, pc: int) -> str | None:
    """Such as sun.misc.Unsafe.getLong, if the method compiled at this pc calls it, itself or through small wrappers."""
    with suppress(TargetError):
        blob = jvm.code.blob_at(pc)
        if blob is None or not blob.is_nmethod:
            return None
        nmethod = jvm.nmethod(blob)
        record = nearest_record(jvm.memory, nmethod, pc)
        method = nmethod.scope(record.scope).method if record else nmethod.method
        pending, searched = [jvm.methods.at(method)], 0
        for caller in pending:
            callees = {(klass, jvm.names.klass(klass), name): None for klass, name in _callees(jvm, caller)}
            for _, class_name, name in callees:
                if is_unsafe_access(class_name, name):
                    return f"{class_name}.{name}"
            # The JDK's collections use Unsafe too, but only on the heap.
            for klass, class_name, name in callees:
                if searched < MAX_CALLEES_SEARCHED and not class_name.startswith("java."):
                    searched += 1
                    if (callee := jvm.methods.named(klass, name)) and callee.code_size <= _WRAPPER_SIZE:
                        pending.append(callee)
    return None


def _callees(jvm: Jvm, method: Method) -> Iterator[tuple[int, str]]:
    """The Klass and name of each method called, of classes that the caller has used."""
    structs, memory, pool = jvm.structs, jvm.memory, method.constant_pool
    tags = structs.field(vm.POOL_TAGS)(pool) + structs.offset(vm.BYTE_ARRAY_DATA)

    def slot(index: int) -> int:
        return pool + structs.size_of(vm.POOL) + index * memory.word_size

    for operand in dict.fromkeys(_INVOKE.findall(memory.read(method.code_start, method.code_size))):
        index = _pool_index(jvm, pool, memory.layout("H").unpack(operand)[0])
        if not 0 < index < structs.field(vm.POOL_LENGTH)(pool) or memory.u8(tags + index) != _METHODREF_TAG:
            continue
        name_and_type, holder = divmod(memory.u32(slot(index)), 1 << 16)
        if resolved := structs.optional_field(vm.POOL_KLASSES):
            klasses = resolved(pool) + structs.offset(vm.KLASS_ARRAY_DATA)
            klass = memory.word(klasses + (memory.u32(slot(holder)) & 0xFFFF) * memory.word_size)
        else:
            klass = memory.word(slot(holder))
        if klass and not klass & 1:  # until it is resolved, the slot holds a tagged name
            yield klass, jvm.methods.pool_symbol(pool, memory.u32(slot(name_and_type)) & 0xFFFF)


def _pool_index(jvm: Jvm, pool: int, operand: int) -> int:
    """Linking rewrites the operand of a call into an index of the pool's cache. 0 when it is out of range."""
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
