"""What a slim core keeps beyond the bytes that today's walk reads: for debuggers, and for later releases."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.dynamic import DT_DEBUG, read_tags
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Site
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.ranges import pages_of
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.link_map import MAX_LINK_MAP
from dbgplugin.process.process import Process
from dbgplugin.slim.recording import RecordingMemory

MAX_KEPT_STRUCTURE = 4 << 20
_AT_BASE = 7
_PATH_MAX = 4096


def keep_modules(memory: RecordingMemory, process: Process, auxv: Mapping[int, int]) -> None:
    """Keeps what tells a debugger of the libraries: their headers, the vDSO, and the dynamic linker's list."""
    for module in process.modules:
        memory.keep_whole(module.start, module.end if module.path == "[vdso]" else module.start + PAGE_SIZE)
        if not isinstance(module, ElfModule) or module.headers is None:
            continue
        is_linker = module.start == auxv.get(_AT_BASE)
        for segment in module.headers.segments:
            start = module.bias + segment.address
            if segment.type in (elf.PT_NOTE, elf.PT_DYNAMIC, elf.PT_INTERP):
                _keep_whole(memory, start, segment.file_size)
            elif is_linker and segment.flags & elf.PF_W:
                _keep(memory, start, segment.file_size)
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
            memory.vouch(name, len(memory.c_string(name, _PATH_MAX).encode()))


def keep_constant_pages(memory: RecordingMemory, process: Process) -> None:
    """Keeps whole pages of what is only a copy of a library's file. That spares a search for the file."""
    for page in pages_of(memory.ranges()):
        module = process.modules.at(page)
        if isinstance(module, ElfModule) and module.headers:
            offset = page - module.bias
            loads = [load for load in module.headers.loads if -PAGE_SIZE < offset - load.address < load.memory_size]
            if loads and not any(load.flags & elf.PF_W for load in loads):
                memory.keep_whole(page, page + PAGE_SIZE)


def keep_jvm_metadata(memory: RecordingMemory, jvm: Jvm, sites: Iterable[Site]) -> None:
    """Keeps the VMStructs tables and their static fields, and the whole of each thread, method and blob in use."""
    structs = jvm.structs
    for address, size in structs.static_extents():
        _keep_whole(memory, address, size)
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
            _keep_whole(memory, method.address, structs.size_of(vm.METHOD) + 2 * memory.word_size)
            words = structs.field(vm.CONST_METHOD_WORDS)(method.const_method)
            _keep_whole(memory, method.const_method, words * memory.word_size)
            _keep_whole(memory, method.constant_pool, structs.size_of(vm.POOL))
            _keep_whole(memory, method.holder, structs.size_of(vm.INSTANCE_KLASS))
    for blob in filter(None, blobs):
        _keep_whole(memory, blob.address, blob.end - blob.address)
        if blob.is_nmethod and structs.has(vm.NMETHOD_IMMUTABLE_DATA):
            with suppress(TargetError):
                _keep_nmethod_data(memory, structs, blob.address)


def _keep_nmethod_data(memory: RecordingMemory, structs: VmStructs, nmethod: int) -> None:
    """Keeps what newer JVMs get from malloc. Its padding has whatever was freed there, and is left out."""
    start = structs.field(vm.NMETHOD_IMMUTABLE_DATA)(nmethod)
    records = start + structs.field(vm.NMETHOD_RECORDS)(nmethod)
    end = start + structs.field(vm.NMETHOD_IMMUTABLE_SIZE)(nmethod)
    _keep_whole(memory, records, end - records - memory.word_size)
    last_word = end - memory.word_size
    for address in range(last_word, end):
        if (address, address + 1) in memory.reads:
            memory.vouch(last_word, address + 1 - last_word)
    if structs.has(vm.NMETHOD_MUTABLE_DATA):
        _keep(memory, structs.field(vm.NMETHOD_MUTABLE_DATA)(nmethod), structs.field(vm.NMETHOD_MUTABLE_SIZE)(nmethod))


def _keep_whole(memory: RecordingMemory, address: int, size: int) -> None:
    if size <= MAX_KEPT_STRUCTURE:
        memory.keep_whole(address, address + size)


def _keep(memory: RecordingMemory, address: int, size: int) -> None:
    if size <= MAX_KEPT_STRUCTURE:
        memory.keep(address, address + size)
