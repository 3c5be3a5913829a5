"""Rules for a library that changed under the process, or that was left with a symbol unbound."""

from __future__ import annotations

import re

from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.model.kinds import CauseKind, LibraryState, ReasonKind
from dbgplugin.model.names import base_name
from dbgplugin.model.report import BadLibrary, Reason

_LIBRARY_FILE = re.compile(r"\.(so|dylib|jnilib)(\.[\d.]+)?$")
_REPLACE_SAFELY = "Replace a loaded library by renaming a new file over it, and unpack it to a name of its own"
_FIND_SYMBOL = "`ldd` on that library names what it lacks; use a build of it for this C library"


def library_changed(case: Case, kind: CauseKind) -> Reason | None:
    library, region = case.evidence.bad_library, case.evidence.region
    if kind is CauseKind.TRUNCATED_FILE and region and region.name:
        name = base_name(region.name)
        if "x" in (region.permissions or "") or _LIBRARY_FILE.search(name):
            return _changed(name, f"{name} was cut short or being rewritten while it was loaded", False)
    if library is None or _is_unbound(case, library):
        return None
    who = library.name or "A library"
    if library.state is LibraryState.REWRITTEN:
        return _changed(library.name, f"{who} was rewritten while it was loaded, which undid its relocations", True)
    if library.state is LibraryState.UNRELOCATED:
        text = f"{who} was rewritten while it was loaded: the address is only an offset within it"
        return _changed(library.name, text, False)
    keep = "pin it with GetModuleHandleEx" if case.is_windows else "link it with -z nodelete"
    step = f"Stop a library's threads and callbacks before it is unloaded, or {keep}"
    text = f"{who} was unloaded, and something still called its code"
    return Reason(ReasonKind.LIBRARY_CHANGED, text, False, step, library.name)


def _changed(name: str | None, text: str, certain: bool) -> Reason:
    return Reason(ReasonKind.LIBRARY_CHANGED, text, certain, _REPLACE_SAFELY, name)


def unbound_symbol(case: Case, kind: CauseKind) -> Reason | None:
    library = case.evidence.bad_library
    if library is None or not _is_unbound(case, library):
        return None
    who, what = library.name or "A library", f"{library.symbol}, which" if library.symbol else "a function that"
    text = f"{who} called {what} no loaded library defines"
    if case.evidence.libc == "musl":
        step = _FIND_SYMBOL
        text += "; one built for glibc does that on musl"
    else:
        step = "Load the library that defines it, or test a weak symbol before calling it"
    return Reason(ReasonKind.UNBOUND_SYMBOL, text, library.state is LibraryState.UNBOUND, step, library.symbol)


def _is_unbound(case: Case, library: BadLibrary) -> bool:
    """Whether a symbol is missing. glibc ends the process when it can't bind one, but musl makes the call."""
    is_musl = case.evidence.libc == "musl"
    return library.state is LibraryState.UNBOUND or (library.state is LibraryState.UNRELOCATED and is_musl)
