"""A macOS core as a Target, whether the kernel or lldb wrote it."""

from __future__ import annotations

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from dbgplugin.arch import darwin, unsupported
from dbgplugin.formats.files import File
from dbgplugin.formats.macho.core import SLIM_NOTE, CoreCommands, ListedImage, thread_state
from dbgplugin.formats.macho.headers import Image, reader_from
from dbgplugin.model.errors import CorruptError, ReadError, TargetError, attempt
from dbgplugin.model.names import first_few
from dbgplugin.model.options import FileSearch
from dbgplugin.model.owners import is_in_shared_cache
from dbgplugin.model.target import MemoryRange, OsThread
from dbgplugin.process import dyld
from dbgplugin.process.locate import HOW_TO_SUPPLY, Locator
from dbgplugin.process.macho_files import images_in
from dbgplugin.targets.core.core_file import Core
from dbgplugin.targets.core.slim_core import SlimCore

_SAVE_ALL = "save one with lldb's 'process save-core --style full'"
_SKIPPED = "the arm64 kernel leaves a whole region out of a core if its first page was never touched"
_TO_KEEP = f"run the JVM with -XX:+AlwaysPreTouch -Xshare:off, which helps in part, or {_SAVE_ALL}"


class MachOCore(Core):
    """A macOS core, which records no pid or signal. Threads without ids are numbered from 0, as lldb does."""

    _get_whole_core = "check the free disk space, or copy it again"

    def __init__(self, file: File, search: FileSearch) -> None:
        super().__init__(file, search)
        try:
            self.commands = commands = CoreCommands(file.read, file.size)
        except TargetError as error:
            raise self._unreadable(error) from error
        arch = next((arch for arch in darwin.ARCHES if darwin.MACH_CPU_TYPES[arch.name] == commands.cpu_type), None)
        if arch is None:
            raise unsupported(f"Mach-O CPU type {commands.cpu_type:#x}")
        bits = commands.address_bits() if arch.link is not None else None
        self.arch = arch.with_code_pointer_mask((1 << bits) - 1) if bits else arch
        self.slim_note = commands.note(SLIM_NOTE)
        self._hold(commands.loads)
        self._states = dict(zip(commands.thread_ids() or range(len(commands.threads)), commands.threads))
        self._threads = list(map(OsThread, self._states))
        self._headers: dict[int, bytes] = {}  # those that the core leaves out, from files
        self._check_size(commands.whole_size, "load commands")
        if commands.damage:
            self.warnings.append(f"{commands.damage}, so threads and memory may be missing")

    def general_state(self, tid: int) -> bytes | None:
        return thread_state(self._states.get(tid, b""), *darwin.THREAD_STATE_FLAVORS[self.arch.name])

    def registers(self, tid: int) -> Mapping[int, int]:
        numbers = darwin.CONTEXT_REGISTERS[self.arch.name].numbers
        try:
            values = struct.unpack_from(f"<{len(numbers)}Q", self.general_state(tid) or b"")
        except struct.error:
            raise CorruptError(f"the core has no registers for thread {tid}") from None
        return {number: value for number, value in zip(numbers, values) if number is not None}

    def read(self, address: int, size: int) -> bytes:
        try:
            return super().read(address, size)
        except ReadError:
            # `Image` reads the header, and then the load commands.
            for start in (address, address - Image.HEADER_SIZE):
                if len(data := self._headers.get(start, b"")[address - start :][:size]) == size:
                    return data
            raise

    def omission_in(self, addresses: range) -> ReadError | None:
        first = max(bisect_right(self._starts, addresses.start) - 1, 0)
        for load in self._loads[first : bisect_left(self._starts, addresses.stop)]:
            # Only the kernel lists a region without its bytes. One that allows no access is merely reserved.
            is_skipped = self.arch.name == "aarch64" and not load.file_size and load.permissions != "---"
            if is_skipped and addresses.start < load.address + load.memory_size:
                return ReadError.at(max(load.address, addresses.start), _SKIPPED, _TO_KEEP)
        return None

    def mappings(self) -> Sequence[MemoryRange]:
        return self._mappings

    @cached_property
    def _mappings(self) -> list[MemoryRange]:
        images: list[MemoryRange] = []
        lacking = []
        for listed in {image.header: image for image in self._listed_images()}.values():
            path = listed.path or f"image at {listed.header:#x}"
            image = attempt(partial(Image, reader_from(self.read, listed.header))) or self._from_file(listed, path)
            images += _segments(image, listed.header, path) if image else _bare(listed, path)
            lacking += [] if image else [path]
        self._report_lacking(lacking)
        images.sort()
        others = (
            MemoryRange(start, end, None, 0, "x" in load.permissions, load.permissions)
            for start, end, load in self._outside(images)
        )
        return sorted([*images, *others], key=lambda mapping: mapping.start)

    def _listed_images(self) -> list[ListedImage]:
        try:
            if listed := list(self.commands.listed_images()):
                return listed
        except TargetError as error:
            self.warnings.append(f"the core's own list of images is not used: {error}")
        if loaded := dyld.loaded_images(self.read, self._starts):
            return loaded
        self.warnings.append("dyld's list of images cannot be read, so the system's libraries are not known")
        return list(dyld.mapped_images(self.read, self._starts))

    def _from_file(self, listed: ListedImage, path: str) -> Image | None:
        """Reads an image's header from its file, since by default lldb saves only the pages that were written to."""
        files = self._locator.candidates(MemoryRange(listed.header, listed.header, path)) if listed.uuid else ()
        for _, read, image in images_in(files, self.arch):
            if image.uuid == listed.uuid and image.has_code:
                self._headers[listed.header] = read(0, Image.HEADER_SIZE) + image.commands
                return image
        return None

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.search, self.warnings.append)

    def _report_lacking(self, paths: list[str]) -> None:
        if others := [path for path in paths if not is_in_shared_cache(path)]:
            names = first_few(others, 5)
            self.warnings.append(f"the core leaves out {names}, and this build was not found; {HOW_TO_SUPPLY}")
        if len(others) < len(paths):
            effect = "so their frames have no names and are found by guessing"
            self.warnings.append(f"the core leaves out the system's libraries, {effect}; {_SAVE_ALL}")


def _segments(image: Image, header: int, path: str) -> Iterator[MemoryRange]:
    for name, segment in image.segments.items():
        start = header + segment.address - image.text.address
        is_shared = name == "__LINKEDIT" and image.in_shared_cache  # its images have one between them
        if segment.size and segment.permissions != "---" and not is_shared and 0 <= start <= (1 << 64) - segment.size:
            offset, modes = 0 if start == header else max(segment.offset, 1), segment.permissions
            yield MemoryRange(start, start + segment.size, path, offset, "x" in modes, modes if "x" in modes else None)


def _bare(listed: ListedImage, path: str) -> list[MemoryRange]:
    """Gives the range of an image without a header: from the start of its code to its next segment."""
    end = min((start for start in listed.segments if start > listed.header), default=listed.header + 1)
    return [MemoryRange(listed.header, end, path, 0, True)]


class SlimMachOCore(SlimCore, MachOCore):
    pass


def open_macho_core(file: File, search: FileSearch) -> Core:
    """Opens a Mach-O core, be it whole or slim."""
    core = MachOCore(file, search)
    return core if core.slim_note is None else SlimMachOCore(file, search)
