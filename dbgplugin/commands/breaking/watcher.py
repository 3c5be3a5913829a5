"""Follows a JVM through hidden breakpoints, and gives each of the user's its places as they become known."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from dbgplugin.commands.breaking.callers import JavaCaller
from dbgplugin.commands.breaking.requests import BreakpointLocation, Event, Request, exported
from dbgplugin.commands.debugger import Breakpoints, Hook
from dbgplugin.commands.hit import Hit
from dbgplugin.hotspot.jni import ffm, jna, natives
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import InputError, TargetError
from dbgplugin.model.records import NamedTuple
from dbgplugin.survey.session import Session

# These are exported, so a stripped JVM has them too. The second is called as the JVM starts, before any user's code.
_CREATED, _STARTED, _BINDING = "JNI_CreateJavaVM", "JVM_RegisterSignal", "JVM_FindLibraryEntry"
_DEFINERS = ("JVM_DefineClassWithSource", "JVM_DefineClass")
_ANY_CLASS = "_ZN5Klass22append_to_sibling_listEv"  # the JVM loads the JDK's classes through nothing that it exports


class _Return(NamedTuple):
    """A call whose return is awaited."""

    address: int
    tid: int
    sp: int
    hook: Hook


class _Run:
    """What is known of one process."""

    def __init__(self, pid: int | None) -> None:
        self.pid = pid
        self.hooks: dict[Event | None, dict[int, Hook]] = {}  # by what they tell of; None for those always needed
        self.in_libraries: set[int] = set()  # those of the places that are
        self.returns: list[_Return] = []
        self.jna_callers: dict[int, str] = {}  # the Java method's name, by C function


class Watcher:
    """Keeps the breakpoints of one debugger. Only the hooks that some of them need are on."""

    def __init__(self, breakpoints: Breakpoints) -> None:
        self._breakpoints = breakpoints
        self._requests: list[Request] = []
        self._tested: set[int] = set()
        self._run = _Run(None)

    def add(self, session: Session | None, request: Request) -> list[str]:
        """Sets a breakpoint, and says where. `session` is None before the process has started."""
        jvm = session.jvm if session else None
        places = list(request.look(session, jvm)) if session and jvm else []
        if request.refusal and request.is_refused_for_good:
            raise InputError(request.refusal.cause, request.refusal.next_step)
        if session and jvm and not self._follows(session):
            self._begin(session, jvm)
        addresses = list(dict.fromkeys(place.address for place in places))
        request.number = self._breakpoints.create(request.label, addresses, request.tid)
        self._requests.append(request)
        said = self._note(session, request, places) if session else []
        self._arm(session)
        return [f"Breakpoint {request.number} {summary}" for summary in filter(None, [request.summary()])] + said

    def _follows(self, session: Session) -> bool:
        return bool(self._run.hooks) and self._run.pid == session.target.pid

    def _begin(self, session: Session, jvm: Jvm) -> None:
        """Starts to follow a JVM that is new to us."""
        self._run = _Run(session.target.pid)
        always: dict[int | None, Hook] = {
            jvm.library.address_of(_BINDING): self._on_binding,
            natives.jni_function_address(jvm, "RegisterNatives"): self._on_registration,
            exported(session, "dlclose"): self._on_unloading,
            exported(session, "exit"): self._on_exit,
        }
        self._run.hooks[None] = {address: hook for address, hook in always.items() if address}
        for request in self._alive():
            request.restart()
            if request.tid is None:
                self._look(session, jvm, request)

    def _alive(self) -> list[Request]:
        self._requests = [request for request in self._requests if self._breakpoints.exists(request.number)]
        return self._requests

    def _arm(self, session: Session | None) -> None:
        run, jvm = self._run, session.jvm if session else None
        hooks: dict[int | str, Hook] = {_CREATED: self._on_creation}
        if not (session and jvm and self._follows(session)):
            hooks[_STARTED] = self._on_start
        elif self._alive():
            awaited = {event for request in self._requests for event in request.awaits}
            for event in awaited - run.hooks.keys():
                found = run.hooks[event] = {}
                try:
                    found.update((address, hook) for address, hook in self._hooks_for(event, session, jvm) if address)
                except TargetError as error:
                    self._breakpoints.say(f"'break' may miss a call: {error}")
            for kind in (None, *awaited):
                hooks.update(run.hooks[kind].items())
            hooks.update((call.address, self._on_return) for call in run.returns)
        if not any(Event.FFM_CALL in one.awaits for one in self._requests):
            run.hooks.pop(Event.FFM_CALL, None)  # stubs may be freed while we do not watch
        self._breakpoints.set_hooks({place: partial(self._call, hook) for place, hook in hooks.items()})

    def _call(self, hook: Hook, hit: Hit) -> None:
        self._alive()
        try:
            hook(hit)
        finally:
            self._arm(hit.session)

    def _hooks_for(self, event: Event, session: Session, jvm: Jvm) -> Iterator[tuple[int | None, Hook]]:
        if event is Event.CLASS:
            yield from ((jvm.library.address_of(name), self._on_definition) for name in _DEFINERS)
        elif event is Event.JDK_CLASS:
            yield jvm.library.local_address_of(_ANY_CLASS), self._on_any_class
        elif event is Event.LOOKUP:
            yield exported(session, "dlsym"), self._on_lookup
        elif event is Event.JNA_CALL:
            yield from ((exported(session, name), self._on_jna_call) for name in jna.INVOKERS)
        elif ffm.is_available(jvm):
            yield from ((stub, self._on_ffm_call) for stub in ffm.stubs(jvm))
            klass = jvm.objects.find_class(ffm.ENTRY_POINT)
            for method in natives.declared(jvm, klass) if klass else ():
                if hook := self._stub_hook(method.name):
                    yield natives.bound_function(jvm, method), hook

    def _stub_hook(self, method: str) -> Hook | None:
        if method == ffm.MAKE_STUB:
            return partial(self._after, self._on_new_stub)
        return self._on_freed_stub if method == ffm.FREE_STUB else None

    # Places

    def _look(self, session: Session, jvm: Jvm, request: Request, loading: Sequence[int] = ()) -> None:
        before = request.summary()
        self._place(session, request, request.look(session, jvm, loading))
        if request.refusal and request.is_refused_for_good:
            self._breakpoints.say(f"Breakpoint {request.number} will never be hit: {request.refusal}.")
        elif (summary := request.summary()) and summary != before:
            self._breakpoints.say(f"Breakpoint {request.number} {summary}")

    def _offer(self, hit: Hit, ask: Callable[[Request], Iterable[BreakpointLocation]]) -> None:
        for request in self._requests:
            self._place(hit.session, request, ask(request))

    def _place(self, session: Session, request: Request, places: Iterable[BreakpointLocation]) -> None:
        new = {place.address: place for place in places if place.address not in request.places}
        if new:
            self._breakpoints.extend(request.number, request.label, list(new))
            for line in self._note(session, request, list(new.values())):
                self._breakpoints.say(line)

    def _note(self, session: Session, request: Request, places: list[BreakpointLocation]) -> list[str]:
        """Records places that the debugger has been given, and words them."""
        request.was_placed |= bool(places)
        request.places.update(place.address for place in places)
        self._run.in_libraries.update(place.address for place in places if session.process.modules.at(place.address))
        if request.number not in self._tested and any(request.needs_test(session, place.address) for place in places):
            self._tested.add(request.number)
            self._breakpoints.only_if(request.number, partial(self._test, request))
        return [
            f"Breakpoint {request.number} is in {_name(session, address)}, behind {behind}."
            for address, behind in dict.fromkeys(places)
            if behind
        ]

    def _test(self, request: Request, hit: Hit) -> bool:
        answer = request.test(hit)
        if isinstance(answer, str):
            self._breakpoints.say(answer)
        return bool(answer)

    # Hooks

    def _on_creation(self, _: Hit) -> None:
        """Turns off the last run's hooks, before the JVM can put other code at their addresses."""
        self._run = _Run(None)

    def _on_start(self, hit: Hit) -> None:
        if jvm := hit.session.jvm:
            self._begin(hit.session, jvm)

    def _on_exit(self, hit: Hit) -> None:
        for request in self._requests:
            if (jvm := hit.session.jvm) and not request.was_placed and Event.CLASS in request.awaits:
                self._look(hit.session, jvm, request)  # a class from an archive loads unseen
            if not request.was_placed and (why := request.why_never_hit()):
                self._breakpoints.say(f"Breakpoint {request.number} was never hit: {why}.")

    def _on_unloading(self, hit: Hit) -> None:
        """Takes the breakpoints out while a library may go. Neither debugger gets over losing one's memory."""
        numbers = [request.number for request in self._requests if request.places]
        paused = [number for number in numbers if self._breakpoints.enable(number, False)]

        def resume(returned: Hit) -> None:
            try:
                self._after_unloading(returned)
            finally:
                for number in paused:
                    self._breakpoints.enable(number, True)

        self._after(resume, hit)

    def _after_unloading(self, hit: Hit) -> None:
        """Gives up the places in a library that is gone, before another is loaded there."""
        session, run = hit.session, self._run
        run.hooks.pop(Event.JNA_CALL, None)
        run.jna_callers.clear()
        gone = {address for address in run.in_libraries if session.process.modules.at(address) is None}
        run.in_libraries -= gone
        self._breakpoints.retract(gone)
        for request in self._requests:
            request.lose(gone)

    def _after(self, hook: Hook, hit: Hit) -> None:
        """Has a hook called when the function that is being entered returns."""
        self._run.returns.append(_Return(hit.return_address, hit.tid, hit.sp, hook))

    def _on_return(self, hit: Hit) -> None:
        returns = self._run.returns
        for call in [call for call in returns if (call.address, call.tid) == (hit.pc, hit.tid) and hit.sp >= call.sp]:
            returns.remove(call)
            call.hook(hit)

    def _on_definition(self, hit: Hit) -> None:
        pointer = hit.arguments[1]  # a class may be defined without its name
        name = hit.session.process.memory.c_string(pointer).replace("/", ".") if pointer else ""
        if any(request.wants_class(name) for request in self._requests):
            self._after(partial(self._on_class, name, ()), hit)

    def _on_any_class(self, hit: Hit) -> None:
        if jvm := hit.session.jvm:
            self._on_class(jvm.names.klass(hit.arguments[0]), hit.arguments[:1], hit)

    def _on_class(self, name: str, loading: Sequence[int], hit: Hit) -> None:
        for request in self._requests:
            if request.wants_class(name) and (jvm := hit.session.jvm):
                self._look(hit.session, jvm, request, loading)

    def _on_binding(self, hit: Hit) -> None:
        name = hit.session.process.memory.c_string(hit.arguments[1])
        if name in jna.INVOKERS:
            self._run.hooks.pop(Event.JNA_CALL, None)  # JNA's library may be new
        self._offer(hit, lambda request: request.on_binding(hit.session, name))

    def _on_lookup(self, hit: Hit) -> None:
        def found(request: Request, returned: Hit) -> None:
            if returned.result and request in self._requests:
                self._place(returned.session, request, [BreakpointLocation(returned.result, f"Java's calls of {name}")])

        name = hit.session.process.memory.c_string(hit.arguments[1])
        for request in self._requests:
            if request.wants_symbol(name):
                self._after(partial(found, request), hit)

    def _on_registration(self, hit: Hit) -> None:
        jvm = hit.session.jvm
        if jvm is None:
            return
        environment, *arguments = hit.arguments
        thread = max((address for address in jvm.threads.addresses() if address < environment), default=0)
        for owner, name, signature, address in natives.registered(jvm, thread, *arguments):
            hook = self._stub_hook(name) if owner == ffm.ENTRY_POINT else None
            if hook and Event.FFM_CALL in self._run.hooks:
                self._run.hooks[Event.FFM_CALL][address] = hook
            for request in self._requests if address else ():
                for place in request.on_registration(owner, name, signature, address):
                    self._place(hit.session, request, [place._replace(address=_past_jna(hit, jvm) or address)])

    def _on_jna_call(self, hit: Hit) -> None:
        jvm, function, seen = hit.session.jvm, hit.arguments[3], self._run.jna_callers
        if jvm is None or hit.session.process.modules.at(function) is None:
            function = hit.arguments[2]  # before version 4.3, JNA passes no Function object
        waiting = [request for request in self._requests if Event.JNA_CALL in request.awaits]
        if jvm and hit.session.process.modules.at(function):
            caller = JavaCaller(hit, jvm)
            for request in waiting:
                if function not in seen or request.wants_method(seen[function]):
                    self._place(hit.session, request, request.on_call(caller, function))
            if function not in seen and caller.method:
                seen[function] = caller.method.name

    def _on_ffm_call(self, hit: Hit) -> None:
        jvm, function = hit.session.jvm, hit.arguments[ffm.target_position(hit.session.process.arch)]
        if jvm and hit.session.process.modules.at(function):
            caller = JavaCaller(hit, jvm)
            for request in self._requests:
                if Event.FFM_CALL in request.awaits and function not in request.places:
                    self._place(hit.session, request, request.on_call(caller, function))

    def _on_new_stub(self, hit: Hit) -> None:
        jvm = hit.session.jvm
        if jvm and Event.FFM_CALL in self._run.hooks and ffm.is_stub(jvm, hit.result):
            self._run.hooks[Event.FFM_CALL][hit.result] = self._on_ffm_call

    def _on_freed_stub(self, hit: Hit) -> None:
        """Takes our breakpoint out of a stub before the JVM puts other code there."""
        self._run.hooks.get(Event.FFM_CALL, {}).pop(hit.arguments[2], None)


def _past_jna(hit: Hit, jvm: Jvm) -> int | None:
    """Finds the real function, if it is JNA that is registering a closure for it."""
    java = next((frame for frame in hit.frames if frame.is_java), None)
    if java is None or (java.site.class_name, java.site.method) != (jna.NATIVE, "registerMethod"):
        return None
    return jna.being_registered(jvm, java.registers.sp)


def _name(session: Session, address: int) -> str:
    module = session.process.modules.at(address)
    symbol = module.symbol_at(address) if module else None
    return symbol.name if symbol else f"{address:#x}" + (f" of {module.name}" if module else "")
