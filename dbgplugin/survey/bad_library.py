"""Finds a library that was rewritten or unloaded under a process, or that was left with a symbol unbound."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from dbgplugin.formats.elf import headers as elf
from dbgplugin.formats.elf.dynamic import DT_STRTAB, MAX_DYNAMIC_SIZE, parse_tags
from dbgplugin.model.errors import attempt
from dbgplugin.model.kinds import LibraryState, RegionKind
from dbgplugin.model.names import base_name
from dbgplugin.model.owners import Owner, is_loader, owner_of
from dbgplugin.model.report import BadLibrary, Evidence
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.peeking import peek
from dbgplugin.process.process import Process
from dbgplugin.survey.fault import Fault

_FRAMES_INVOLVED = 4
_CALL, _CALL_SIZE = 0xE8, 5
_JUMP_THROUGH_SLOT = b"\xff\x25"
_STUB_SIZE = 16
# Where in a 16-byte stub a call goes before its symbol is bound. x86's older stubs begin with the jump itself.
_STUB_ENTRIES = {"x86_64": (0, 6), "i386": (0, 6), "aarch64": (0,)}
_STUB_OFFSETS = range(0x400, 1 << 26)
_NEAR_A_LIBRARY = 1 << 28


def find_bad_library(process: Process, fault: Fault, evidence: Evidence) -> BadLibrary | None:
    assert fault.signal
    pc, address = fault.frames[0].registers.pc, fault.signal.address or 0
    every = [module for module in process.modules if isinstance(module, ElfModule)]
    nearest = (process.modules.at(frame.registers.lookup_pc) for frame in fault.frames[:_FRAMES_INVOLVED])
    involved = [module for module in dict.fromkeys(nearest) if isinstance(module, ElfModule)]
    is_stub = pc == address and may_be_stub_offset(pc, process.arch.name)
    # The loader reads every library's tables, and a tail call leaves no frame.
    suspects = every if is_stub or any(is_loader(module.name) for module in involved[:1]) else []
    suspects = [module for module in dict.fromkeys([*involved, *suspects]) if _is_loaded_code(process, module)]
    libc = next((module for module in every if owner_of(module.name) is Owner.LIBC), None)
    shows_relocation = libc is not None and _is_relocated(process, libc) is True
    for module in suspects if shows_relocation else ():
        if _is_relocated(process, module) is False:
            return BadLibrary(LibraryState.REWRITTEN, module.name)
    if pc != address:
        return None
    if pc == 0 and involved and process.arch.name == "x86_64":
        symbol = attempt(lambda: _called_symbol(process, involved[0], fault))
        return BadLibrary(LibraryState.UNBOUND, involved[0].name, symbol) if symbol else None
    if is_stub:
        return None if shows_relocation else next(filter(None, map(partial(_unbound, process, pc), suspects)), None)
    is_unmapped = evidence.region is not None and evidence.region.kind is RegionKind.UNMAPPED
    is_gone = is_unmapped and is_among_libraries(pc, (module.start for module in every))
    return BadLibrary(LibraryState.UNLOADED) if is_gone else None


def find_unloaded_dll(process: Process, fault: Fault) -> BadLibrary | None:
    """Finds the DLL that a call went to, among those that a minidump lists as unloaded."""
    pc = fault.frames[0].registers.pc
    if fault.signal is None or fault.signal.address != pc or process.modules.at(pc):
        return None
    names = {base_name(one.path or "") for one in process.target.unloaded if one.start <= pc < one.end}
    # Several may have lain there in turn.
    return BadLibrary(LibraryState.UNLOADED, None if len(names) > 1 else names.pop() or None) if names else None


def _is_loaded_code(process: Process, module: ElfModule) -> bool:
    """Whether the loader put it there. A profiler may map a library only to read its names."""
    mappings = (mapping for mapping in process.modules.files if module.start <= mapping.start < module.end)
    return not module.path.startswith("[") and any(mapping.executable for mapping in mappings)


def _is_relocated(process: Process, module: ElfModule) -> bool | None:
    """Whether its dynamic section holds addresses, as glibc leaves it. Writing over the file puts offsets back."""
    headers = module.held_headers
    dynamic = headers.segment(elf.PT_DYNAMIC) if headers else None
    if headers is None or dynamic is None or not dynamic.flags & elf.PF_W:
        return None
    start, size = module.bias + dynamic.address, min(dynamic.file_size, MAX_DYNAMIC_SIZE)
    # The file, which stands in for pages that a core lacks, is never relocated.
    if not any(at == start and len(data) == size for at, data in peek(process, start, start + size)):
        return None
    strings = parse_tags(headers.header, process.memory.read(start, size)).get(DT_STRTAB, 0)
    return module.start <= strings < module.end


def _slots(process: Process, module: ElfModule) -> Iterator[tuple[int, int]]:
    """Gives what each slot that a stub jumps through holds, and the index of its symbol."""
    for slot, index in module.imports():
        yield process.memory.word(slot), index


def _unbound(process: Process, pc: int, module: ElfModule) -> BadLibrary | None:
    """Finds the slot that sent a call to `pc`. musl leaves one as the file has it when its symbol is missing."""
    slots = attempt(lambda: list(_slots(process, module))) or []
    indexes = [index for value, index in slots if value == pc]
    if not indexes:
        return None
    if all(value < module.end - module.start for value, _ in slots):
        return BadLibrary(LibraryState.UNRELOCATED, module.name)
    return BadLibrary(LibraryState.UNBOUND, module.name, module.import_name(indexes[0]) if len(indexes) == 1 else None)


def _called_symbol(process: Process, module: ElfModule, fault: Fault) -> str | None:
    """Names the function whose stub was called. The slot of a weak symbol that nothing defines is null."""
    memory, returns_to = process.memory, fault.frames[1].registers.pc
    if memory.read(returns_to - _CALL_SIZE, 1)[0] != _CALL:
        return None
    stub = returns_to + memory.i32(returns_to - 4)
    at = memory.read(stub, _STUB_SIZE).find(_JUMP_THROUGH_SLOT)
    if at not in (0, 1, 4, 5):  # after endbr64, bnd, both or neither
        return None
    wanted = stub + at + 6 + memory.i32(stub + at + 2)
    index = next((index for slot, index in module.imports() if slot == wanted), None)
    return None if index is None or memory.word(wanted) else module.import_name(index)


def may_be_stub_offset(address: int, cpu: str | None) -> bool:
    """Whether a call may have gone to a stub of the linker's without its library's base being added."""
    return address in _STUB_OFFSETS and address % 16 in _STUB_ENTRIES.get(cpu or "", ())


def is_among_libraries(address: int, starts: Iterable[int]) -> bool:
    """Whether it lies where libraries are loaded, which in a 64-bit space no stray value does by chance."""
    return address >= 1 << 32 and any(abs(address - start) < _NEAR_A_LIBRARY for start in starts)
