"""What a slim core keeps beyond the bytes that today's walk reads: for debuggers, and for later releases."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.dynamic import DT_DEBUG, read_tags
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Site
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.link_map import MAX_LINK_MAP
from dbgplugin.process.process import Process
from dbgplugin.slim.recording import RecordingMemory

MAX_KEPT_STRUCTURE = 4 << 20
_AT_BASE = 7
_PATH_MAX = 4096
_OUTSIDE_THE_BLOB = (
    (vm.NMETHOD_IMMUTABLE_DATA, vm.NMETHOD_IMMUTABLE_SIZE),
    (vm.NMETHOD_MUTABLE_DATA, vm.NMETHOD_MUTABLE_SIZE),
)


def keep_modules(memory: RecordingMemory, process: Process, auxv: Mapping[int, int]) -> None:
    """Their headers and build-ids, the vDSO, and the dynamic linker's list, from which a debugger learns of them."""
    for module in process.modules:
        memory.keep(module.start, module.end if module.path == "[vdso]" else module.start + PAGE_SIZE)
        if not isinstance(module, ElfModule) or module.headers is None:
            continue
        is_linker = module.start == auxv.get(_AT_BASE)
        for segment in module.headers.segments:
            if segment.type in (elf.PT_NOTE, elf.PT_DYNAMIC, elf.PT_INTERP) or (is_linker and segment.flags & elf.PF_W):
                _keep(memory, module.bias + segment.address, segment.file_size)
        if module.entry and (dynamic := module.headers.segment(elf.PT_DYNAMIC)):
            with suppress(TargetError):
                _keep_link_map(memory, read_tags(memory, module.headers.header, dynamic, module.bias).get(DT_DEBUG))


def _keep_link_map(memory: RecordingMemory, r_debug: int | None) -> None:
    node = memory.words(r_debug, 5)[1] if r_debug else 0
    for _ in range(MAX_LINK_MAP):
        if not node:
            return
        _, name, _, node, _ = memory.words(node, 5)
        with suppress(TargetError):
            memory.c_string(name, _PATH_MAX)


def keep_constant_pages(memory: RecordingMemory, process: Process) -> None:
    """Whole pages of what is only a copy of a library's file: it is no secret, and spares a search for that file."""
    for start, end in memory.ranges():
        module = process.modules.at(start)
        if isinstance(module, ElfModule) and module.headers:
            for load in module.headers.loads:
                if not load.flags & elf.PF_W and 0 <= start - module.bias - load.address < load.file_size:
                    memory.keep(start & -PAGE_SIZE, -(-end & -PAGE_SIZE))


def keep_jvm_metadata(memory: RecordingMemory, jvm: Jvm, sites: Iterable[Site]) -> None:
    """All of the VMStructs tables and their static fields, and the whole of each thread, method and blob in use."""
    structs = jvm.structs
    for address, size in structs.static_extents():
        _keep(memory, address, size)
    with suppress(TargetError):
        for thread in jvm.threads.addresses():
            _keep(memory, thread, structs.size_of(vm.THREAD))
    blobs, methods = set(), set()
    for site in sites:
        with suppress(TargetError):
            methods.add(jvm.methods.at(site.origin.method) if site.origin else None)
            blobs.add(jvm.code.blob_at(site.pc))
    for method in filter(None, methods):
        with suppress(TargetError):
            _keep(memory, method.address, structs.size_of(vm.METHOD) + 2 * memory.word_size)
            words = structs.field(vm.CONST_METHOD_WORDS)(method.const_method)
            _keep(memory, method.const_method, words * memory.word_size)
            _keep(memory, method.constant_pool, structs.size_of(vm.POOL))
            _keep(memory, method.holder, structs.size_of(vm.INSTANCE_KLASS))
    for blob in filter(None, blobs):
        _keep(memory, blob.address, blob.end - blob.address)
        for data, length in _OUTSIDE_THE_BLOB if blob.is_nmethod else ():
            with suppress(TargetError):
                if structs.has(data):
                    _keep(memory, structs.field(data)(blob.address), structs.field(length)(blob.address))


def _keep(memory: RecordingMemory, address: int, size: int) -> None:
    if size <= MAX_KEPT_STRUCTURE:
        memory.keep(address, address + size)
