"""What the class library's lists, sets and maps hold, in the order of their iterators.

Contents are read as they are taken, and a damaged list may have no end: take a bounded number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from dbgplugin.hotspot.heap.objects import MAX_ARRAY_LENGTH, Objects
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.objects import ValueKind
from dbgplugin.model.records import NamedTuple

MAX_NESTING = 100  # of wrappers, of a tree's nodes, and of tables that are being replaced
MAX_EMPTY_NODES = 100_000

_PIECE = 512
_MOVED, _TREE = -1, -2  # hashes that mark a ConcurrentHashMap's bin

Item = tuple[int, ...]  # an element, or a key and its value


class Contents(NamedTuple):
    kind: ValueKind  # list, set or map
    size: int | None  # None where only counting tells
    items: Iterable[Item]


class Containers:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._get = objects.get
        self._nesting = 0

    def contents(self, oop: int) -> Contents | None:
        """Reads a collection; None unless its class, or an ancestor of that, is one whose layout is known."""
        objects = self._objects
        lineage = map(objects.names.klass, reversed(objects.fields.lineage(objects.klass_of(oop))))
        read = next(filter(None, map(_READERS.get, lineage)), None)
        if read is None or self._nesting == MAX_NESTING:
            return None
        self._nesting += 1
        try:
            return read(self, oop)
        finally:
            self._nesting -= 1

    def slots(self, array: int, start: int = 0, end: int | None = None) -> Iterator[int]:
        """Yields an array's references, nulls too. A null array, which many collections start with, has none."""
        objects = self._objects
        length = objects.length(array) if array else 0
        end = length if end is None else end
        if not 0 <= start <= end <= length or end - start > 16 * MAX_ARRAY_LENGTH:
            raise CorruptError(f"the Java array at {array:#x} has no elements {start} to {end}")
        first, size = objects.first_element(array) if array else (0, 0)
        memory = objects.structs.memory
        for at in range(start, end, _PIECE):
            places = range(first + at * size, first + min(at + _PIECE, end) * size, size)
            is_empty = not any(memory.read(places.start, len(places) * size))
            yield from [0] * len(places) if is_empty else map(objects.load, places)

    def _static(self, oop: int, name: str) -> int | None:
        klasses = self._objects.fields.lineage(self._objects.klass_of(oop))
        return next(filter(None, (self._objects.static(klass, name) for klass in klasses)), None)

    def _chain(self, node: int, link: str, *names: str) -> Iterator[Item]:
        while node:
            yield tuple(self._get(node, name) for name in names)
            node = self._get(node, link)

    def in_array(self, oop: int, array: str, count: str | None = None) -> Contents:
        elements = self._get(oop, array)
        size = self._get(oop, count) if count else self._objects.length(elements)
        return Contents(ValueKind.LIST, size, zip(self.slots(elements, 0, size)))

    def in_fields(self, oop: int, kind: ValueKind, *names: str) -> Contents:
        return Contents(kind, min(len(names), 1), [tuple(self._get(oop, name) for name in names)] if names else [])

    def wrapped(self, oop: int, name: str, kind: ValueKind | None = None) -> Contents | None:
        inner = self._get(oop, name)
        contents = self.contents(inner) if inner else None
        if contents is None or kind is None:
            return contents
        return Contents(kind, contents.size, (item[:1] for item in contents.items))

    def ring(self, oop: int, array: str, head: str, tail: str, count: str | None = None) -> Contents:
        elements, first = self._get(oop, array), self._get(oop, head)
        length = self._objects.length(elements)
        size = self._get(oop, count) if count else (self._get(oop, tail) - first) % max(length, 1)
        end = min(first + size, length)
        return Contents(
            ValueKind.LIST,
            size,
            zip(chain(self.slots(elements, first, end), self.slots(elements, 0, first + size - end))),
        )

    def linked(self, oop: int, count: str = "size") -> Contents:
        return Contents(ValueKind.LIST, self._get(oop, count), self._chain(self._get(oop, "first"), "next", "item"))

    def queue(self, oop: int) -> Contents:
        """Reads a linked queue, passing over nodes whose item has been taken, which stay linked for a while."""

        def items() -> Iterator[Item]:
            empty = 0
            for item in self._chain(self._get(oop, "head"), "next", "item"):
                empty += not item[0]
                if empty > MAX_EMPTY_NODES:
                    raise CorruptError(f"the queue at {oop:#x} has no end")
                if item[0]:
                    yield item

        return Contents(ValueKind.LIST, None, items())

    def hashed(self, oop: int) -> Contents:
        bins = filter(None, self.slots(self._get(oop, "table")))
        items = (item for node in bins for item in self._chain(node, "next", "key", "value"))
        return Contents(ValueKind.MAP, self._get(oop, "size"), items)

    def linked_hashed(self, oop: int) -> Contents:
        return Contents(
            ValueKind.MAP, self._get(oop, "size"), self._chain(self._get(oop, "head"), "after", "key", "value")
        )

    def hashtable(self, oop: int) -> Contents | None:
        table = self._get(oop, "table")
        if not table:  # newer Properties keep their entries elsewhere
            return self.wrapped(oop, "map")
        bins = reversed(self._objects.elements(table))
        items = (item for node in bins for item in self._chain(node, "next", "key", "value"))
        return Contents(ValueKind.MAP, self._get(oop, "count"), items)

    def concurrent(self, oop: int) -> Contents:
        table, cells = self._get(oop, "table"), filter(None, self.slots(self._get(oop, "counterCells")))
        size = self._get(oop, "baseCount") + sum(self._get(cell, "value") for cell in cells)
        bins = ((at, node) for at, node in enumerate(self.slots(table)) if node)
        return Contents(ValueKind.MAP, size, (item for at, node in bins for item in self._bin(table, at, node)))

    def _bin(self, table: int, at: int, node: int) -> Iterator[Item]:
        code = self._get(node, "hash")
        if code >= 0 or code == _TREE:
            yield from self._chain(node if code >= 0 else self._get(node, "first"), "next", "key", "val")
        elif code == _MOVED:  # to two bins of a table that is twice as long
            length, larger = self._objects.length(table), self._get(node, "nextTable")
            if self._objects.length(larger) != 2 * length:
                raise CorruptError(f"the table at {larger:#x} does not replace that at {table:#x}")
            for half in (at, at + length):
                for moved in filter(None, self.slots(larger, half, half + 1)):
                    yield from self._bin(larger, half, moved)

    def tree(self, oop: int) -> Contents:
        def items() -> Iterator[Item]:
            node, above = self._get(oop, "root"), list[int]()
            while node or above:
                if len(above) > MAX_NESTING:
                    raise CorruptError(f"the tree at {oop:#x} has no end")
                if node:
                    above.append(node)
                    node = self._get(node, "left")
                else:
                    node = above.pop()
                    yield self._get(node, "key"), self._get(node, "value")
                    node = self._get(node, "right")

        return Contents(ValueKind.MAP, self._get(oop, "size"), items())

    def probed(self, oop: int) -> Contents:
        """Reads a map whose keys and values alternate in one array."""
        slots, null = self.slots(self._get(oop, "table")), self._static(oop, "NULL_KEY")
        return Contents(
            ValueKind.MAP, self._get(oop, "size"), ((0 if k == null else k, v) for k, v in zip(slots, slots) if k)
        )

    def probed_set(self, oop: int) -> Contents:
        return Contents(
            ValueKind.SET, self._get(oop, "size"), zip(filter(None, self.slots(self._get(oop, "elements"))))
        )

    def one_or_two(self, oop: int, kind: ValueKind) -> Contents:
        first, second = self._get(oop, "e0"), self._get(oop, "e1")
        if second and self._objects.class_name(second) == "java.lang.Object":
            outer = self._objects.find_class("java.util.ImmutableCollections")
            second = 0 if outer and second == self._objects.static(outer, "EMPTY") else second
        return Contents(kind, 2 if second else 1, zip(filter(None, (first, second))))

    def by_enum(self, oop: int) -> Contents:
        pairs = zip(self.slots(self._get(oop, "keyUniverse")), self.slots(self._get(oop, "vals")))
        null = self._static(oop, "NULL")
        return Contents(ValueKind.MAP, self._get(oop, "size"), ((key, 0 if v == null else v) for key, v in pairs if v))

    def enum_bits(self, oop: int) -> Contents:
        bits, constants = self._get(oop, "elements"), self.slots(self._get(oop, "universe"))
        return Contents(ValueKind.SET, None, ((constant,) for at, constant in enumerate(constants) if bits >> at & 1))


