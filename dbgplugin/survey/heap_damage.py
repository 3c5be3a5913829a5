"""Finds where the Java heap is damaged: the header that a fault came of, the last sound object, and who holds that."""

from __future__ import annotations

from functools import partial

from dbgplugin.hotspot.values.locals import Oop, type_of
from dbgplugin.model.bad_pointers import is_printable
from dbgplugin.model.call_shapes import foreign_libraries, visits_objects
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind
from dbgplugin.model.owners import is_jvm
from dbgplugin.model.records import replace
from dbgplugin.model.report import HeapDamage
from dbgplugin.native.runtime.frames import saved_values, slots
from dbgplugin.survey.fault_context import FaultContext

_LARGEST_KLASS = 1 << 14  # with its table of virtual methods
_FRAMES_SEARCHED = 2
_HEADERS_TRIED = 4
_HOLDING_FRAMES = 64


def heap_damage(context: FaultContext) -> HeapDamage | None:
    """Describes the damage behind a fault in the JVM or in Java code. A collector's fault always gets the libraries."""
    top = context.frames[0].site
    if context.evidence.jvm_use or (top.kind == Kind.NATIVE and not is_jvm(top) and context.thread):
        return None
    headers = attempt(lambda: _bad_headers(context)) or ()
    damage = next(filter(None, (attempt(partial(_placed, context, header)) for header in headers)), None)
    if damage is None and not visits_objects([frame.site for frame in context.frames], context.thread_name):
        return None
    libraries = foreign_libraries(module.path for module in context.process.modules)
    return replace(damage or HeapDamage(), libraries=libraries)


def _bad_headers(context: FaultContext) -> list[int]:
    """Finds addresses in the heap whose class pointer leads to the fault, the likeliest first."""
    objects, pointer, values = context.jvm.objects, context.pointer, list(context.registers)
    if pointer is None:
        return []
    for at in range(min(_FRAMES_SEARCHED, len(context.frames))):
        values += sorted(saved_values(context.process, context.frames, at))
        values += attempt(partial(slots, context.process, context.frames, at)) or ()
    in_heap = [value for value in dict.fromkeys(values) if value % 8 == 0 and objects.in_heap(value)]
    null = objects.decode_klass(bytes(8))

    def leads_to_fault(klass: int) -> bool:
        # One that happens to point at readable memory faults a step later, in a call of a virtual method.
        is_loaded = klass != null and klass in context.registers
        table = attempt(partial(context.jvm.memory.word, klass)) if is_loaded else None
        is_used = any(base is not None and 0 <= pointer - base < _LARGEST_KLASS for base in (klass, table))
        return is_used and not objects.is_klass(klass)

    # The register that had the address may have been reused for the class.
    sizes = {address: attempt(partial(objects.size, address)) for address in filter(objects.is_object, in_heap)}
    following = [address + size for address, size in sizes.items() if size]
    klasses = {address: attempt(partial(objects.klass_of, address)) for address in (*in_heap, *following)}
    bad = [address for address, klass in klasses.items() if klass is not None and leads_to_fault(klass)]
    # Zeros are also what lies past the last object.
    found = [address for address in bad if klasses[address] != null] or [one for one in bad if one in in_heap]
    return found[:_HEADERS_TRIED]


def _placed(context: FaultContext, header: int) -> HeapDamage | None:
    objects = context.jvm.objects
    sound = context.search.last_before(header)
    end = sound + objects.size(sound) if sound else None
    if sound is None or end is None or end > header:  # a stale reference, into the middle of a sound object
        return None
    # Only the class pointer is read, which the fault's address shows anyway. A slim core then needs no more.
    written = context.jvm.memory.read(header + objects.klass_bytes.start, len(objects.klass_bytes))
    if header != end and not any(written):  # it may as well be a stale reference, into memory that is not in use
        return None
    damage = HeapDamage(
        is_zero=not any(written), address=end, after=type_of(objects, sound), is_text=is_printable(written)
    )
    return attempt(lambda: _with_holder(context, damage, sound)) or damage


def _with_holder(context: FaultContext, damage: HeapDamage, oop: int) -> HeapDamage | None:
    jvm, objects = context.jvm, context.jvm.objects
    for thread in context.search.threads_with(oop):
        frames = context.frames_of(thread)
        for at, frame in enumerate(frames[:_HOLDING_FRAMES]):
            values = context.variables(thread, frames, at).values() if frame.is_java else ()
            is_in_slot = frame.site.kind == Kind.INTERPRETED and oop in slots(context.process, frames, at)
            if is_in_slot or any(isinstance(value, Oop) and value == oop for value in values):
                return replace(damage, holder=frame.site.name, holder_thread=thread.name)
    for holder, place in context.search.referring_to(oop):
        is_class = objects.class_name(holder) == "java.lang.Class"
        klass = objects.mirrored(holder) if is_class else objects.klass_of(holder)
        for declarer in [klass] if is_class else objects.fields.lineage(klass):
            for field in objects.fields.declared(declarer).values():
                if field.offset == place - holder and field.is_static == is_class:
                    return replace(damage, holder=f"{jvm.names.klass(declarer)}.{field.name}")
        if objects.class_name(holder).startswith("[L"):
            return replace(damage, holder=type_of(objects, holder))
    return None
