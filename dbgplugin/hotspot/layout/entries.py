"""The kinds of entry in the table of JVM fields."""

from __future__ import annotations

_NO_END = 1 << 30


class Entry:
    """Something that VMStructs describes. Of its names, the first that a JVM has wins."""

    __slots__ = ("lost", "names", "releases")
    kind = ""

    def __init__(self, *names: str, lost: str, since: int = _NO_END, until: int = _NO_END) -> None:
        self.names = names
        self.lost = lost  # completes "... may be missing"
        self.releases = range(since, until + 1)  # that are known to have it, where its presence selects a layout
        ENTRIES.append(self)

    def __repr__(self) -> str:
        return f"{self.kind} {' or '.join(self.names)}"


class Member(Entry):
    __slots__ = ()
    kind = "field"


class Type(Entry):
    __slots__ = ()
    kind = "type"


class Constant(Entry):
    __slots__ = ()
    kind = "constant"


ENTRIES: list[Entry] = []


class NeededFor:
    """Declares entries without which the same thing is lost."""

    def __init__(self, lost: str) -> None:
        self._lost = lost

    def field(self, *names: str, since: int = _NO_END, until: int = _NO_END) -> Member:
        return Member(*names, lost=self._lost, since=since, until=until)

    def type(self, *names: str, since: int = _NO_END, until: int = _NO_END) -> Type:
        return Type(*names, lost=self._lost, since=since, until=until)

    def constant(self, *names: str, since: int = _NO_END, until: int = _NO_END) -> Constant:
        return Constant(*names, lost=self._lost, since=since, until=until)
