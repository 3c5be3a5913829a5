"""What the JVM's thread dump says of a class besides its name."""

from __future__ import annotations

from functools import partial

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.records import NamedTuple


class ClassLabels(NamedTuple):
    module: str | None  # such as java.base@21.0.10; None for an unnamed module, and before there were modules
    suffix: str  # what older JVMs append to the name of a lambda's class; newer ones make it part of the name


class Classes:
    """Reads the labels of classes, and caches them for one stop."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._structs = objects.structs
        self._labels: dict[int, ClassLabels] = {}
        self._modules: dict[int, str | None] = {}

    def labels(self, klass: int) -> ClassLabels:
        """Reads a class's labels. They need the Java heap, which a frame does not, so a failure costs no frame."""
        labels = self._labels.get(klass)
        if labels is None:
            or_lose = self._structs.memory.or_lose
            module = or_lose("the modules of classes", partial(self._module_of, klass))
            suffix = or_lose("the suffixes of lambda classes", partial(self._suffix, klass))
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
        loader_data = structs.field(vm.KLASS_LOADER_DATA)(klass)
        flag = structs.optional_field(vm.LOADER_IS_ANONYMOUS)
        if flag:
            return f"/0x{klass:0{2 * structs.memory.word_size}x}" if flag(loader_data) else ""
        if structs.has(vm.NO_HASH_IN_LAMBDA_NAMES) or loader_data == self._loaders_own_data(klass, loader_data):
            return ""
        # JDK 8 appends the mirror's identity hash, which does not exist until something asks for it.
        mark = structs.memory.word(self._objects.mirror(klass))
        mask, unlocked, shift, hash_mask = map(structs.constant, vm.MARK_HASH)
        code = mark >> shift & hash_mask
        return f"/{code}" if code and mark & mask == unlocked else ""

    def _loaders_own_data(self, klass: int, loader_data: int) -> int:
        """Finds the ClassLoaderData of a class's loader, since an anonymous class has one to itself."""
        if loader := self._objects.root(loader_data, vm.LOADER_OBJECT):
            return self._objects.get(loader, "loader_data")
        return self._structs.field(vm.KLASS_LOADER_DATA)(self._objects.fields.lineage(klass)[0])
