"""The kinds of breakpoint. Each says which C functions it wants, as it is told what the JVM does."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import count

from dbgplugin.commands.breaking import callers
from dbgplugin.commands.breaking.callers import JavaCaller, is_application_class
from dbgplugin.commands.hit import Hit
from dbgplugin.hotspot.jni import ffm, jna, natives
from dbgplugin.hotspot.jni.ids import instance_classes
from dbgplugin.hotspot.jni.natives import MethodPattern
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import InputError, attempt
from dbgplugin.model.jni_functions import JNI_FUNCTIONS
from dbgplugin.model.names import first_few
from dbgplugin.model.owners import Owner, is_jdk_class, owner_of
from dbgplugin.model.records import NamedTuple
from dbgplugin.survey.session import Session

_NAMES_SHOWN = 20
_serial = count(1)


class Event(Enum):
    """What a request may wait for, besides the binding of native methods. Each costs a trip through the debugger."""

    CLASS = auto()
    JDK_CLASS = auto()
    LOOKUP = auto()  # of a symbol, by anyone
    JNA_CALL = auto()  # through a mapped interface
    FFM_CALL = auto()


class BreakpointLocation(NamedTuple):
    address: int
    behind: str | None = None  # the Java method, if the user is to be told of this place


class Request:
    """One breakpoint. Its methods yield the places that it should have."""

    label: str  # a C name, which the debugger shows while the breakpoint is pending
    tid: int | None = None  # with one, it stops once and only in that thread

    def __init__(self) -> None:
        self.number = 0
        self.was_placed = False
        self.places: set[int] = set()
        self.awaits: set[Event] = set()
        self.refusal: InputError | None = None  # why what is loaded gives it no place
        self.is_refused_for_good = False  # and nothing that is loaded later can

    def restart(self) -> None:
        """Forgets what held for an earlier process."""
        self.places, self.awaits, self.refusal = set(), set(), None
        self.was_placed = self.is_refused_for_good = False

    def lose(self, addresses: set[int]) -> None:
        """Forgets the places in a library that has been unloaded."""
        self.places -= addresses

    def summary(self) -> str | None:
        """Says what it does, or waits for, in words that follow "Breakpoint N"."""
        raise NotImplementedError

    def why_never_hit(self) -> str | None:
        """Says why it has no place when the process ends; None if the user knows."""
        return None

    def look(self, session: Session, jvm: Jvm, loading: Sequence[int] = ()) -> Iterator[BreakpointLocation]:
        """Looks at what is loaded, and sets what it awaits. `loading` are classes that the JVM does not list yet."""
        raise NotImplementedError

    def wants_class(self, name: str) -> bool:
        return False

    def wants_method(self, name: str) -> bool:
        """Whether it may want the function that a Java method of this name calls."""
        return True

    def wants_symbol(self, name: str) -> bool:
        """Whether it wants what anyone looks up under this name."""
        return False

    def on_binding(self, session: Session, name: str) -> Iterator[BreakpointLocation]:
        """Handles the JVM's search for a native method's function under this name."""
        return iter(())

    def on_registration(self, owner: str, name: str, signature: str, address: int) -> Iterator[BreakpointLocation]:
        return iter(())

    def on_call(self, caller: JavaCaller, address: int) -> Iterator[BreakpointLocation]:
        """Handles a function that is about to be called through JNA or FFM."""
        return iter(())

    def needs_test(self, session: Session, address: int) -> bool:
        """Whether only some calls of a function are meant. The JVM itself calls those of the C library."""
        module = session.process.modules.at(address)
        return module is not None and owner_of(module.name) in (Owner.LIBC, Owner.RUNTIME, Owner.KERNEL, Owner.LOADER)

    def test(self, hit: Hit) -> bool | str:
        """Whether to stop. Words are said as it stops."""
        return not self.needs_test(hit.session, hit.pc) or callers.is_called_by_java(hit)


class JavaMethod(Request):
    """The C function behind a native method, a method of a JNA interface, or one that calls through FFM."""

    def __init__(self, pattern: MethodPattern, command: str) -> None:
        super().__init__()
        self.label = pattern.c_name
        self._pattern = pattern
        self._patterns = [pattern]  # with that of the superclass, if the method is inherited
        self._command = command
        self._is_bound = False
        self._is_mapped = False

    def lose(self, addresses: set[int]) -> None:
        if self._is_mapped and self.places & addresses:
            self.awaits.add(Event.JNA_CALL)
        super().lose(addresses)

    def summary(self) -> str | None:
        text = self._pattern.text
        if self.refusal:
            return f"waits for another class of that name, since {self.refusal}."
        if Event.JNA_CALL in self.awaits:
            return f"waits for the next call of {text}, which shows its C function."
        if Event.FFM_CALL in self.awaits:
            return f"waits for {text} to call a C function through a MethodHandle."
        return None if self._is_bound else f"waits for {text} to be bound; deleting it ends the wait."

    def why_never_hit(self) -> str | None:
        if self.refusal:
            return None
        if Event.CLASS in self.awaits:
            return f"no class {self._pattern.owner} was loaded"
        return f"{self._pattern.text} never called a C function"

    def look(self, session: Session, jvm: Jvm, loading: Sequence[int] = ()) -> Iterator[BreakpointLocation]:
        pattern, fields = self._pattern, jvm.objects.fields
        owners = [*pattern.loaded_owners(jvm), *loading]
        mapped = [klass for klass in owners if jna.is_library(jvm, klass)]
        holders = dict.fromkeys([*owners, *(parent for klass in mapped for parent in fields.interfaces(klass))])
        methods = [method for klass in holders for method in jvm.methods.of(klass)]
        meant = [method for method in methods if pattern.matches_member(method.name, method.signature)]
        if not meant:
            ancestors = (ancestor for klass in owners for ancestor in fields.lineage(klass)[::-1])
            declared = (method for ancestor in ancestors for method in jvm.methods.of(ancestor))
            found = [method for method in declared if pattern.matches_member(method.name, method.signature)]
            meant = [method for method in found if method.holder == found[0].holder]
            self._patterns[1:] = [pattern.with_owner(method.class_name) for method in meant[:1]]
        functions = {method: _function_of(session, jvm, method) for method in meant if method.is_native}
        self._is_bound = bool(functions) and all(functions.values())
        self.awaits, self.refusal = set(), None
        for method in (method for method in meant if not method.is_native):
            if mapped and not method.code_size:
                self.awaits.add(Event.JNA_CALL)
            elif not functions and ffm.is_available(jvm) and ffm.invokes_a_handle(jvm, method):
                self.awaits.add(Event.FFM_CALL)
        self._is_mapped = Event.JNA_CALL in self.awaits
        if not functions and not self.awaits:
            self.refusal = self._refusal(meant, methods, bool(mapped)) if owners else None
            names = [jvm.names.klass(klass) for klass in owners]
            # The JDK has a Buffer, a Stack and a Signal, and the user's own may be yet to load.
            self.is_refused_for_good = pattern.owner in names or (bool(meant) and not all(map(is_jdk_class, names)))
            if not self.is_refused_for_good:
                self.awaits = {Event.CLASS, Event.JDK_CLASS} if is_jdk_class(pattern.owner) else {Event.CLASS}
            # The JVM binds the JDK's own methods with no call that can be watched.
            if not owners and (address := exported(session, pattern.c_name)):
                yield BreakpointLocation(address)
        for method, address in functions.items():
            if address:
                yield BreakpointLocation(address, f"{method.class_name}.{method.name}{method.signature}")

    def _refusal(self, meant: list[Method], methods: list[Method], is_mapped: bool) -> InputError:
        names = sorted({method.name for method in methods if method.is_native or (is_mapped and not method.code_size)})
        listed = first_few(names, _NAMES_SHOWN, ", ...")
        natives = f"the class's native methods are {listed}" if names else "the class has no native methods"
        if not meant:
            return InputError(f"there is no method {self._pattern.text}", natives)
        others = f"'{self._command} break --callbacks' stops where C calls Java, and jdb at any Java line"
        name = f"{meant[0].class_name}.{meant[0].name}" if is_jdk_class(meant[0].class_name) else self._pattern.text
        return InputError(f"{name} is not native, and has no C function", f"{natives}; {others}")

    def wants_class(self, name: str) -> bool:
        return Event.CLASS in self.awaits and self._pattern.has_owner(name)

    def wants_method(self, name: str) -> bool:
        return name == self._pattern.name

    def on_binding(self, session: Session, name: str) -> Iterator[BreakpointLocation]:
        if any(one.matches_export(name) for one in self._patterns) and (address := exported(session, name)):
            yield BreakpointLocation(address)

    def on_registration(self, owner: str, name: str, signature: str, address: int) -> Iterator[BreakpointLocation]:
        if any(one.matches(owner, name, signature) for one in self._patterns):
            yield BreakpointLocation(address, f"{owner}.{name}{signature}")

    def on_call(self, caller: JavaCaller, address: int) -> Iterator[BreakpointLocation]:
        if found := next(filter(None, map(caller.matching, self._patterns)), None):
            # An interface's method has one function. A method with handles may have more.
            self.awaits.discard(Event.JNA_CALL)
            yield BreakpointLocation(address, found)


class Function(Request):
    """A C function, where Java code calls it."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.label = f"{name}_from_Java"
        self._name = name

    def summary(self) -> str | None:
        return None if self.places else f"waits for Java code to look up the C function {self._name}."

    def why_never_hit(self) -> str | None:
        return f"no C function {self._name} was looked up; a Java method needs its class, as in CLASS.METHOD"

    def look(self, session: Session, jvm: Jvm, loading: Sequence[int] = ()) -> Iterator[BreakpointLocation]:
        self.awaits = {Event.LOOKUP}
        known = [address for address, name in jna.functions(jvm).items() if name == self._name]
        for module in session.process.modules:
            # Such a symbol's own code only chooses the function.
            if (address := attempt(partial(module.address_of, self._name))) and not module.is_indirect(self._name):
                known.append(address)
        return (BreakpointLocation(address, f"Java's calls of {self._name}") for address in known)

    def wants_symbol(self, name: str) -> bool:
        return name == self._name

    def needs_test(self, session: Session, address: int) -> bool:
        return True