def _reader(read: Callable[..., Contents | None], *names: str) -> Callable[[Containers, int], Contents | None]:
    return lambda containers, oop: read(containers, oop, *names)


_READERS = {
    f"java.util.{name}": read
    for name, read in {
        "ArrayList": _reader(Containers.in_array, "elementData", "size"),
        "Arrays$ArrayList": _reader(Containers.in_array, "a"),
        "Vector": _reader(Containers.in_array, "elementData", "elementCount"),
        "PriorityQueue": _reader(Containers.in_array, "queue", "size"),
        "ArrayDeque": _reader(Containers.ring, "elements", "head", "tail"),
        "LinkedList": _reader(Containers.linked),
        "HashMap": _reader(Containers.hashed),
        "LinkedHashMap": _reader(Containers.linked_hashed),
        "Hashtable": _reader(Containers.hashtable),
        "TreeMap": _reader(Containers.tree),
        "IdentityHashMap": _reader(Containers.probed),
        "EnumMap": _reader(Containers.by_enum),
        "HashSet": _reader(Containers.wrapped, "map", ValueKind.SET),
        "TreeSet": _reader(Containers.wrapped, "m", ValueKind.SET),
        "RegularEnumSet": _reader(Containers.enum_bits),
        "Collections$EmptyList": _reader(Containers.in_fields, ValueKind.LIST),
        "Collections$EmptySet": _reader(Containers.in_fields, ValueKind.SET),
        "Collections$EmptyMap": _reader(Containers.in_fields, ValueKind.MAP),
        "Collections$SingletonList": _reader(Containers.in_fields, ValueKind.LIST, "element"),
        "Collections$SingletonSet": _reader(Containers.in_fields, ValueKind.SET, "element"),
        "Collections$SingletonMap": _reader(Containers.in_fields, ValueKind.MAP, "k", "v"),
        "Collections$UnmodifiableCollection": _reader(Containers.wrapped, "c"),
        "Collections$SynchronizedCollection": _reader(Containers.wrapped, "c"),
        "Collections$UnmodifiableMap": _reader(Containers.wrapped, "m"),
        "Collections$SynchronizedMap": _reader(Containers.wrapped, "m"),
        "Collections$SetFromMap": _reader(Containers.wrapped, "m", ValueKind.SET),
        "ImmutableCollections$List12": _reader(Containers.one_or_two, ValueKind.LIST),
        "ImmutableCollections$ListN": _reader(Containers.in_array, "elements"),
        "ImmutableCollections$Set12": _reader(Containers.one_or_two, ValueKind.SET),
        "ImmutableCollections$SetN": _reader(Containers.probed_set),
        "ImmutableCollections$Map1": _reader(Containers.in_fields, ValueKind.MAP, "k0", "v0"),
        "ImmutableCollections$MapN": _reader(Containers.probed),
        "concurrent.ConcurrentHashMap": _reader(Containers.concurrent),
        "concurrent.ConcurrentHashMap$KeySetView": _reader(Containers.wrapped, "map", ValueKind.SET),
        "concurrent.CopyOnWriteArrayList": _reader(Containers.in_array, "array"),
        "concurrent.CopyOnWriteArraySet": _reader(Containers.wrapped, "al", ValueKind.SET),
        "concurrent.ArrayBlockingQueue": _reader(Containers.ring, "items", "takeIndex", "putIndex", "count"),
        "concurrent.ConcurrentLinkedQueue": _reader(Containers.queue),
        "concurrent.LinkedBlockingDeque": _reader(Containers.linked, "count"),
        "concurrent.PriorityBlockingQueue": _reader(Containers.in_array, "queue", "size"),
        "concurrent.ScheduledThreadPoolExecutor$DelayedWorkQueue": _reader(Containers.in_array, "queue", "size"),
        "concurrent.LinkedBlockingQueue": _reader(Containers.queue),
    }.items()
}
