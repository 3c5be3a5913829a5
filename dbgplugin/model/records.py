"""`dataclass`, `NamedTuple` and `cached_property`, as the standard library has them, but cheaper.

Importing `dataclasses` and having it write the methods of every class took a quarter of a small run. Here a class gets
its constructor when it is first used. It is still a dataclass to whoever asks: the library is then imported, and
describes it. A type checker sees the library's own.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = ["NamedTuple", "cached_property", "dataclass", "field", "replace"]

if TYPE_CHECKING:
    from dataclasses import dataclass, field, replace
    from functools import cached_property
    from typing import NamedTuple
else:
    from collections import namedtuple
    from functools import cache, partial
    from importlib import import_module
    from operator import attrgetter
    from types import FunctionType

    _FROM_FACTORY = object()
    _DATACLASS_MEMBERS = "__repr__", "__dataclass_fields__", "__dataclass_params__"

    class _Field(dict):
        """The arguments of `field`."""

    def field(**options):
        assert options.keys() <= {"default", "default_factory", "repr", "hash", "compare", "metadata"}
        return _Field(options)

    def dataclass(cls=None, /, *, frozen=False, eq=True):
        if cls is None:
            return partial(dataclass, frozen=frozen, eq=eq)
        fields = cls._declared_fields = dict(getattr(cls, "_declared_fields", {}))
        for name, annotation in cls.__annotations__.items():
            if not (isinstance(annotation, str) and annotation.startswith("ClassVar")):
                given = getattr(cls, name, _Field())
                options = given if isinstance(given, _Field) else {"default": given}
                fields[name] = annotation, options
                if "default" in options:
                    setattr(cls, name, options["default"])
                elif name in vars(cls):
                    delattr(cls, name)
        borrow = partial(_from_standard_class, frozen, eq)
        members = {name: _OnFirstUse(name, borrow, cls) for name in _DATACLASS_MEMBERS}
        members["__init__"] = _OnFirstUse("__init__", lambda cls, _: _init(cls, fields, frozen), cls)
        members |= {"__match_args__": tuple(fields), "__replace__": replace}
        if eq:
            members |= _comparisons(fields, frozen)
        if frozen:
            members["__setattr__"] = members["__delattr__"] = _refuse_change
        for name, member in members.items():
            if vars(cls).get(name) is None:
                setattr(cls, name, member)
        return cls

    def replace(record, /, **changes):
        names = record._declared_fields
        if not changes.keys() <= names.keys():
            raise TypeError(f"{type(record).__name__} has no field {min(changes.keys() - names.keys())!r}")
        return type(record)(*map(changes.get, names, map(record.__getattribute__, names)))

    class cached_property:
        """Computes a value once, with no lock. Until Python 3.12 the library's takes one, which costs more."""

        def __init__(self, compute):
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            setattr(instance, self._compute.__name__, value := self._compute(instance))
            return value

    class _OnFirstUse:
        """A member of a class, which puts the real one in its place when it is first looked up."""

        def __init__(self, name, make, cls=None):
            self._name, self._make, self._cls = name, make, cls

        def __get__(self, instance, owner):
            cls = self._cls or owner
            setattr(cls, self._name, member := self._make(cls, self._name))
            return member.__get__(instance, owner) if hasattr(member, "__get__") else member

    def _from_standard_class(frozen, eq, cls, member):
        return getattr(_standard_class(cls, frozen, eq), member)

    @cache
    def _standard_class(cls, frozen, eq):
        library, fields = import_module("dataclasses"), cls._declared_fields
        declared = [(name, annotation, library.field(**options)) for name, (annotation, options) in fields.items()]
        return library.make_dataclass(cls.__name__, declared, frozen=frozen, eq=eq)

    _SHARED_KEYS = 30  # an object with as many attributes gets a dictionary of its own, of 1.5 KB

    def _init(cls, fields, frozen):
        """Writes a constructor. A frozen record's only hands its values on, which is far quicker to compile."""
        scope, defaults, values = {"_FROM_FACTORY": _FROM_FACTORY, "_fill": _filler(fields)}, [], []
        for name, (_, options) in fields.items():
            if "default_factory" in options:
                scope[f"_new_{name}"] = options["default_factory"]
            if defaults or options.keys() & {"default", "default_factory"}:
                defaults.append(_FROM_FACTORY if "default_factory" in options else options["default"])
            values.append(f"_new_{name}() if {name} is _FROM_FACTORY else {name}" if f"_new_{name}" in scope else name)
        assignments = (f"self.{name} = {value}" for name, value in zip(fields, values))
        lines = [f"_fill(self, [{', '.join(values)}])"] if frozen else list(assignments)
        if hasattr(cls, "__post_init__"):
            lines.append("self.__post_init__()")
        exec(f"def __init__(self, {', '.join(fields)}): {'; '.join(lines)}", scope)
        init = scope["__init__"]
        init.__defaults__, init.__qualname__ = tuple(defaults), f"{cls.__qualname__}.__init__"
        return init

    def _filler(fields):
        """Makes the function that sets a frozen record's fields. A large one leaves its defaults to its class."""
        is_large, assign = len(fields) >= _SHARED_KEYS, object.__setattr__
        left_out = [
            options.get("default", _FROM_FACTORY) if is_large else _FROM_FACTORY for _, options in fields.values()
        ]

        def fill(record, values):
            for name, value, default in zip(fields, values, left_out):
                if value is not default:
                    assign(record, name, value)

        return fill

    def _comparisons(fields, frozen):
        compared = {name: options for name, (_, options) in fields.items() if options.get("compare", True)}
        values = attrgetter(*compared)
        hashed = attrgetter(*(name for name, options in compared.items() if options.get("hash", True)))

        def equals(self, other):
            return values(self) == values(other) if type(other) is type(self) else NotImplemented

        return {"__eq__": equals, "__hash__": (lambda self: hash(hashed(self))) if frozen else None}

    def _refuse_change(self, name, value=None):
        raise import_module("dataclasses").FrozenInstanceError(f"cannot assign to field {name!r}")

    _NEW_SCOPE = {"_new": tuple.__new__}
    _TUPLE_MEMBERS = {"__repr__", "__getnewargs__", "_make", "_replace", "_asdict", "_field_defaults"}

    _ItemGetter = type(namedtuple("One", "item").item)  # faster than a property

    def _new(fields, defaults):
        """Makes a tuple's constructor by renaming the parameters of one that has as many, which saves compiling it."""
        code = _new_code(len(fields)).replace(co_varnames=("_cls", *fields))
        return FunctionType(code, _NEW_SCOPE, "__new__", tuple(defaults))

    @cache
    def _new_code(count):
        items = "".join(f"item{index}, " for index in range(count))
        return eval(f"lambda _cls, {items}: _new(_cls, ({items}))").__code__

    def _from_standard_tuple(cls, member):
        return vars(_standard_tuple(cls))[member]

    @cache
    def _standard_tuple(cls):
        return namedtuple(cls.__name__, cls._fields, defaults=cls.__new__.__defaults__)

    class _Tuple(tuple):
        """Its methods come from the library's named tuple when first used."""

        __slots__ = ()
        vars().update({name: _OnFirstUse(name, _from_standard_tuple) for name in _TUPLE_MEMBERS})

    class _NamedTupleType(type):
        def __new__(cls, name, bases, namespace):
            if not bases:
                return super().__new__(cls, name, bases, namespace)
            fields = list(namespace["__annotations__"])
            defaults = [namespace.pop(field) for field in fields if field in namespace]
            getters = {field: _ItemGetter(index, None) for index, field in enumerate(fields)}
            namespace["__new__"] = _new(fields, defaults)
            return type(name, (_Tuple,), {"__slots__": (), "_fields": tuple(fields), **getters, **namespace})

    class NamedTuple(metaclass=_NamedTupleType):
        pass
