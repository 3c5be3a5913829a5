"""Writes the live heap as an HPROF file, version 1.0.2, with every thread's stack. An object's id is its address."""

from __future__ import annotations

import time
from collections.abc import Iterator
from struct import pack
from typing import BinaryIO

import numpy as np

from dbgplugin.hotspot.metadata.fields import JavaField
from dbgplugin.memory.arrays import Array, grouped
from dbgplugin.memory.classes import MIRROR, JavaClass
from dbgplugin.memory.graph import Graph
from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import Kind, Site

HEADER = b"JAVA PROFILE 1.0.2\0"
_UTF8, _LOAD_CLASS, _FRAME, _TRACE, _SEGMENT, _END = 0x01, 0x02, 0x04, 0x05, 0x1C, 0x2C
_JNI_GLOBAL, _JNI_LOCAL, _JAVA_FRAME, _STICKY_CLASS, _THREAD, _UNKNOWN_ROOT = 0x01, 0x02, 0x03, 0x05, 0x08, 0xFF
_CLASS, _INSTANCE, _OBJECT_ARRAY, _PRIMITIVE_ARRAY = 0x20, 0x21, 0x22, 0x23
_ID = 8
_OBJECT = 2, _ID
_TYPES = {"Z": (4, 1), "C": (5, 2), "F": (6, 4), "D": (7, 8), "B": (8, 1), "S": (9, 2), "I": (10, 4), "J": (11, 8)}
_NO_TRACE, _NO_LINE, _NATIVE_LINE, _NO_FRAME = 1, -1, -3, -1
_PIECE = 1 << 20
_LARGEST_ARRAY = (1 << 32) - 64  # a record's length has 32 bits, so the JVM cuts larger arrays too


def write(graph: Graph, file: BinaryIO) -> None:
    _Writer(graph, file).write()


def _big_endian(values: Array) -> Array:
    return values.astype(">u8").view(np.uint8).reshape(len(values), -1)


def _shown(fields: tuple[JavaField, ...], static: bool) -> list[JavaField]:
    return [field for field in fields if field.is_static == static and not field.is_injected and not field.is_flat]


