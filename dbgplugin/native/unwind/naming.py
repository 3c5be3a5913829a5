"""What a native frame is called, and where it is in its source."""

from __future__ import annotations

from dbgplugin.formats.demangle import demangle
from dbgplugin.model.debug_info import SourceLine
from dbgplugin.model.frames import Kind, Site
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Inline
from dbgplugin.process.module import Module


def describe(kind: str, module: Module | None, registers: Registers) -> Site:
    pc = registers.pc
    if module is None:
        return Site(kind, pc)
    is_call = kind == Kind.NATIVE  # nothing called a trampoline, so its pc is no return address
    symbol = module.symbol_at(registers.lookup_pc if is_call else pc)
    source = module.line_at(registers.lookup_pc) if is_call else None
    site = Site(
        kind,
        pc,
        symbol=demangle(symbol.name) if symbol else None,
        symbol_offset=pc - symbol.start if symbol else None,
        module=module.name,
        module_offset=pc - module.start,
        file=source.file if source else None,
        line=source.line if source else None,
        inlines_unread=source is not None,
    )
    # Code that the compiler gave no line may still lie within an inlined call.
    return with_inlines(site, module, registers.lookup_pc) if is_call and module.inlines_are_cheap else site


def with_inlines(site: Site, module: Module, address: int) -> Site:
    """Adds the functions inlined at an address to its site.

    The line table's line is the innermost function's. Each call then gives the line in the function around it.
    """
    calls = module.inlines_at(address)
    if calls is None:
        return site
    places: list[SourceLine | tuple[None, None]] = [
        place or (None, None) for place in (module.line_at(address), *(call.called_at for call in calls))
    ]
    inlines = (Inline(call.name and demangle(call.name), *place) for call, place in zip(calls, places))
    file, line = places[-1]
    return replace(site, file=file, line=line, inlines=tuple(inlines), inlines_unread=False)
