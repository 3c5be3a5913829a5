"""What a log holds of the process itself: registers, a little memory, and the memory map."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property

from dbgplugin import arch as arches
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError
from dbgplugin.model.memory import PAGE_SIZE
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.target import MemoryRange
from dbgplugin.readers.crashlog.log import HEX, CrashLog

_REGISTER = re.compile(rf"\b([A-Za-z][A-Za-z0-9]{{0,6}}) {{0,3}}= ?{HEX}\b")
_ROW = re.compile(rf"^(?:=>)?{HEX}: +(.*)", re.MULTILINE)
_ROW_SIZE = 16  # what follows is the same bytes as text, which may look like digits
_UNIT = re.compile("(?:[0-9a-f]{2}){1,8}")
_LINUX_MAPPING = re.compile(
    r"^([0-9a-f]{1,16})-([0-9a-f]{1,16}) ([r-][w-][x-])[ps] ([0-9a-f]{1,16}) \w+:\w+ \d+(?:[ \t]+(.+))?$", re.MULTILINE
)
_LISTED_LIBRARY = re.compile(rf"^{HEX}(?: ?- ?{HEX})?[ \t]+(\S.*)", re.MULTILINE)  # macOS gives no end
_DESCRIBED_ADDRESS = re.compile(
    rf"{HEX}: (?:<offset \w+>|\S{{1,1000}}\+(0x[0-9a-f]{{1,16}}|0)) in (/.{{1,1000}}) at {HEX}$", re.MULTILINE
)
_BOUNDS = re.compile(rf" ?\[{HEX}, ?{HEX}\](?:, +sp={HEX}[, \n])?")
_IN_ONE_METHOD = 1 << 8
_OTHER_NAMES = {
    "aarch64": {"fp": "x29", "lr": "x30", **{f"r{number}": f"x{number}" for number in range(31)}},
    "arm": {"fp": "r11"},
}


class Library(NamedTuple):
    path: str
    start: int
    end: int | None = None

    def holds(self, address: int) -> bool:
        return self.start <= address < (self.end or 0)


class StackBounds(NamedTuple):
    low: int
    high: int
    sp: int | None


class Machine:
    def __init__(self, log: CrashLog) -> None:
        self.log = log
        self.word_size = 4 if log.cpu in ("i386", "arm", "ppc") else 8
        self.system = {"linux": "linux", "bsd": "darwin", "windows": "windows"}.get(log.os or "")

    @cached_property
    def arch(self) -> Arch | None:
        """The descriptor of the log's CPU and system; None where we have no unwinder."""
        with suppress(InputError):
            return arches.by_name(self.log.cpu, self.system) if self.system and self.log.cpu else None
        return None

    @cached_property
    def cpu(self) -> Arch | None:
        """A descriptor of the log's CPU alone, whose registers and instructions are the same under any system."""
        with suppress(InputError):
            return self.arch or arches.by_name(self.log.cpu or "")
        return None

    def register_name(self, register: str) -> str:
        """Gives a register one name, of the several that JDKs and systems have."""
        name = register.lower()
        return _OTHER_NAMES.get(self.log.cpu or "", {}).get(name, name)

    def whole_address(self, digits: str | None) -> int | None:
        """Parses an address, unless it was cut.

        HotSpot pads an address with zeros, so one with fewer digits has been cut.
        """
        return int(digits, 16) if digits and len(digits) >= 2 * self.word_size else None

    @cached_property
    def named_registers(self) -> dict[str, int]:
        found: dict[str, int] = {}
        section = self.log.section("Registers") or self.log.section("General Purpose Registers")
        for name, digits in _REGISTER.findall(section[: 1 << 14]):
            if (value := self.whole_address(digits)) is not None:
                found.setdefault(self.register_name(name), value)
        return found

    @cached_property
    def registers(self) -> dict[int, int]:
        """The logged registers by DWARF number; empty unless pc and sp are known."""
        arch, named = self.cpu, self.named_registers
        sp = self.stack.sp if self.stack else None
        top = re.match(rf" \(sp={HEX}\)", self.log.section("Top of Stack"))
        if arch is None or self.log.pc is None or (top is None and sp is None):
            return {}
        names = {number: self.register_name(name) for number, name in arch.register_names.items()}
        values = {number: named[name] for number, name in names.items() if name in named}
        return {**values, arch.pc: self.log.pc, arch.sp: int(top[1], 16) if top else sp or 0}

    @cached_property
    def is_bad_pc(self) -> bool:
        """Whether the fault was in fetching the instruction, so that nothing has run since the jump."""
        log = self.log
        if log.pc is None or log.error not in ("SIGSEGV", "SIGBUS", "EXCEPTION_ACCESS_VIOLATION"):
            return False
        return log.pc < PAGE_SIZE or bool(re.match(rf".*0x0*{log.pc:x}\b", log.section("siginfo")[:300]))

    @cached_property
    def stack(self) -> StackBounds | None:
        found = _BOUNDS.match(self.log.section("Stack"))
        return found and StackBounds(int(found[1], 16), int(found[2], 16), self.whole_address(found[3]))

    @cached_property
    def top_of_stack(self) -> dict[int, int]:
        return self._dump("Top of Stack", self.word_size)

    @cached_property
    def stack_words(self) -> list[int]:
        return [
            int(word, 16) for word in re.findall(r" ([0-9a-f]{8,16})\b", self.log.section("Top of Stack")[: 1 << 16])
        ]

    @cached_property
    def returns_from_top(self) -> bool:
        """Whether the word at sp points into a library's code, as a return address that was just pushed does."""
        top = self.stack_words[:1]
        return any(m.executable and m.path and m.start <= word < m.end for word in top for m in self.mappings)

    @cached_property
    def instructions(self) -> dict[int, int]:
        return self._dump("Instructions", None)

    def _dump(self, heading: str, unit: int | None) -> dict[int, int]:
        """Parses a dump of memory into bytes by address. What the JVM could not read is question marks."""
        held: dict[int, int] = {}
        is_big_endian = self.cpu is not None and self.cpu.byte_order == ">"
        for start, row in _ROW.findall(self.log.section(heading)[: 1 << 16].rpartition("\n")[0]):
            words = row.split()
            unit = unit or len(row.partition(" ")[0]) // 2 or 1
            for index, word in enumerate(words[: _ROW_SIZE // unit]):
                if len(word) == 2 * unit and _UNIT.fullmatch(word):
                    data = bytes.fromhex(word)
                    held.update(enumerate(data if is_big_endian else data[::-1], int(start, 16) + index * unit))
        return held

    @cached_property
    def _map(self) -> str:
        return self.log.section("Dynamic libraries").rpartition("\n")[0]

    @cached_property
    def mappings(self) -> list[MemoryRange]:
        """The mappings that the log lists. Only Linux lists them all."""
        rows = _LINUX_MAPPING.findall(self._map)
        return [
            MemoryRange(int(start, 16), int(end, 16), path or None, int(offset, 16), "x" in permissions, permissions)
            for start, end, permissions, offset, path in rows
        ]

    @property
    def has_whole_map(self) -> bool:
        return bool(self.mappings) and self.log.has_all_of("Dynamic libraries")

    @cached_property
    def libraries(self) -> list[Library]:
        """The libraries whose place the log gives."""
        found: list[Library] = []
        runnable = set()
        for mapping in self.mappings:
            if mapping.path and mapping.path.startswith("/"):
                if found and found[-1].path == mapping.path and (mapping.file_offset or mapping.start == found[-1].end):
                    found[-1] = found[-1]._replace(end=mapping.end)
                else:
                    found.append(Library(mapping.path, mapping.start - mapping.file_offset, mapping.end))
                if mapping.executable or ".so" in mapping.path:  # under qemu-user, no mapping is executable
                    runnable.add(found[-1].start)
        found = [library for library in found if library.start in runnable]
        for start, end, path in _LISTED_LIBRARY.findall(self._map):
            found.append(Library(path, int(start, 16), int(end, 16) if end else None))
        described = (Library(path, int(start, 16)) for _, _, path, start in self._described)
        return list({library.start: library for library in (*described, *found)}.values())

    def library_at(self, address: int) -> Library | None:
        return next((library for library in self.libraries if library.holds(address)), None)

    @property
    def symbol_starts(self) -> list[int]:
        """The starts of the symbols that registers and stack slots point into."""
        return [int(address, 16) - int(offset, 16) for address, offset, _, _ in self._described if offset]

    @cached_property
    def _described(self) -> list[tuple[str, str, str, str]]:
        sections = map(self.log.pointees, ("Register", "Stack slot"))
        return _DESCRIBED_ADDRESS.findall("\n".join(sections).rpartition("\n")[0])

    @cached_property
    def code_cache(self) -> list[range]:
        bounds = re.findall(rf"^bounds \[{HEX}, {HEX}, {HEX}\]", self.log.text, re.MULTILINE)
        return [range(int(low, 16), int(high, 16)) for low, _, high in bounds[:8]]

    def is_generated(self, pc: int) -> bool:
        """Whether it is in the code cache. A log that was cut before its bounds may still have a place close by."""
        if self.code_cache:
            return any(pc in code for code in self.code_cache)
        known = re.findall(rf"^J .* @ {HEX} \[|{HEX} is at (?:code_begin|entry_point)\+", self.log.text, re.MULTILINE)
        return any(abs(pc - int(method or described, 16)) < _IN_ONE_METHOD for method, described in known)

    @property
    def java_heap(self) -> range:
        found = re.match(rf"{HEX}, size: (\d{{1,10}}) MB", self.log.line("[Hh]eap address:") or "")
        return range(int(found[1], 16), int(found[1], 16) + (int(found[2]) << 20)) if found else range(0)
