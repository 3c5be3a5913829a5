"""The bytes of the Java heap, for reading in bulk.

A position is an offset in the mapped core. What no core holds, such as a page of the class archive or the heap of a
debugger's process, is copied to a nameless file, whose positions follow the core's.
"""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dbgplugin.memory.arrays import Array
from dbgplugin.model import host
from dbgplugin.model.errors import InputError, attempt
from dbgplugin.model.memory import PAGE_SIZE, Memory
from dbgplugin.model.ranges import Range, merged, within, without
from dbgplugin.process.process import Process
from dbgplugin.targets.core.core_file import Core, Extent

ALIGNMENT = 8
_PIECE = 1 << 20
_LARGEST_SEARCHED = 1 << 38


class HeapImage:
    def __init__(self, process: Process, heap: range) -> None:
        self.order = process.arch.byte_order
        core = process.target if isinstance(process.target, Core) else None
        held = list(core.extents(heap.start, heap.stop)) if core else []
        # Words must lie on multiples of their size, which a file's offsets need not.
        skew = (held[0].offset - held[0].address) % ALIGNMENT if held else 0
        extents = [
            Extent(at, size, offset - skew) for at, size, offset in held if (offset - at - skew) % ALIGNMENT == 0
        ]
        self._mapped = np.frombuffer(core.file.mapped() if core else b"", np.uint8)[skew:]
        self._mapped = self._mapped[: len(self._mapped) & -ALIGNMENT]
        others = [
            (one.start, one.end)
            for one in process.target.mappings()
            if (one.path or not core) and one.permissions != "---"
        ]
        if not core and not any(one.permissions for one in process.target.mappings()):  # only files are listed
            if len(heap) > _LARGEST_SEARCHED:
                raise InputError(
                    "the debugger does not say where the heap is", "use 'jstack-walk memory CORE' in the shell"
                )
            others = [(heap.start, heap.stop)]
        wanted = within([*others, *((at, at + size) for at, size, _ in held)], heap.start, heap.stop)
        self._copied = self._copy(process, without(wanted, merged((at, at + size) for at, size, _ in extents)), extents)
        self.extents = _merged(sorted(extents))
        self.size = sum(extent.size for extent in self.extents)
        self.end = len(self._mapped) + len(self._copied)
        by_position = sorted(self.extents, key=lambda extent: extent.offset)
        # The first row catches whatever lies below every extent.
        self._addresses, self._sizes, self._positions = np.array([(-1, 0, 0), *self.extents], np.int64).T.copy()
        self._placed = np.array([(0, 0, -1), *by_position], np.int64).T.copy()

    def _copy(self, process: Process, spans: list[Range], extents: list[Extent]) -> Array:
        try:
            with tempfile.TemporaryFile() as file:
                host.allow_holes(file.fileno())
                for start, end in spans:
                    for at, data in _readable(process.memory, start, end & -ALIGNMENT, _PIECE):
                        extents.append(Extent(at, len(data), len(self._mapped) + file.tell()))
                        if data.count(0) == len(data):
                            file.seek(len(data), os.SEEK_CUR)
                        else:
                            file.write(data)
                file.flush()
                host.extend(file.fileno(), size := file.tell())
                copy = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
                return np.frombuffer(copy, np.uint8)
        except OSError as error:
            step = "set TMPDIR to a folder with more room"
            raise InputError(f"the heap cannot be copied: {error.strerror}", step) from None

    def locate(self, addresses: Array) -> Array:
        """Gives the position of each address, or -1 where no object can be."""
        row = np.searchsorted(self._addresses[1:], addresses, "right")
        within = addresses - self._addresses.take(row)
        is_held = (within <= self._sizes.take(row) - ALIGNMENT) & (addresses & (ALIGNMENT - 1) == 0) & (row > 0)
        return np.where(is_held, within + self._positions.take(row), -1)

    def addresses(self, positions: Array) -> Array:
        addresses, _, starts = self._placed
        row = np.searchsorted(starts[1:], positions, "right")
        found: Array = positions + (addresses - starts).take(row)
        return found

    def room(self, positions: Array) -> Array:
        """Gives how many bytes follow each position without a gap."""
        _, sizes, starts = self._placed
        room: Array = (starts + sizes).take(np.searchsorted(starts[1:], positions, "right")) - positions
        return room

    def read(self, code: str, positions: Array) -> Array:
        """Reads an aligned integer, of a numpy type such as u4, at each position."""
        kind = np.dtype(self.order + code)
        shift = kind.itemsize.bit_length() - 1
        if not len(self._mapped):
            return self._copied.view(kind).take(positions >> shift, mode="clip").astype(np.int64)
        values: Array = self._mapped.view(kind)[np.minimum(positions, len(self._mapped) - 1) >> shift].astype(np.int64)
        if len(self._copied) and (far := positions >= len(self._mapped)).any():
            values[far] = self._copied.view(kind).take((positions[far] - len(self._mapped)) >> shift, mode="clip")
        return values

    def rows(self, positions: Array, size: int) -> Array:
        """Copies `size` bytes from each position."""
        rows = np.empty((len(positions), size), np.uint8)
        far = positions >= len(self._mapped)
        for data, start, chosen in ((self._mapped, 0, ~far), (self._copied, len(self._mapped), far)):
            if size and chosen.any():
                rows[chosen] = sliding_window_view(data, size)[positions[chosen] - start]
        return rows

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """Yields all of the heap's bytes, each piece with its position."""
        for _, size, position in self.extents:
            data, start = (self._mapped, 0) if position < len(self._mapped) else (self._copied, len(self._mapped))
            for at in range(position, position + size, _PIECE):
                yield at, data[at - start : min(at + _PIECE, position + (size & -ALIGNMENT)) - start]


def _readable(memory: Memory, start: int, end: int, step: int) -> Iterator[tuple[int, bytes]]:
    for at in range(start, end, step):
        size = min(step, end - at)
        if data := attempt(partial(memory.read, at, size)):
            yield at, data
        elif step > PAGE_SIZE and any(attempt(partial(memory.read, edge, 1)) for edge in (at, at + size - 1)):
            yield from _readable(memory, at, at + size, PAGE_SIZE)


def _merged(extents: list[Extent]) -> list[Extent]:
    merged: list[Extent] = []
    for extent in extents:
        last = merged[-1] if merged else None
        if last and (last.address + last.size, last.offset + last.size) == (extent.address, extent.offset):
            merged[-1] = last._replace(size=last.size + extent.size)
        else:
            merged.append(extent)
    return merged