class NextCall(Request):
    """The first C function of the application's that a thread calls."""

    def __init__(self, tid: int) -> None:
        super().__init__()
        self.label = f"next_native_call_{next(_serial)}"
        self.tid = tid

    def summary(self) -> str | None:
        return f"stops once, in the next C function that thread {self.tid} calls through JNI, JNA or FFM."

    def look(self, session: Session, jvm: Jvm, loading: Sequence[int] = ()) -> Iterator[BreakpointLocation]:
        self.awaits = {Event.JNA_CALL, Event.FFM_CALL}
        klasses = (klass for klass in instance_classes(jvm) if is_application_class(jvm.names.klass(klass)))
        methods = (method for klass in klasses for method in natives.declared(jvm, klass))
        return map(BreakpointLocation, filter(None, (_function_of(session, jvm, method) for method in methods)))

    def on_binding(self, session: Session, name: str) -> Iterator[BreakpointLocation]:
        is_wanted = name.startswith("Java_") and is_application_class(name.removeprefix("Java_").replace("_", "."))
        if is_wanted and (address := exported(session, name)):
            yield BreakpointLocation(address)

    def on_registration(self, owner: str, name: str, signature: str, address: int) -> Iterator[BreakpointLocation]:
        if is_application_class(owner):
            yield BreakpointLocation(address)

    def on_call(self, caller: JavaCaller, address: int) -> Iterator[BreakpointLocation]:
        yield BreakpointLocation(address)


