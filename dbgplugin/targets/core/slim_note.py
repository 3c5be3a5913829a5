"""The note that makes an ELF core a slim one. Users keep these files, so every release must read every earlier format.

It is JSON. A reader ignores keys that it does not know, so `format` rises only when an old reader would go wrong.
"""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from itertools import repeat
from typing import Any, TypeVar

from dbgplugin.model.debug_info import FileFacts, InlinedCall, SourceLine, Symbol, UnwindTable
from dbgplugin.model.errors import InputError
from dbgplugin.model.records import dataclass
from dbgplugin.model.target import MemoryRange

FORMAT = 1

Value = TypeVar("Value")


@dataclass
class SlimNote:
    held: list[tuple[int, int]]  # start and end of the bytes that are the process's; the rest of a segment is filler
    mappings: list[MemoryRange]
    modules: dict[int, FileFacts]  # by start
    warnings: list[str]  # of the walk of the original
    redacted: bool = False  # whether `held` has filler in place of data on the stacks
    observations: dict[str, Any] | None = None
    has_whole_map: bool = True

    def encode(self) -> bytes:
        modules = [
            {
                "start": start,
                "symbols": [(address, *symbol) for address, symbol in sorted(facts.symbols.items())],
                "lines": [(address, *line) for address, line in sorted(facts.lines.items())],
                "addresses": sorted(facts.addresses.items()),
                "tables": [
                    (kind, table.address, table.size, [(at, b64encode(b).decode()) for at, b in table.pieces.items()])
                    for kind, table in facts.tables.items()
                ],
                "inlines": sorted(facts.inlines.items()),
                "inlines_are_cheap": facts.inlines_are_cheap,
            }
            for start, facts in sorted(self.modules.items())
        ]
        mappings = [(m.start, m.end, m.path, m.file_offset, m.executable) for m in self.mappings]
        note = {
            "format": FORMAT,
            "held": self.held,
            "mappings": mappings,
            "permissions": [mapping.permissions for mapping in self.mappings],
            "modules": modules,
            "warnings": self.warnings,
            "redacted": self.redacted,
            "observations": self.observations,
            "has_whole_map": self.has_whole_map,
        }
        return json.dumps(note, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, data: bytes, path: str) -> SlimNote:
        try:
            note = json.loads(data)
            if _whole(note["format"]) > FORMAT:
                raise InputError(f"{path} is a slim core of format {note['format']}", "upgrade jstack-walk to read it")
            mappings = map(_mapping, note["mappings"], note.get("permissions") or repeat(None))
            return cls(
                sorted((_whole(start), _whole(end)) for start, end in note["held"]),
                sorted(mappings, key=lambda mapping: mapping.start),
                {_whole(module["start"]): _facts(module) for module in note["modules"]},
                [_checked(warning, str) for warning in note["warnings"]],
                _checked(note.get("redacted", False), bool),
                None if note.get("observations") is None else _checked(note["observations"], dict),
                _checked(note.get("has_whole_map", True), bool),
            )
        except (ValueError, TypeError, LookupError, RecursionError):
            raise InputError(f"{path} is a slim core whose note is damaged", "copy it again") from None


def _checked(value: Any, kind: type[Value]) -> Value:
    if not isinstance(value, kind):
        raise TypeError(value)
    return value


def _whole(value: Any) -> int:
    if not 0 <= _checked(value, int) <= 1 << 64:
        raise ValueError(value)
    return int(value)


def _mapping(row: Any, modes: Any) -> MemoryRange:
    start, end, path, offset, executable = row
    path = None if path is None else _checked(path, str)
    modes = None if modes is None else _checked(modes, str)
    return MemoryRange(_whole(start), _whole(end), path, _whole(offset), executable and bool(executable), modes)


def _facts(module: Any) -> FileFacts:
    return FileFacts(
        {_whole(address): Symbol(_checked(name, str), _whole(start)) for address, name, start in module["symbols"]},
        {_whole(address): SourceLine(_checked(file, str), _whole(line)) for address, file, line in module["lines"]},
        {_checked(name, str): _whole(address) for name, address in module["addresses"]},
        {
            kind: UnwindTable(_whole(address), _whole(size), {_whole(at): b64decode(text) for at, text in pieces})
            for kind, address, size, pieces in module["tables"]
        },
        {_whole(address): tuple(map(_inlined_call, calls)) for address, calls in module.get("inlines", ())},
        None if (is_cheap := module.get("inlines_are_cheap")) is None else _checked(is_cheap, bool),
    )


def _inlined_call(row: Any) -> InlinedCall:
    name, place = row
    called_at = None if place is None else SourceLine(_checked(place[0], str), _whole(place[1]))
    return InlinedCall(None if name is None else _checked(name, str), called_at)
