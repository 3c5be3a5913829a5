"""Finds the libraries that a log names, and holds each against the log, which has no build-id to vouch for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from itertools import chain

from dbgplugin.formats.files import File
from dbgplugin.model.descriptor import Arch, LibraryFormat
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.memory import PAGE_SIZES
from dbgplugin.model.names import base_name
from dbgplugin.model.options import FileSearch
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.report import Frame
from dbgplugin.model.target import MemoryRange
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.paths import follows_call
from dbgplugin.native.unwind.signal_frames import layout_at
from dbgplugin.process.locate import Locator
from dbgplugin.process.process import Process
from dbgplugin.readers.crashlog.machine import Library, Machine
from dbgplugin.readers.crashlog.options import class_path
from dbgplugin.readers.crashlog.target import Image, LoggedProcess, place

_TELLING_BYTES = 16  # that are not zero
_LARGEST_TEXT_SEARCH = 1 << 27
_TELLING_CALLS = 3
_WITNESSES = 200


class Match(Enum):
    SAME = auto()  # it has the bytes that the log holds
    UNCHECKED = auto()  # the log holds none of its bytes, and nothing else speaks against it
    DIFFERENT = auto()
    DAMAGED = auto()
    MISSING = auto()


class Found(NamedTuple):
    match: Match
    image: Image | None = None
    cause: str | None = None  # of the damage


def is_return_address(process: Process, address: int) -> bool:
    decoder = decoder_for(process.arch.name)
    if decoder is None or follows_call(decoder, process.memory, address):
        return True
    return layout_at(process.memory, Registers(address, 0, None, Via.CFI)) is not None


def may_be_interrupted(dll: str) -> bool:
    """Whether a frame in this DLL may stand at a system call from which Windows has called back."""
    return owner_of(dll) in (Owner.KERNEL, Owner.WINDOWS)


def _calls(frames: Sequence[Frame]) -> set[int]:
    return {frame.pc for frame in frames if not frame.guess}


def _are_telling(library: Library, frames: Sequence[Frame]) -> bool:
    """Whether a DLL of the logged size, with a call before each of these frames, can only be the logged one."""
    return library.end is not None and len(_calls(frames)) >= _TELLING_CALLS


def _jumped_to(process: Process, address: int) -> int | None:
    """Finds where a jump at an address leads. An export may be one, and a PDB then names what it leads to."""
    decoder = decoder_for(process.arch.name)
    return attempt(lambda: decoder.decode(process.memory, address).target) if decoder else None


class LibraryFinder:
    def __init__(self, machine: Machine, arch: Arch, search: FileSearch) -> None:
        self._machine = machine
        self._arch = arch
        self._search = search
        self._locator = Locator(search, lambda text: None, class_path=partial(class_path, machine.log))

    def find(self, library: Library, frames: Sequence[Frame]) -> Found:
        """Finds the file of the build that was loaded. `frames` are the log's own in that library, each with its pc."""
        outcome = Found(Match.MISSING)
        is_dll, locator = self._arch.library_format is LibraryFormat.PE, self._locator
        mapping = MemoryRange(library.start, library.start, library.path)
        for file in locator.windows_candidates(library.path) if is_dll else locator.candidates(mapping):
            found = self._try(file, library, frames)
            if found.image:
                return found
            outcome = outcome if outcome.match is Match.DIFFERENT else found
        # One that was unpacked from a jar had a random name. Only its bytes can vouch for another.
        is_checkable = frames and (frames[0].pc == self._machine.log.pc or (is_dll and _are_telling(library, frames)))
        others = chain(
            self._locator.under_other_names(None), self._locator.in_jars(base_name(library.path), self._arch)
        )
        for file in others if is_checkable else ():
            if (found := self._try(file, library, frames)).match is Match.SAME:
                return found
        return outcome

    def _try(self, file: File, library: Library, frames: Sequence[Frame]) -> Found:
        try:
            image = place(file, library, self._arch)._replace(path=file.lasting_path)
            same_bytes = self._has_logged_bytes(image, library, frames)
            if same_bytes is False or not self._has_logged_layout(image, library):
                return Found(Match.DIFFERENT)
            process = Process(LoggedProcess(self._machine, self._arch, [image]), self._search)
            if image.dll:
                return self._try_dll(process, image, library, frames[:_WITNESSES], bool(same_bytes))
            if not self._has_logged_places(process, image, frames[:_WITNESSES], bool(same_bytes)):
                return Found(Match.DIFFERENT)
            return Found(Match.SAME if same_bytes else Match.UNCHECKED, image)
        except TargetError as error:
            if self._arch.library_format is LibraryFormat.PE:
                return Found(Match.DAMAGED, cause=f"{file.path} is not used: {error.cause}")
            return Found(Match.DIFFERENT)

    def _try_dll(
        self, process: Process, image: Image, library: Library, frames: Sequence[Frame], is_vouched: bool
    ) -> Found:
        """Holds a DLL against the log's frames, which Windows found by unwind data, and named by exports or a PDB."""
        module = next(iter(process.modules))
        for frame in frames:
            # A name with a line is a PDB's, and may be that of a static function as well as of an export.
            if frame.symbol and frame.symbol_offset is not None and not frame.file:
                exported = attempt(partial(module.address_of, frame.symbol))
                start = frame.pc - frame.symbol_offset
                if exported and start not in (exported, _jumped_to(process, exported)):
                    return Found(Match.DIFFERENT)
        calls = [is_return_address(process, pc) for pc in _calls(frames) - {self._machine.log.pc}]
        is_right = 2 * sum(calls) >= len(calls) if may_be_interrupted(module.name) else all(calls)
        if not (is_vouched or is_right):
            return Found(Match.DIFFERENT)
        return Found(Match.SAME if is_vouched or _are_telling(library, frames) else Match.UNCHECKED, image)

    def _has_logged_bytes(self, image: Image, library: Library, frames: Sequence[Frame]) -> bool | None:
        """Whether the file has the bytes that the log shows; None where the log has too few to tell."""
        log, telling = self._machine.log, 0
        if log.pc is not None and (part := image.part_at(log.pc)) and part.executable:
            held = {at: byte for at, byte in self._machine.instructions.items() if 0 <= at - part.start < part.size}
            if any(image.read(part.offset + at - part.start, 1)[0] != byte for at, byte in held.items()):
                return False
            telling = sum(map(bool, held.values()))
        elif frames and frames[0].pc == log.pc and not image.part_at(frames[0].pc):
            return None if self._machine.is_bad_pc else False  # a bad one may lie in its .bss, which no file holds
        if owner_of(base_name(library.path)) is Owner.JVM and log.build.release:
            # The log's last line is a constant of the JVM, with the time of its build.
            banner = (log.line("vm_info:") or "").encode()
            if banner and any(banner in data for data in _contents(image)):
                return True
            if not any(log.build.release.encode() in data for data in _contents(image)):
                return False
        return True if telling >= _TELLING_BYTES else None

    def _has_logged_layout(self, image: Image, library: Library) -> bool:
        """Whether its code, and the whole of it, would take the pages that they took."""
        if image.dll:
            return library.end in (None, image.dll.end)
        own = range(library.start, library.end or 0)
        mapped = [m for m in self._machine.mappings if m.path == library.path and m.start in own]
        if not self._machine.has_whole_map or not mapped:
            return True
        code_end = max((mapping.end for mapping in mapped if mapping.executable), default=0)
        ends = [
            max((part.start + part.size for part in image.parts if part.executable), default=0),
            max(part.start + part.size for part in image.parts),
        ]
        rounded = ([end + -end % page for end in ends] for page in PAGE_SIZES)
        return any(code_end in (code, 0) and whole == mapped[-1].end for code, whole in rounded)

    def _has_logged_places(self, process: Process, image: Image, frames: Sequence[Frame], is_vouched: bool) -> bool:
        """Whether functions start, and calls end, where the log has them."""
        named = (frame.pc - frame.symbol_offset for frame in frames if frame.symbol_offset is not None)
        for start in filter(image.part_at, chain(named, self._machine.symbol_starts[:_WITNESSES])):
            module = process.modules.at(start)
            symbol = module.symbol_at(start) if module else None
            if symbol and symbol.start != start & self._arch.code_pointer_mask:
                return False
        # A guess may be some other word than a return address, and the JVM's own first frame is none.
        calls = [is_return_address(process, frame.pc) for frame in frames if frame.pc != self._machine.log.pc]
        return is_vouched or 2 * sum(calls) >= len(calls)


def _contents(image: Image) -> Iterator[bytes]:
    """Yields the parts of a library that hold its constants.

    Constants lie in a segment of their own, or else with the code.
    """
    for part in sorted(image.parts, key=lambda part: part.executable):
        with suppress(TargetError):
            yield image.read(part.offset, min(part.size, _LARGEST_TEXT_SEARCH))
