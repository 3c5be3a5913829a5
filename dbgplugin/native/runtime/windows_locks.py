"""Finds the critical section that a thread of Windows sleeps for.

Windows' system calls keep no arguments, so the lock itself must be the evidence: among the values in ntdll's frames,
it is the only one that is laid out as a critical section that another thread holds, with waiters.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile
from struct import Struct

from dbgplugin.model.errors import attempt
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.owners import is_jvm
from dbgplugin.model.report import Wait
from dbgplugin.model.stack import Stack
from dbgplugin.model.waits import LockType, NoOwner, WaitKind
from dbgplugin.native.runtime.frames import saved_values, slots
from dbgplugin.native.runtime.locks import NativeWait, lock_name
from dbgplugin.process.process import Process

_TOP_FRAMES = 12
_TYPE = LockType.CRITICAL_SECTION
_BY_FUNCTION = "it sleeps in the function that takes such a lock"
_WRAPPERS = ("ntdll.dll", "kernelbase.dll", "kernel32.dll")
_ENTERING = "RtlEnterCriticalSection"
_SLIM_LOCKING = ("RtlAcquireSRWLockExclusive", "RtlAcquireSRWLockShared")
_SLEEPING = ("WaitForAlertByThreadId", "WaitForSingleObject", "WaitForKeyedEvent")
_SECTION = Struct("<QiiQ")  # its debug record, its count of locks, how often its owner has entered, and the owner
_NO_DEBUG_RECORD = (0, (1 << 64) - 1)
_MOST_ENTRIES = 1 << 20


class WindowsLocks:
    """Finds what native threads wait for, for one report."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._memory = process.memory

    def wait_in(self, stack: Stack) -> NativeWait | None:
        frames = stack.frames[:_TOP_FRAMES]
        names = [frame.site.symbol or "" for frame in takewhile(lambda one: _library(one) == "ntdll.dll", frames)]
        if not names or not names[0].endswith(_SLEEPING):
            return None
        caller = next((frame.site for frame in frames if _library(frame) not in _WRAPPERS), None)
        is_jvms = caller is not None and is_jvm(caller)
        if _ENTERING in names:
            is_loading = any(name.startswith("Ldr") for name in names)
            return self._critical_section(stack, names.index(_ENTERING), is_jvms, is_loading)
        if any(name in _SLIM_LOCKING for name in names):
            kind = WaitKind.JVM_LOCK if is_jvms else WaitKind.RWLOCK
            return NativeWait(Wait(kind, LockType.SLIM_RWLOCK, _BY_FUNCTION, no_owner=NoOwner.UNRECORDED))
        return None

    def _critical_section(self, stack: Stack, entering: int, is_jvms: bool, is_loading: bool) -> NativeWait:
        kind = WaitKind.JVM_LOCK if is_jvms else WaitKind.MUTEX
        for values in self._candidates(stack.frames, entering):
            owners = {value: attempt(partial(self._owner, value)) for value in sorted(values) if not value % 8}
            held = [(lock, owner) for lock, owner in owners.items() if owner and owner != stack.tid]
            if len(held) == 1:
                lock, owner = held[0]
                module = self._process.modules.at(lock)
                if is_loading and module and module.is_named("ntdll.dll"):
                    kind = WaitKind.LOADER_LOCK
                name = lock_name(self._process, lock) or _TYPE
                return NativeWait(Wait(kind, name, f"it sleeps for a {_TYPE} that records thread {owner}", lock), owner)
            if held:
                break
        return NativeWait(Wait(kind, _TYPE, _BY_FUNCTION, no_owner=NoOwner.UNREADABLE))

    def _candidates(self, frames: Sequence[StackFrame], entering: int) -> Iterator[set[int]]:
        """Yields the values that may be the lock, the surest first: a caller's register may hold another lock."""
        inside = range(entering + 1)
        for own in True, False:
            yield {value for at in inside for value in saved_values(self._process, frames, at, own)}
        yield {value for at in inside for value in attempt(partial(slots, self._process, frames, at)) or ()}

    def _owner(self, lock: int) -> int | None:
        """Gives the thread that holds a critical section, if this is one and others wait for it."""
        debug_record, count, entries, owner = self._memory.unpack(_SECTION, lock)
        # Wine counts up. Windows counts waiters down from -1, above two flags, and clears the lowest while it is held.
        has_waiters = entries <= count < _MOST_ENTRIES or (-4 * _MOST_ENTRIES < count < -4 and not count & 1)
        if not (has_waiters and 0 < entries < _MOST_ENTRIES and 0 < owner < 1 << 32 and not owner % 4):
            return None
        return owner if debug_record in _NO_DEBUG_RECORD or self._memory.word(debug_record + 8) == lock else None


def _library(frame: StackFrame) -> str:
    return (frame.site.module or "").lower()
