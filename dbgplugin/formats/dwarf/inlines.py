"""The calls that were inlined at an address. pyelftools decodes the few entries that an outline points to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dbgplugin.formats.demangle import demangle
from dbgplugin.formats.dwarf.lines import LineFinder
from dbgplugin.formats.dwarf.outline import Code
from dbgplugin.formats.dwarf.units import Units
from dbgplugin.formats.elf.symbols import MAX_SYMBOL_NAME
from dbgplugin.formats.structures import DebugFile
from dbgplugin.model.debug_info import InlinedCall
from dbgplugin.model.errors import CorruptError, ReadError, TargetError

_MAX_REFERENCES = 8  # from a call to the declaration of its function
_MAX_SCOPES = 32
_SHARED_FORMS = ("DW_FORM_GNU_ref_alt", "DW_FORM_ref_sup4", "DW_FORM_ref_sup8")
_SPLIT = ("DW_AT_dwo_name", "DW_AT_GNU_dwo_name")


class InlineFinder:
    def __init__(self, image: DebugFile, shared: DebugFile | None, lines: LineFinder) -> None:
        self._units = Units(image, Units(shared) if shared else None)
        self._lines = lines
        self._ranges: dict[int, list[tuple[int, int]]] = {}

    def at(self, address: int) -> tuple[InlinedCall, ...]:
        """Lists the calls inlined at an address, innermost first."""
        try:
            return tuple(self._outermost_first(address))[::-1]
        except TargetError:
            raise
        except Exception as error:  # pyelftools meets damage with errors of every kind
            raise CorruptError(f"its .debug_info is damaged ({type(error).__name__})") from error

    def _outermost_first(self, address: int) -> Iterator[InlinedCall]:
        found = self._lines.unit_at(address)
        if found is None:
            return
        table, source_line = found
        for unit in self._units.with_line_table(table, self._lines.table_offsets):
            if any(name in unit.get_top_DIE().attributes for name in _SPLIT):
                raise ReadError("they are in a .dwo file, which is not read", "build without -gsplit-dwarf")
            code = self._covering(unit, self._units.outline(unit).functions, address)
            while code and (code := self._covering(unit, code.calls, address)):
                call = unit.get_DIE_from_refaddr(code.offset)
                file, line = call.attributes.get("DW_AT_call_file"), call.attributes.get("DW_AT_call_line")
                place = source_line(file.value, line.value) if file and line else None
                yield InlinedCall(_name(self._units, call), place)

    def _covering(self, unit: Any, candidates: list[Code], address: int) -> Code | None:
        for code in candidates:
            if code.offset not in self._ranges:
                ranges = list(_ranges(unit.get_DIE_from_refaddr(code.offset)))
                self._ranges[code.offset] = [(low, high) for low, high in ranges if low > 1]  # 0 and 1: dropped
            if any(low <= address < high for low, high in self._ranges[code.offset]):
                return code
        return None


def _ranges(entry: Any) -> Iterator[tuple[int, int]]:
    low, high, listed = map(entry.attributes.get, ("DW_AT_low_pc", "DW_AT_high_pc", "DW_AT_ranges"))
    if listed:
        unit_start = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
        base, is_dropped = unit_start.value if unit_start else 0, False
        for row in entry.dwarfinfo.range_lists().get_range_list_at_offset(listed.value, entry.cu):
            if "base_address" in row._fields:
                base, is_dropped = row.base_address, row.base_address <= 1
            elif row.is_absolute:
                yield row.begin_offset, row.end_offset
            elif not is_dropped:
                yield base + row.begin_offset, base + row.end_offset
    elif low and high:
        yield low.value, high.value + (0 if high.form.startswith("DW_FORM_addr") else low.value)


def _name(units: Units, entry: Any, depth: int = 0) -> str | None:
    """Names a function, by its scopes if it is private to its file, since gcc then gives it no linker's name."""
    name = None
    for _ in range(_MAX_REFERENCES):
        attributes = entry.attributes
        if linked := attributes.get("DW_AT_linkage_name") or attributes.get("DW_AT_MIPS_linkage_name"):
            return demangle(_text(linked)) if depth else _text(linked)
        name = name or attributes.get("DW_AT_name")
        reference = attributes.get("DW_AT_abstract_origin") or attributes.get("DW_AT_specification")
        if reference is None:
            break
        offset = reference.value
        if reference.form in _SHARED_FORMS and units.shared:
            units = units.shared
        elif reference.form != "DW_FORM_ref_addr":
            offset += entry.cu.cu_offset
        entry = units.holding(offset).get_DIE_from_refaddr(offset)
    if name is None and depth == 0:
        return None
    own = _text(name) if name else "(anonymous namespace)" if entry.tag == "DW_TAG_namespace" else "(unnamed)"
    scope = units.outline(entry.cu).scopes.get(entry.offset) if depth < _MAX_SCOPES else None
    return f"{_name(units, entry.cu.get_DIE_from_refaddr(scope), depth + 1)}::{own}" if scope else own


def _text(attribute: Any) -> str:
    return str(attribute.value[:MAX_SYMBOL_NAME].decode(errors="replace"))
