"""Says which C function Java code called, and has the rule for a pointer that was cut to 32 bits on the way."""

from __future__ import annotations

from itertools import takewhile

from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.model.bad_pointers import bad_pointer, is_text
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Bridge, CauseKind, ReasonKind
from dbgplugin.model.names import plain_symbol
from dbgplugin.model.owners import is_binding, is_java
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import NativeCall, Reason

# glibc picks one of several versions of a string function for the CPU.
_VERSION_FOR_CPU = lazy_pattern(r"__(\w+?)_(avx|sse|ssse|evex|erms|asimd|generic|sve|power\d|z\d+|vx)\w*")
_DECLARE = {
    Bridge.JNA: "Declare it as Pointer, here and where a function returns it",
    Bridge.FFM: "Declare it as ADDRESS, here and where a function returns it",
    Bridge.JNI: "Keep the pointer in a long and a jlong, from where it is made to where it is used",
}


def truncated_pointer(case: Case, kind: CauseKind) -> Reason | None:
    call = case.evidence.native_call
    if call is None or kind not in (CauseKind.BAD_ADDRESS, CauseKind.BAD_CALL) or case.evidence.freed:
        return None
    function = _function(case, call) or "the C function"
    if call.int_argument:
        text = f"Argument {call.int_argument} of {function} is a pointer that was cut to 32 bits: Java passes an int"
    elif call.low_half and call.bridge is Bridge.JNI:
        text = f"{function} cut a pointer to 32 bits: Java passes all 64, but a long has only 32 in C on Windows"
        return Reason(ReasonKind.BAD_ARGUMENT, text, False, "Convert between pointers and jlong through intptr_t")
    elif call.low_half:
        text = f"A pointer that {function} used was cut to 32 bits, as when it is declared as an int"
    else:
        return None
    return Reason(ReasonKind.BAD_ARGUMENT, text, bool(call.int_argument and call.low_half), _DECLARE.get(call.bridge))


def notes(case: Case) -> tuple[str, ...]:
    """Gives the notes on the call and its bad pointer that hold whatever the reason."""
    call, crash, found = case.evidence.native_call, case.crash, []
    if call and call.bridge is not Bridge.JNI:
        function = _function(case, call)
        found.append(f"Java code called {f'the C function {function}' if function else 'C code'} through {call.bridge}")
    if is_text(bad_pointer(crash.code, crash.address, case.evidence) or 0):
        found.append("The bad pointer looks like text: text was written over a pointer, or was read as one")
    return tuple(found)


def _function(case: Case, call: NativeCall) -> str | None:
    """Names the C function that was called.

    Without the name that Java code used, the frame that the bridge called stands in.
    """
    name = call.function
    if name is None:
        called = list(takewhile(lambda f: f.kind == Kind.NATIVE and not is_binding(f) and not is_java(f), case.calls))
        name = called[-1].symbol if called and case.first + len(called) not in case.gaps else None
    version = _VERSION_FOR_CPU.fullmatch(name or "")
    return version[1] if version else name and plain_symbol(name)
