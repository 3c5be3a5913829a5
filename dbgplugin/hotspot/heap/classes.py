"""What the JVM's thread dump says of a class besides its name."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.model.errors import attempt


class ClassLabels(NamedTuple):
    module: str | None  # such as java.base@21.0.10; None for an unnamed module, and before there were modules
    suffix: str  # what older JVMs append to the name of a lambda's class; newer ones make it part of the name


class Classes:
    """The caches live for one stop."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._structs = objects.structs
        self._labels: dict[int, ClassLabels] = {}
        self._modules: dict[int, str | None] = {}

    def resumed(self) -> None:
        self._labels.clear()
        self._modules.clear()

    def labels(self, klass: int) -> ClassLabels:
        """These need the Java heap, which a frame does not: what cannot be read is left out."""
        labels = self._labels.get(klass)
        if labels is None:
            module, suffix = attempt(partial(self._module_of, klass)), attempt(partial(self._suffix, klass))
            labels = self._labels[klass] = ClassLabels(module, suffix or "")
        return labels

    def _module_of(self, klass: int) -> str | None:
        module = self._objects.get_optional(self._objects.mirror(klass), "module")
        if module and module not in self._modules:
            self._modules[module] = self._module_name(module)
        return self._modules.get(module or 0)

    def _module_name(self, module: int) -> str | None:
        get, string = self._objects.get, self._objects.string
        name, descriptor = get(module, "name"), get(module, "descriptor")
        if not name:
            return None
        version = descriptor and get(descriptor, "version")
        return string(name) + (f"@{string(get(version, 'version'))}" if version else "")

    def _suffix(self, klass: int) -> str:
        structs = self._structs
        loader_data = structs.field("InstanceKlass::_class_loader_data")(klass)
        flag = structs.optional_field("ClassLoaderData::_is_anonymous", "ClassLoaderData::_is_unsafe_anonymous")
        if flag:
            return f"/0x{klass:0{2 * structs.memory.word_size}x}" if flag(loader_data) else ""
        if structs.has("Klass::_class_loader_data") or loader_data == self._loaders_own_data(klass, loader_data):
            return ""
        # JDK 8 appends the mirror's identity hash, which does not exist until something asks for it.
        mark = structs.memory.word(self._objects.mirror(klass))
        mask, unlocked, shift, hash_mask = (
            structs.constant(f"markOopDesc::{name}")
            for name in ("biased_lock_mask", "unlocked_value", "hash_shift", "hash_mask")
        )
        code = mark >> shift & hash_mask
        return f"/{code}" if code and mark & mask == unlocked else ""

    def _loaders_own_data(self, klass: int, loader_data: int) -> int:
        """An anonymous class has a ClassLoaderData to itself."""
        if loader := self._objects.root(loader_data, "ClassLoaderData::_class_loader"):
            return self._objects.get(loader, "loader_data")
        return self._structs.field("InstanceKlass::_class_loader_data")(self._objects.fields.lineage(klass)[0])
