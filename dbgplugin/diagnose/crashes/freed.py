"""Rules for native memory that was used after it was freed."""

from __future__ import annotations

from itertools import takewhile

from dbgplugin.diagnose.crashes.case import BAD_POINTERS, Case
from dbgplugin.model.bad_pointers import NEVER_MAPPED
from dbgplugin.model.kinds import CauseKind, FreedKind, FreedSign, ReasonKind, RegionKind
from dbgplugin.model.names import release_of, with_article
from dbgplugin.model.owners import is_application_java, is_library
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.report import FreedMemory, Reason

_BUFFERS = {
    FreedKind.DIRECT_BUFFER: ("A direct buffer", "its memory was freed", "frees it, by its cleaner or by a pool,"),
    FreedKind.MAPPED_BUFFER: ("A mapped buffer", "it was unmapped", "unmaps it"),
    FreedKind.SEGMENT: ("A memory segment's address", "its arena was closed", "closes the arena"),
}
_BUFFER_CLASS = lazy_pattern(r"java\.nio\.Direct\w+Buffer\w*$")
_FIRST_WITH_UPCALLS = 17
# What a freed object can lead to. It does not explain a failed assertion or a division by zero.
_CAUSES = (*BAD_POINTERS, CauseKind.HEAP_CORRUPTION, CauseKind.PURE_VIRTUAL_CALL)


def used_after_free(case: Case, kind: CauseKind) -> Reason | None:
    freed = case.evidence.freed
    if freed is None:
        return _buffer_access(case, kind)
    if freed.kind is FreedKind.UPCALL_STUB:
        return _upcall_stub(case, freed)
    if kind not in _CAUSES and not (freed.flag and freed.signs):
        return None
    return _buffer(freed) if freed.kind in _BUFFERS else _block(freed, kind)


def is_stray_upcall(case: Case) -> bool:
    """Whether the innermost frames only ran because C code called an upcall stub that is gone."""
    freed = case.evidence.freed
    return bool(freed and freed.kind is FreedKind.UPCALL_STUB and release_of(case.report.jvm) >= _FIRST_WITH_UPCALLS)


def _upcall_stub(case: Case, freed: FreedMemory) -> Reason | None:
    if not is_stray_upcall(case):
        return None
    # Any stray jump may land in the code cache, but only an upcall stub goes on into the JVM's code for upcalls.
    is_upcall = any("upcall" in (frame.symbol or "").lower() for frame in case.frames[:3])
    return Reason(
        ReasonKind.USED_AFTER_FREE,
        "C code called an upcall stub after its arena was closed",
        FreedSign.RELEASED in freed.signs and is_upcall,
        "Keep the stub's arena open, and reachable, for as long as C code may call it",
    )


def _buffer(freed: FreedMemory) -> Reason:
    subject, event, action = _BUFFERS[freed.kind]
    return Reason(
        ReasonKind.USED_AFTER_FREE,
        f"{subject} was used after {event}{_closer(freed)}",
        FreedSign.RELEASED in freed.signs and not freed.searched,
        f"Find what {action} while it is still in use",
    )


def _buffer_access(case: Case, kind: CauseKind) -> Reason | None:
    """Recognises a buffer that was used after its release.

    A buffer checks its bounds, so where one of its own methods meets unmapped memory, that was the buffer's.
    """
    region = case.evidence.region
    if kind is not CauseKind.BAD_ADDRESS or case.signal != "SIGSEGV" or (region and region.kind != RegionKind.UNMAPPED):
        return None
    inner = takewhile(lambda frame: not is_application_java(frame) and not is_library(frame), case.calls)
    if (case.crash.address or 0) < NEVER_MAPPED or not any(_BUFFER_CLASS.match(f.class_name or "") for f in inner):
        return None
    text = "A direct or mapped buffer was used after its memory was released"
    return Reason(ReasonKind.USED_AFTER_FREE, text, False, "Find what frees or unmaps it while it is still in use")


def _block(freed: FreedMemory, kind: CauseKind) -> Reason:
    signs, closes = set(freed.signs), "Find what closes it while it is still in use"
    flag = f"`{freed.flag}` is {'true' if freed.flag_value else 'false'}" if freed.flag else None
    if freed.used_by:
        text = f"{_one(freed.used_by)} was used after its {freed.class_name} was closed; that one's {flag}"
        return Reason(ReasonKind.USED_AFTER_FREE, text + _closer(freed), False, "Close it first, and use it no more")
    if FreedSign.ZEROED in signs:
        text = f"{_one(freed.class_name)} was used after it was closed; its `{freed.handle}` is 0"
        text += f", and its {flag}" if flag else ""
        return Reason(ReasonKind.USED_AFTER_FREE, text + _closer(freed), bool(flag), closes)
    if not signs:
        text = f"{_one(freed.class_name)} was used after it was closed; its {flag}"
        return Reason(ReasonKind.USED_AFTER_FREE, text + _closer(freed), False, closes)
    subject = f"The native object of {with_article(freed.class_name)}" if freed.class_name else "A block of the C heap"
    use = "used or freed again" if kind is CauseKind.HEAP_CORRUPTION else "used"
    text = f"{subject} was {use} after it was freed"
    if flag:
        text += f"; its {flag}"
    elif freed.handle:
        text += f"; its `{freed.handle}` still points there"
    # One sign may be chance: malloc does not wipe a block that it hands out again, and a flag is only a flag.
    is_proved = len(signs) + bool(flag) > 1 and not freed.searched
    step = closes if freed.class_name else "Find what frees it while it is still in use; AddressSanitizer shows where"
    return Reason(ReasonKind.USED_AFTER_FREE, text + _closer(freed), is_proved, step)


def _one(class_name: str | None) -> str:
    return "A" + with_article(class_name or "object")[1:]


def _closer(freed: FreedMemory) -> str:
    return f'; thread "{freed.closing_thread}" is closing it' if freed.closing_thread else ""