class _Writer:
    def __init__(self, graph: Graph, file: BinaryIO) -> None:
        self._graph, self._file, self._image = graph, file, graph.image
        self._strings: dict[str, int] = {}
        self._frames: dict[Site, int] = {}
        # The classes of one array type's several layouts share a mirror.
        self._classes = list({one.mirror: one for one in graph.classes.all if one.mirror}.values())
        self._serials = {one.name: serial for serial, one in enumerate(self._classes, 1)}
        self._mirrors = np.array([one.mirror for one in self._classes], np.int64)

    def write(self) -> None:
        self._file.write(HEADER + pack(">IQ", _ID, int(time.time() * 1000)))
        self._string("jstack-walk")  # by which a later run knows that it may replace the file
        for serial, one in enumerate(self._classes, 1):
            name = self._string(one.name.replace("/", "+").replace(".", "/"))
            self._record(_LOAD_CLASS, pack(">IQIQ", serial, one.mirror, _NO_TRACE, name))
        self._record(_TRACE, pack(">III", _NO_TRACE, 0, 0))
        for serial, thread in enumerate(self._graph.roots.threads, 1):
            frames = [self._frame(frame.site) for frame in thread.frames]
            self._record(_TRACE, pack(f">III{len(frames)}Q", _NO_TRACE + serial, serial, len(frames), *frames))
        self._record(_SEGMENT, b"".join(self._class_dumps()))
        self._objects()
        self._record(_SEGMENT, b"".join(self._roots()))
        self._record(_END, b"")

    def _record(self, tag: int, body: bytes) -> None:
        self._file.write(pack(">BII", tag, 0, len(body)) + body)

    def _string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self._strings) + 1
            self._record(_UTF8, pack(">Q", self._strings[text]) + text.encode(errors="replace"))
        return self._strings[text]

    def _frame(self, site: Site) -> int:
        if site not in self._frames:
            self._frames[site] = len(self._frames) + 1
            names = map(self._string, (site.method or "", site.signature or "", site.file or "Unknown Source"))
            line = _NATIVE_LINE if site.kind == Kind.JNI else site.line or _NO_LINE
            serial = self._serials.get(site.class_name or "", 1)
            self._record(_FRAME, pack(">4QIi", self._frames[site], *names, serial, line))
        return self._frames[site]

    def _live(self, addresses: Array) -> Array:
        """Turns references to what is not in the dump into null."""
        nodes = self._graph.nodes_at(addresses)
        return np.where((nodes >= 0) & (self._graph.kinds.take(nodes) != 0), addresses, 0)

    def _class_dumps(self) -> Iterator[bytes]:
        objects = self._graph.objects
        oops = [*(oop for _, oop in self._graph.roots.holds), *(one.loader for one in self._classes)]
        live = set(self._live(np.array(oops, np.uint64).astype(np.int64)).tolist())
        for one in self._classes:
            statics, fields = _shown(one.own_fields, True), _shown(one.own_fields, False)
            above = one.lineage[0 if one.is_array else -1].mirror if one.lineage else 0
            size = sum(_TYPES.get(field.signature, _OBJECT)[1] for field in self._instance_fields(one))
            loader = one.loader if one.loader in live else 0
            yield pack(">BQIQQ32xIHH", _CLASS, one.mirror, _NO_TRACE, above, loader, size, 0, len(statics))
            for field in statics:
                kind, width = _TYPES.get(field.signature, _OBJECT)
                value = attempt(lambda: objects.value_at(one.mirror + field.offset, field.signature)) or 0  # noqa: B023
                value = value if field.signature in _TYPES or value in live else 0
                yield pack(">QB", self._string(field.name), kind) + (value % (1 << 8 * width)).to_bytes(width, "big")
            yield pack(">H", len(fields))
            yield from (pack(">QB", self._string(f.name), _TYPES.get(f.signature, _OBJECT)[0]) for f in fields)

    def _instance_fields(self, one: JavaClass) -> list[JavaField]:
        return [field for each in (one, *reversed(one.lineage)) for field in _shown(each.own_fields, False)]

    def _objects(self) -> None:
        """Writes the objects of one class and length together, since their records differ only in their values."""
        graph = self._graph
        length_offset = graph.objects.layout.length_offset
        for nodes in grouped(graph.kinds.astype(np.uint16) if len(graph.classes.all) < 1 << 16 else graph.kinds):
            one, positions = graph.class_of(nodes[0]), graph.positions[nodes]
            if not one.mirror or one.is_flat_array:
                continue
            if one.name == MIRROR:  # the others are class dumps
                positions = positions[~np.isin(self._image.addresses(positions), self._mirrors)]
            if not one.is_array:
                self._instances(one, positions)
                continue
            lengths = self._image.read("i4", positions + length_offset)
            for group in grouped(lengths):
                self._arrays(one, positions[group], int(lengths[group[0]]))

    def _rows(self, tag: int, positions: Array, rest: bytes, size: int) -> Iterator[tuple[Array, Array]]:
        """Yields some objects' positions and room for their values, and writes the records once that is filled."""
        head = np.frombuffer(pack(">BQI", tag, 0, _NO_TRACE) + rest, np.uint8)
        step = max(_PIECE // (len(head) + size), 1)
        for start in range(0, len(positions), step):
            some = positions[start : start + step]
            rows = np.empty((len(some), len(head) + size), np.uint8)
            rows[:, : len(head)] = head
            rows[:, 1 : 1 + _ID] = _big_endian(self._image.addresses(some))
            yield some, rows[:, len(head) :]
            self._file.write(pack(">BII", _SEGMENT, 0, rows.size))
            self._file.write(rows.data)

    def _instances(self, one: JavaClass, positions: Array) -> None:
        fields = self._instance_fields(one)
        size = sum(_TYPES.get(field.signature, _OBJECT)[1] for field in fields)
        for some, values in self._rows(_INSTANCE, positions, pack(">QI", one.mirror, size), size):
            at = 0
            for field in fields:
                width = _TYPES.get(field.signature, _OBJECT)[1]
                values[:, at : at + width] = self._values(field.signature, some + field.offset, 1)
                at += width

    def _arrays(self, one: JavaClass, positions: Array, length: int) -> None:
        signature, first = one.name[1:], one.layout >> 16 & 0xFF
        kind, width = _TYPES.get(signature, _OBJECT)
        length = min(length, _LARGEST_ARRAY // width)
        tag = _OBJECT_ARRAY if one.holds_references else _PRIMITIVE_ARRAY
        rest = pack(">IQ", length, one.mirror) if one.holds_references else pack(">IB", length, kind)
        if length * width <= _PIECE:
            for some, values in self._rows(tag, positions, rest, length * width):
                values[:] = self._values(signature, some + first, length)
            return
        for position, address in zip(positions.tolist(), self._image.addresses(positions).tolist()):
            head = pack(">BQI", tag, address, _NO_TRACE) + rest
            self._file.write(pack(">BII", _SEGMENT, 0, len(head) + length * width) + head)
            for start in range(0, length, _PIECE // width):
                at = np.array([position + first + (start << (one.layout & 15))])
                self._file.write(self._values(signature, at, min(_PIECE // width, length - start)).tobytes())

    def _values(self, signature: str, positions: Array, count: int) -> Array:
        """Gives a row of bytes for each position, with the `count` values that begin there."""
        if signature in _TYPES:
            width = _TYPES[signature][1]
            rows = self._image.rows(positions, count * width)
            return rows.view(f"{self._image.order}u{width}").astype(f">u{width}").view(np.uint8) if count else rows
        slots = positions[:, None] + np.arange(count) * self._graph.objects.reference_size
        ids = self._live(self._graph.pointers.load(slots.ravel()))
        return ids.astype(">u8").view(np.uint8).reshape(len(positions), count * _ID)

    def _roots(self) -> Iterator[bytes]:
        graph, roots = self._graph, self._graph.roots
        yield from (pack(">BQ", _STICKY_CLASS, one.mirror) for one in self._classes if one.is_permanent)
        for serial, thread in enumerate(roots.threads, 1):
            oops = np.array([thread.oop, *(held.oop for held in thread.held)], np.uint64).astype(np.int64)
            own, *held = self._live(oops).tolist()
            if own:
                yield pack(">BQII", _THREAD, own, serial, _NO_TRACE + serial)
                for oop, (_, frame) in zip(held, thread.held):
                    tag, depth = (_JNI_LOCAL, _NO_FRAME) if frame is None else (_JAVA_FRAME, frame)
                    yield pack(">BQIi", tag, oop, serial, depth) if oop else b""
        yield self._plain_roots(_JNI_GLOBAL, roots.jni_globals, _ID)
        # The format has no way to say that a class holds its constants, or a virtual thread's chunk its variables.
        unseen = np.concatenate(
            (
                np.array(roots.constants, np.uint64).astype(np.int64),
                roots.vm_globals,
                self._image.addresses(graph.in_chunks),
            )
        )
        yield self._plain_roots(_UNKNOWN_ROOT, np.unique(unseen), 0)

    def _plain_roots(self, tag: int, addresses: Array, padding: int) -> bytes:
        live = self._live(addresses)
        rows = np.zeros((np.count_nonzero(live), 1 + _ID + padding), np.uint8)
        if len(rows):
            rows[:, 0], rows[:, 1 : 1 + _ID] = tag, _big_endian(live[live != 0])
        return rows.tobytes()
