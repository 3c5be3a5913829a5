"""`break CLASS.METHOD`: stops in the C function behind a native method, whenever and however that gets bound."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, partial

from dbgplugin.commands.debugger import Breakpoints, Debugger
from dbgplugin.commands.output import Output
from dbgplugin.hotspot.jni import natives
from dbgplugin.hotspot.jni.ids import environment_of
from dbgplugin.hotspot.jni.natives import MethodPattern
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import InputError, attempt
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import dataclass, field
from dbgplugin.render.escape import printable
from dbgplugin.survey.session import Session

# Both are exported, so a stripped JVM has them too. The first is called as the JVM starts, before any user's code.
_STARTED, _LOOKUP = "JVM_RegisterSignal", "JVM_FindLibraryEntry"
_REGISTER_NATIVES = 215  # its index in the table of JNI functions


def run(host: Debugger, search: FileSearch, method: str) -> Output:
    if not host.has_process():
        return Output(_native_breakpoints(host.breakpoints()).add(None, method))
    with host.stopped(search) as session:
        if not host.is_live():
            raise InputError("a core never runs, so it can have no breakpoint", "use 'break' on a live process")
        return Output(_native_breakpoints(host.breakpoints()).add(session, method))


@cache
def _native_breakpoints(breakpoints: Breakpoints) -> _NativeBreakpoints:
    return _NativeBreakpoints(breakpoints)


@dataclass
class _Pending:
    pattern: MethodPattern
    number: int = 0  # of the breakpoint whose deletion ends it
    known: set[object] = field(default_factory=set)  # the functions that have a breakpoint


class _NativeBreakpoints:
    """Sets breakpoints in native methods, and follows the JVM's binding of those that are pending."""

    def __init__(self, breakpoints: Breakpoints) -> None:
        self._breakpoints = breakpoints
        self._pending: list[_Pending] = []

    def add(self, session: Session | None, text: str) -> list[str]:
        """Sets a method's breakpoints, and says which. `session` is None before the process has started."""
        pending, jvm, said = _Pending(MethodPattern(text)), session.jvm if session else None, []
        functions = list(_functions(session, jvm, pending.pattern, strict=True)) if session and jvm else []
        if not functions or not all(address for _, address in functions):
            pending.number = self._breakpoints.at_name(pending.pattern.short_name)
            pending.known.add(pending.pattern.short_name)
            self._pending.append(pending)
            self._breakpoints.hook(_STARTED, None, self._on_start)
            if jvm:
                self._watch(jvm)
            said.append(f"Breakpoint {pending.number} waits for {text} to be bound; deleting it ends the wait.")
        for method, address in functions:
            if session and address and (number := self._set(session, pending, address)):
                name = f"{method.class_name}.{method.name}{method.signature}"
                said.append(f"Breakpoint {number} is in {_name(session, address) or hex(address)}, behind {name}.")
        return [printable(line) + "\n" for line in said]

    def _set(self, session: Session, pending: _Pending, address: int) -> int | None:
        """Sets one in a function that has none. It is known by name or by offset, which hold in the next run too."""
        module, name = session.process.modules.at(address), _name(session, address)
        export = name if name and pending.pattern.matches_export(name) else None
        key = export or ((module.path, address - module.start) if module else address)
        if key in pending.known:
            return None
        pending.known.add(key)
        return self._breakpoints.at_name(export) if export else self._breakpoints.at_function(address)

    def _watch(self, jvm: Jvm) -> None:
        memory = jvm.memory
        self._breakpoints.hook(_LOOKUP, jvm.library.address_of(_LOOKUP), self._on_lookup)
        if environment := environment_of(jvm, jvm.threads.addresses()[0]):
            function = memory.word(memory.word(environment) + _REGISTER_NATIVES * memory.word_size)
            self._breakpoints.hook("RegisterNatives", function, self._on_registration)

    def _wanted(self) -> list[_Pending]:
        self._pending = [pending for pending in self._pending if self._breakpoints.exists(pending.number)]
        return self._pending

    def _on_start(self, session: Session, _: Mapping[int, int]) -> None:
        jvm = session.jvm
        if jvm and self._wanted():
            self._watch(jvm)
            for pending in self._pending:
                for _method, address in _functions(session, jvm, pending.pattern, strict=False):
                    if address:
                        self._set(session, pending, address)

    def _on_lookup(self, session: Session, registers: Mapping[int, int]) -> None:
        """Sets one in the function that the JVM is about to look up, if that is wanted."""
        name = session.process.memory.c_string(_arguments(session, registers)[1])
        for pending in self._wanted():
            if pending.pattern.matches_export(name) and (address := _exported(session, name)):
                self._set(session, pending, address)

    def _on_registration(self, session: Session, registers: Mapping[int, int]) -> None:
        jvm = session.jvm
        if jvm and self._wanted():
            environment, *arguments = _arguments(session, registers)
            thread = max((address for address in jvm.threads.addresses() if address < environment), default=0)
            for owner, name, signature, address in natives.registered(jvm, thread, *arguments):
                for pending in self._pending:
                    if address and pending.pattern.matches(owner, name, signature):
                        self._set(session, pending, address)


def _functions(session: Session, jvm: Jvm, pattern: MethodPattern, strict: bool) -> Iterator[tuple[Method, int | None]]:
    """Yields each loaded method that is meant, and the function that it is or will be bound to, if that is loaded."""
    owners = pattern.loaded_owners(jvm)
    methods = [method for klass in owners for method in jvm.methods.of(klass)]
    meant = [method for method in methods if pattern.matches(method.class_name, method.name, method.signature)]
    is_certain = pattern.owner in map(jvm.names.klass, owners)  # else a class of another package may yet be loaded
    if strict and (meant or is_certain) and not any(method.is_native for method in meant):
        names = sorted({method.name for method in methods if method.is_native})
        raise InputError(
            f"{pattern.text} is not native, and has no C function" if meant else f"there is no method {pattern.text}",
            f"the class's native methods are {', '.join(names)}" if names else "the class has no native methods",
        )
    for method in (method for method in meant if method.is_native):
        exports = (_exported(session, name) for name in natives.exported_names(method))
        yield method, natives.bound_function(jvm, method) or next(filter(None, exports), None)


def _exported(session: Session, name: str) -> int | None:
    return next(filter(None, (attempt(partial(module.address_of, name)) for module in session.process.modules)), None)


def _name(session: Session, address: int) -> str | None:
    module = session.process.modules.at(address)
    symbol = module.symbol_at(address) if module else None
    return symbol.name if symbol else None


def _arguments(session: Session, registers: Mapping[int, int]) -> tuple[int, ...]:
    """Reads a function's arguments at its first instruction."""
    arch = session.process.arch
    if arch.arguments:
        return tuple(registers.get(number, 0) for number in arch.arguments)
    return session.process.memory.words(registers[arch.sp] + arch.word_size, 4)