class Callbacks(Request):
    """The JVM's functions through which C code calls Java."""

    label = "calls_back_into_Java"

    def __init__(self) -> None:
        super().__init__()
        self._misses_upcalls = False

    def summary(self) -> str | None:
        missed = " This JVM has been stripped of the symbol that FFM's upcalls need." if self._misses_upcalls else ""
        return f"stops where C code calls a Java method.{missed}"

    def look(self, session: Session, jvm: Jvm, loading: Sequence[int] = ()) -> Iterator[BreakpointLocation]:
        names = (name for name in JNI_FUNCTIONS if re.fullmatch(r"(Call\w+Method|NewObject)[VA]?", name))
        upcall = jvm.library.local_address_of(ffm.UPCALL_ENTRY) if ffm.is_available(jvm) else None
        self._misses_upcalls = ffm.is_available(jvm) and not upcall
        return map(
            BreakpointLocation, filter(None, [*(natives.jni_function_address(jvm, name) for name in names), upcall])
        )

    def needs_test(self, session: Session, address: int) -> bool:
        return True

    def test(self, hit: Hit) -> bool | str:
        return callers.callback_words(hit) or False


def exported(session: Session, name: str) -> int | None:
    return next(filter(None, (attempt(partial(module.address_of, name)) for module in session.process.modules)), None)


def _function_of(session: Session, jvm: Jvm, method: Method) -> int | None:
    """Finds the function that a native method is or will be bound to, if that is loaded."""
    bound = natives.bound_function(jvm, method)
    if bound is None:
        return next(filter(None, (exported(session, name) for name in natives.exported_names(method))), None)
    module = session.process.modules.at(bound)
    is_closure = module is None or owner_of(module.name) is Owner.BINDING or callers.is_jna(module)
    return (attempt(partial(jna.direct_function, jvm, method)) if is_closure else None) or bound
