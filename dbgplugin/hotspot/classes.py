"""What the JVM's thread dump says of a class besides its name."""

from __future__ import annotations

from dbgplugin.hotspot.objects import LOCK_BITS, Objects
from dbgplugin.model.errors import TargetError

_UNLOCKED = 1


def module_of(objects: Objects, klass: int) -> str | None:
    """Such as java.base@21.0.10; None for an unnamed module, and before there were modules."""
    try:
        module = objects.get_optional(objects.mirror(klass), "module")
        name = module and objects.get(module, "name")
        if not module or not name:
            return None
        descriptor = objects.get(module, "descriptor")
        version = descriptor and objects.get(descriptor, "version")
        return objects.string(name) + (f"@{objects.string(objects.get(version, 'version'))}" if version else "")
    except TargetError:
        return None


def anonymous_suffix(objects: Objects, klass: int) -> str:
    """What older JVMs append to the name of a lambda's class. Newer ones make it part of the name."""
    structs = objects.structs
    try:
        loader_data = structs.field("InstanceKlass::_class_loader_data")(klass)
        flag = structs.optional_field("ClassLoaderData::_is_anonymous", "ClassLoaderData::_is_unsafe_anonymous")
        if flag:
            return f"/0x{klass:0{2 * structs.memory.word_size}x}" if flag(loader_data) else ""
        if structs.has("Klass::_class_loader_data") or loader_data == _loaders_own_data(objects, klass, loader_data):
            return ""
        # The suffix is the mirror's identity hash, which does not exist until something asks for it.
        mark = structs.memory.word(objects.mirror(klass))
        code = mark >> structs.constant("markOopDesc::hash_shift") & structs.constant("markOopDesc::hash_mask")
        return f"/{code}" if code and mark & (LOCK_BITS | 4) == _UNLOCKED else ""
    except TargetError:
        return ""


def _loaders_own_data(objects: Objects, klass: int, loader_data: int) -> int:
    """An anonymous class has a ClassLoaderData to itself."""
    if loader := objects.root(loader_data, "ClassLoaderData::_class_loader"):
        return objects.get(loader, "loader_data")
    return objects.structs.field("InstanceKlass::_class_loader_data")(objects.fields.lineage(klass)[0])
