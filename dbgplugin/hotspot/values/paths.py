"""Follows a path such as `order.items[0]` from a Java frame's variables, or from a class."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import TypeVar, Union

from dbgplugin.hotspot.heap.containers import Containers, Contents
from dbgplugin.hotspot.heap.objects import FLAT
from dbgplugin.hotspot.jni.ids import instance_classes
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.fields import JavaField
from dbgplugin.hotspot.metadata.names import ends_with
from dbgplugin.hotspot.values.contents import ValueReader
from dbgplugin.hotspot.values.locals import Oop
from dbgplugin.hotspot.values.whole_locals import Declared, Held, whole
from dbgplugin.model.errors import InputError, attempt
from dbgplugin.model.names import PRIMITIVES, first_few
from dbgplugin.model.objects import MAX_LENGTH, SUMMARY, JavaValue, Limits, ValueKind
from dbgplugin.model.records import NamedTuple

MAX_OUTER_INSTANCES = 32
MAX_NESTED_INDEXES = 32

_NAME = r"(?!\d)[\w$]+"
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_INDEX_TOKEN = re.compile(rf"{_QUOTED}|[][]")
_NUMBER = re.compile(r"(-?(?:0x[0-9a-fA-F]{1,16}|[1-9]\d{0,18}|0))L?")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_NAMES_SHOWN = 20
_KEYS = Limits(depth=1, length=MAX_LENGTH)


class UnknownNameError(InputError):
    """A path does not start with any Java name."""


class Step(NamedTuple):
    text: str  # a name, or what stands between brackets
    is_index: bool

    def __str__(self) -> str:
        return f"[{self.text}]" if self.is_index else f".{self.text}"


class _Class(NamedTuple):
    klass: int


_Place = Union[Held, _Class]
_Value = TypeVar("_Value", bound=Held)


def steps_of(text: str) -> list[Step] | None:
    """Splits a path; None for any other expression. A `$` at the start is the debugger's."""
    steps, rest = [], f".{text.strip()}"
    while rest:
        if name := re.match(rf"\.({_NAME})", rest):
            steps.append(Step(name[1], is_index=False))
            rest = rest[name.end() :]
        elif rest.startswith("[") and (end := _closing_bracket(rest)):
            steps.append(Step(rest[1:end].strip(), is_index=True))
            rest = rest[end + 1 :]
        else:
            return None
    return None if steps[0].text.startswith("$") else steps


def _closing_bracket(text: str) -> int | None:
    depth = 0
    for token in _INDEX_TOKEN.finditer(text):
        depth += {"[": 1, "]": -1}.get(token[0], 0)
        if depth > MAX_NESTED_INDEXES:
            break
        if not depth:
            return token.start()
    return None


class Scope:
    """The names that a frame's code can use. Without a frame, `holder` is 0 and only classes are known."""

    def __init__(self, jvm: Jvm, variables: Mapping[str, Held], holder: int) -> None:
        self._jvm = jvm
        self._objects = jvm.objects
        self.variables = variables
        self._holder = holder

    def value(self, steps: list[Step], limits: Limits) -> JavaValue:
        place, reader = self._follow(steps), ValueReader(self._jvm, limits)
        if not isinstance(place, _Class):
            return whole(reader, place)
        found = reader.statics(place.klass)
        found.fields = {name: self._unless_unset(place.klass, one) for name, one in (found.fields or {}).items()}
        return found

    def knows(self, name: str) -> bool:
        """Whether the frame has a variable or a field of this name."""
        return name in self.variables or name in self._implicit

    def completions(self, typed: str) -> Iterator[str]:
        """Yields paths that may be meant by one that ends in part of a name."""
        before, dot, _ = typed.rpartition(".")
        if not dot:
            yield from self.variables
            yield from self._implicit
        elif steps := steps_of(before):
            with suppress(InputError):  # it may be a package
                yield from (f"{before}.{name}" for name in self._members(self._follow(steps)))
        for name in self._classes.values() if typed else ():
            if "/" not in name:  # as in a hidden class's
                yield from (name.replace("$", "."), name.rpartition(".")[2].replace("$", "."))

    def _follow(self, steps: list[Step]) -> _Place:
        place, used = self._root(steps)
        for at in range(used, len(steps)):
            path, step = "".join(map(str, steps[:at]))[1:], steps[at]
            if isinstance(place, JavaValue):
                why = f"is {place.type}" if place.problem is None else f"cannot be read: {place.problem}"
                raise InputError(f"{path} {why}, so it has no {str(step).lstrip('.')}")
            if place == 0:
                raise InputError(f"{path} is null")
            place = self._element(place, step.text, path) if step.is_index else self._member(place, step.text, path)
        return place

    def _root(self, steps: list[Step]) -> tuple[_Place, int]:
        """Finds what a path starts with, and how many of its steps name that."""
        first = steps[0].text
        if first in ("this", "super") and "this" in self.variables:
            lineage = self._objects.fields.lineage(self._holder)
            return self._seen_as(self.variables["this"], lineage[-2:][0 if first == "super" else -1]), 1
        if first in self.variables:
            return self.variables[first], 1
        if first in self._implicit:
            return self._implicit[first](), 1
        name = ""
        for count, step in enumerate(steps, 1):
            if step.is_index:
                break
            name += str(step)
            if klass := self._class_named(name[1:]):
                return _Class(klass), count
        known = f"the frame has {_listed([*self.variables, *self._implicit])}" if self._holder else ""
        if "arg0" in self.variables:
            known += "; its own names for them need javac -g"
        raise UnknownNameError(f"no Java variable, field or loaded class is named {first}", known)

    @cached_property
    def _implicit(self) -> dict[str, Callable[[], _Place]]:
        """The fields that need no `this` or class before them, with those of enclosing classes and instances."""
        found: dict[str, Callable[[], _Place]] = {}
        uninherited: dict[str, Callable[[], _Place]] = {}  # such as Thread's `name`, which hides no outer one
        for klass, instance in self._enclosing.items():
            oop = instance if isinstance(instance, Oop) else 0
            for name, (owner, field) in self._fields(klass).items():
                is_visible = owner == klass or field.is_inherited(self._package(owner) == self._package(klass))
                names, name = found if is_visible else uninherited, name.removeprefix("val$")
                if field.is_static or oop:
                    names.setdefault(name, partial(self._read, oop, owner, field))
                elif isinstance(instance, JavaValue):  # `this` is lost, and its fields with it
                    names.setdefault(name, partial(JavaValue, ValueKind.UNKNOWN, problem=instance.problem))
        return found | {name: read for name, read in uninherited.items() if name not in found}

    @cached_property
    def _enclosing(self) -> dict[int, Held | None]:
        """The frame's class and those around it, the innermost first, each with its instance if there is one."""
        found: dict[int, Held | None] = {}
        klass, instance = self._holder, self.variables.get("this")
        while klass and len(found) < MAX_OUTER_INSTANCES:
            found[klass] = instance
            outer = next((f for f in self._objects.fields.declared(klass).values() if f.name.startswith("this$")), None)
            if outer is None:
                instance = None
            elif isinstance(instance, Oop):
                instance = self._read(instance, klass, outer) if instance else None
            name = self._jvm.names.klass(klass).rpartition("$")[0]
            klass = (
                next(iter(self._nearest([k for k, full in self._classes.items() if full == name])), 0) if name else 0
            )
        return found

    def _package(self, klass: int) -> str:
        return self._jvm.names.klass(klass).rpartition(".")[0]

    def _signature(self, klass: int) -> str:
        return f"L{self._jvm.names.klass(klass).replace('.', '/')};"

    def _seen_as(self, instance: Held, klass: int) -> Held:
        return Declared.of(instance, self._signature(klass)) if isinstance(instance, Oop) else instance

    @cached_property
    def _classes(self) -> dict[int, str]:
        return {klass: self._jvm.names.klass(klass) for klass in instance_classes(self._jvm)}

    def _class_named(self, name: str) -> int | None:
        """Finds a class as the frame's source would: in its class, its package or java.lang, and else anywhere."""
        found = {klass: full for klass, full in self._classes.items() if ends_with(full, name)}
        own = self._classes.get(self._holder, "").replace("$", ".").split(".")
        for prefix in [*(own[:count] for count in range(len(own), -1, -1)), ["java", "lang"]]:
            wanted = ".".join([*prefix, name.replace("$", ".")])
            if near := {klass: full for klass, full in found.items() if full.replace("$", ".") == wanted}:
                found = near
                break
        names = sorted(set(found.values()))
        if len(names) > 1:
            raise InputError(f"{name} may be {_listed(names)}", "give its package too")
        klasses = self._nearest(list(found))
        if len(klasses) > 1:
            raise InputError(f"{len(klasses)} class loaders have a {names[0]}", "choose a frame of the one you mean")
        return next(iter(klasses), None)

    def _nearest(self, klasses: list[int]) -> list[int]:
        """Keeps, of classes with one name, that of the frame's class loader if there is one."""
        if len(klasses) < 2 or not self._holder:
            return klasses
        loader_of = self._objects.fields.loader_data
        return [klass for klass in klasses if loader_of(klass) == loader_of(self._holder)] or klasses

    def _fields(self, klass: int) -> dict[str, tuple[int, JavaField]]:
        """Lists the fields that a class has or inherits, with their classes. A subclass's hides its parent's."""
        fields = self._objects.fields
        return {
            name: (owner, field)
            for owner in (*fields.interfaces(klass), *fields.lineage(klass))
            for name, field in fields.declared(owner).items()
            if not field.is_injected
        }

    def _members(self, place: _Place) -> dict[str, Callable[[], _Place]]:
        if isinstance(place, _Class):
            prefix = f"{self._classes[place.klass]}$"
            inner = [klass for klass, name in self._classes.items() if name.startswith(prefix)]
            nested = {self._classes[klass][len(prefix) :]: partial(_Class, klass) for klass in self._nearest(inner)}
            fields, this = self._fields(place.klass).items(), self._enclosing.get(place.klass)
            statics = {name: partial(self._read, 0, *field) for name, field in fields if field[1].is_static}
            own = {} if this is None else {"this": partial(self._seen_as, this, place.klass)}
            return {**nested, **statics, **own}
        if isinstance(place, JavaValue) or not place:
            return {}
        if self._objects.class_name(place).startswith("["):
            return {"length": partial(JavaValue, ValueKind.PRIMITIVE, "int", value=self._objects.length(place))}
        klass, declared = self._objects.klass_of(place), place.signature if isinstance(place, Declared) else None
        # Code sees the field of the type that it declared, though a subclass hides that.
        seen = [owner for owner in self._objects.fields.lineage(klass) if self._signature(owner) == declared]
        named = (item for owner in (klass, *seen) for item in self._fields(owner).items())
        return {name: partial(self._read, place, *field) for name, field in named}

    def _member(self, place: Oop | _Class, name: str, path: str) -> _Place:
        members = self._members(place)
        if name not in members:
            what = "static field" if isinstance(place, _Class) else "field"
            raise InputError(f"{path} has no {what} {name}", f"it has {_listed(list(members))}")
        return members[name]()

    def _read(self, oop: int, owner: int, field: JavaField) -> Held:
        if field.is_flat:
            return JavaValue(ValueKind.UNKNOWN, problem=FLAT)
        held = self._at((self._objects.mirror(owner) if field.is_static else oop) + field.offset, field.signature)
        return self._unless_unset(owner, held) if field.is_static else held

    def _unless_unset(self, owner: int, static: _Value) -> _Value | JavaValue:
        """Takes no zero for a static field's value while its initialiser has yet to run."""
        is_zero = (
            static.kind == ValueKind.NULL or static.value in (0, "\0") if isinstance(static, JavaValue) else not static
        )
        if is_zero and self._objects.fields.awaits_initialiser(owner):
            return JavaValue(ValueKind.UNKNOWN, problem="its class is not yet initialised")
        return static

    def _at(self, address: int, signature: str) -> Held:
        oop = None if signature in PRIMITIVES else attempt(partial(self._objects.load, address))
        if oop is None or self._jvm.memory.is_filler(oop):
            return ValueReader(self._jvm, SUMMARY).at(address, signature)
        return Declared.of(oop, signature)

    def _element(self, place: Oop | _Class, index: str, path: str) -> Held:
        objects = self._objects
        if isinstance(place, _Class):
            raise InputError(f"{path} is a class, so it has no [{index}]")
        name = objects.class_name(place)
        if name.startswith("["):
            first, size = objects.first_element(place)
            declared = place.signature if isinstance(place, Declared) and place.signature[0] == "[" else name
            return self._at(first + self._position(index, objects.length(place), path) * size, declared[1:])
        contents = Containers(objects).contents(place)
        if contents is None:
            raise InputError(f"{path} is a {name}, which is no array, list or map that can be read", "name its fields")
        if contents.kind == ValueKind.MAP:
            return self._mapped(contents, index, path)
        at = self._position(index, MAX_LENGTH if contents.size is None else contents.size, path)
        for (element,) in islice(contents.items, at, None) if at < MAX_LENGTH else ():
            return Oop(element)
        raise InputError(f"{path} has no element {at}" if at < MAX_LENGTH else f"an index is below {MAX_LENGTH:,}")

    def _position(self, index: str, length: int, path: str) -> int:
        steps, number = steps_of(index), _NUMBER.fullmatch(index)
        at = self.value(steps, SUMMARY).value if steps else int(number[1], 0) if number else None
        if type(at) is not int:
            raise InputError(f"{index} is no index of {path}", "give a number, or a variable that holds one")
        if not 0 <= at < length:
            raise InputError(f"{path} has {length:,} elements, so there is no [{at}]")
        return at

    def _mapped(self, contents: Contents, key: str, path: str) -> Oop:
        """Looks a key up by its text or its identity, since equals and hashCode cannot be called."""
        texts, addresses = set(), set()
        if re.fullmatch(_QUOTED, key):
            texts.add(re.sub(r"\\(.)", lambda escape: _ESCAPED.get(escape[1], escape[1]), key[1:-1]))
        else:  # lldb takes the quotes off, so this may be a text too
            number, steps = _NUMBER.fullmatch(key), steps_of(key)
            texts |= {key, str(int(number[1], 0)) if number else key}
            with suppress(InputError):
                if steps:
                    held = self.value(steps, _KEYS)
                    texts.add(_key_text(held) or key)
                    addresses.add(held.address or -1)
        found = [
            Oop(value)
            for candidate, value in islice(contents.items, MAX_LENGTH)
            if candidate in addresses or _key_text(ValueReader(self._jvm, _KEYS).leaf(candidate)) in texts
        ]
        if len(found) > 1:
            raise InputError(f"{key} matches {len(found)} keys of {path}", f"print {path} whole")
        if not found:
            among = f" among its first {MAX_LENGTH:,}" if (contents.size or 0) > MAX_LENGTH else ""
            raise InputError(f"{path} has no key {key}{among}")
        return found[0]


def _key_text(key: JavaValue | None) -> str | None:
    if key is None or key.kind not in (
        ValueKind.NULL,
        ValueKind.PRIMITIVE,
        ValueKind.STRING,
        ValueKind.BOX,
        ValueKind.ENUM,
        ValueKind.CLASS,
    ):
        return None
    return (
        "null" if key.kind == ValueKind.NULL else str(key.value).lower() if type(key.value) is bool else str(key.value)
    )


def _listed(names: list[str]) -> str:
    return first_few(names, _NAMES_SHOWN, ", ...") or "none"
