"""Finds the pthread lock or thread that a thread sleeps for, from the arguments of its futex call.

A C library with no debug symbols leaves some of its locking functions unnamed. There the lock itself must be the
evidence: it is believed only if it is laid out as a held one, with waiters.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from dbgplugin.formats.demangle import demangle
from dbgplugin.model.errors import TargetError, attempt
from dbgplugin.model.frames import Site
from dbgplugin.model.owners import Owner, is_libc, is_musl, owner_of
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Wait
from dbgplugin.model.stack import Stack
from dbgplugin.model.waits import LockType, NoOwner, WaitKind
from dbgplugin.native.runtime import thread_ids
from dbgplugin.native.runtime.system_calls import system_call_arguments
from dbgplugin.process.process import Process

NATIVE_WAITS = "waits for native locks"

_TOP_FRAMES = 5
_PLUMBING = re.compile(r"futex|lll_|_L_|syscall_cancel|vsyscall|do_syscall|^__timedwait|^__cp_|^__syscall_cp")
_MUTEX, _READ, _WRITE, _JOIN, _CONDITION, _UNNAMED = "mutex", "read", "write", "join", "condition", "unnamed"
_ROLES = (
    (re.compile(r"pthread_mutex_\w*lock"), _MUTEX),
    (re.compile(r"pthread_rwlock_\w*rdlock"), _READ),
    (re.compile(r"pthread_rwlock_\w*wrlock"), _WRITE),
    (re.compile(r"pthread_\w*join"), _JOIN),
    (re.compile(r"pthread_cond_\w*wait"), _CONDITION),  # it may have been woken, and want its mutex back
)

_WAIT, _LOCK_PI, _WAIT_BITSET, _LOCK_PI2 = 0, 6, 9, 13
_COMMAND, _PRIVATE = 0x7F, 0x80
_CONTENDED = 2
_TID = 0x3FFFFFFF
_OWNER_IN_WORD, _PROTECTED, _ALL_KINDS = 16 | 32, 64, 0x3FF  # robust or inheriting; with a priority ceiling
_WRITE_LOCKED, _READERS_WAITING = 3, 4
_PHASE_FUTEX, _WRITERS_FUTEX = 8, 12
_LAST_JOIN_STATE = 3
_MUSL_ID_BEFORE_STATE = 8  # errno lies between


class NativeWait(NamedTuple):
    wait: Wait
    owner: int = 0  # a thread's id in the process's own PID namespace
    is_shared: bool = False  # then the owner may be in another process


class _Futex(NamedTuple):
    address: int
    command: int
    expected: int
    is_timed: bool
    is_private: bool


class NativeLocks:
    """Finds what native threads wait for, for one report."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._memory = process.memory
        self._roles: dict[tuple[Site, ...], str | None] = {}
        self._names: dict[int, str | None] = {}

    def wait_in(self, stack: Stack) -> NativeWait | None:
        frames = stack.frames
        top = tuple([frame.site for frame in frames[:_TOP_FRAMES]])
        if top not in self._roles:
            self._roles[top] = _role(top)
        role = self._roles[top]
        if role is None:
            return None
        registers = frames[0].registers
        if role == _CONDITION and self._operation(registers) == _WAIT_BITSET:  # as nearly all threads do
            return None
        arguments = self._memory.or_lose(NATIVE_WAITS, lambda: system_call_arguments(self._memory, registers))
        if not arguments:
            return None
        address, operation, expected, timeout = arguments
        futex = _Futex(address, operation & _COMMAND, expected & 0xFFFFFFFF, bool(timeout), bool(operation & _PRIVATE))
        if futex.command not in (_WAIT, _LOCK_PI, _WAIT_BITSET, _LOCK_PI2):
            return None
        try:
            return self._found(role, futex, top)
        except TargetError:
            if role not in (_MUTEX, _READ, _WRITE):
                return None
            kind = WaitKind.MUTEX if role == _MUTEX else WaitKind.RWLOCK
            evidence = "it sleeps in the function that takes such a lock"
            return NativeWait(Wait(kind, f"pthread_{kind}_t", evidence, no_owner=NoOwner.UNREADABLE))

    def _operation(self, registers: Registers) -> int | None:
        """Gives the command that a thread has given to futex, if that is the call that it is in."""
        convention = self._memory.arch.system_call
        value = registers.others.get(convention[1][1]) if convention else None
        return None if value is None else value & _COMMAND

    def _found(self, role: str, futex: _Futex, top: Sequence[Site]) -> NativeWait | None:
        caller = next((site.module or "" for site in top if not is_libc(site)), "")
        # The launcher's first thread joins the JVM's main thread for as long as that runs.
        if role in (_JOIN, _UNNAMED) and owner_of(caller) is Owner.LAUNCHER:
            return None
        if is_musl(top[0].module):
            return self._in_musl(role, futex)
        if role in (_READ, _WRITE):
            return self._rwlock(role, futex)
        if role != _JOIN and (mutex := self._mutex(futex, role == _MUTEX, caller)):
            return mutex
        return self._join(futex) if role in (_JOIN, _UNNAMED) else None

    def _mutex(self, futex: _Futex, is_named: bool, caller: str) -> NativeWait | None:
        memory = self._memory
        if not is_named and futex.expected != _CONTENDED and futex.command == _WAIT_BITSET and futex.expected <= _TID:
            return None
        word, count, owner, users, kind = memory.unpack(memory.layout("IIIII"), futex.address)
        if memory.word_size == 4:
            users, kind = kind, users
        if kind & _OWNER_IN_WORD:
            owner = word & _TID
        is_held = kind & (_OWNER_IN_WORD | _PROTECTED) or (word in (1, _CONTENDED) and futex.expected == _CONTENDED)
        is_recursive = kind & 3 == 1 or kind & _OWNER_IN_WORD
        if not (is_held and 0 < owner <= _TID and users and kind <= _ALL_KINDS and (is_recursive or not count)):
            if not is_named:
                return None
            owner = 0
        module = self._process.modules.at(futex.address)
        if module and owner_of(module.name) is Owner.LOADER:
            wait_kind = WaitKind.LOADER_LOCK
        else:
            wait_kind = WaitKind.JVM_LOCK if owner_of(caller) is Owner.JVM else WaitKind.MUTEX
        absence = NoOwner.UNRECORDED if word else NoOwner.FREE
        return self._wait(wait_kind, LockType.MUTEX, futex.address, futex, owner, absence)

    def _rwlock(self, role: str, futex: _Futex) -> NativeWait:
        """Finds a read-write lock. The value that the thread expects says which of its three futex words it is."""
        memory = self._memory
        if futex.command == _WAIT:  # before glibc 2.25
            lock = futex.address - (_PHASE_FUTEX if role == _READ else _WRITERS_FUTEX)
            writer = memory.u32(lock + (24 if memory.word_size == 8 else 28))
            absence = NoOwner.READERS if memory.u32(lock + 4) else NoOwner.FREE
            return self._wait(WaitKind.RWLOCK, LockType.RWLOCK, lock, futex, writer, absence)
        if futex.expected & _READERS_WAITING:
            lock = futex.address
        else:
            lock = futex.address - (_WRITERS_FUTEX if role == _WRITE and futex.expected & 1 else _PHASE_FUTEX)
        state = memory.u32(lock)
        is_written = state & _WRITE_LOCKED == _WRITE_LOCKED
        writer = memory.u32(lock + (24 if memory.word_size == 8 else 28)) if is_written else 0
        absence = NoOwner.READERS if state >> 3 and not state & 1 else NoOwner.FREE
        return self._wait(WaitKind.RWLOCK, LockType.RWLOCK, lock, futex, writer, absence)

    def _in_musl(self, role: str, futex: _Futex) -> NativeWait | None:
        """Reads a wait in musl. Only a mutex that checks errors, is recursive or is robust knows its owner."""
        if role in (_READ, _WRITE):
            return self._wait(WaitKind.RWLOCK, LockType.RWLOCK, futex.address, futex, 0, NoOwner.UNRECORDED)
        if role == _JOIN and futex.expected == self._memory.u32(futex.address):
            joined = self._memory.u32(futex.address - _MUSL_ID_BEFORE_STATE)
            return _joining(joined, futex) if 0 < joined <= _TID else None
        if role != _MUTEX:
            return None
        lock = futex.address - 4
        owner = self._memory.u32(futex.address) & _TID if self._memory.u32(lock) & 15 else 0
        return self._wait(WaitKind.MUTEX, LockType.MUTEX, lock, futex, owner, NoOwner.UNRECORDED)

    def _join(self, futex: _Futex) -> NativeWait | None:
        """Finds the thread whose word it sleeps on, which the kernel clears and wakes as a shared futex at its exit.

        That word is the thread's id, and from glibc 2.43 its state.
        """
        if futex.is_private or not 0 < futex.expected <= _TID or self._memory.u32(futex.address) != futex.expected:
            return None
        if futex.expected > _LAST_JOIN_STATE or not self._descriptors.by_id:
            return _joining(futex.expected, futex)
        joined = self._descriptors.holding(futex.address)
        return _joining(joined, futex) if joined else None

    @cached_property
    def _descriptors(self) -> thread_ids.Descriptors:
        return thread_ids.thread_descriptors(self._process)

    def _wait(
        self, kind: WaitKind, type_name: LockType, lock: int, futex: _Futex, owner: int, absence: NoOwner
    ) -> NativeWait:
        if lock not in self._names:
            self._names[lock] = lock_name(self._process, lock)
        evidence = f"it sleeps on the futex of a {type_name}" + (f" that records thread {owner}" if owner else "")
        name, no_owner = self._names[lock] or type_name, None if owner else absence
        return NativeWait(
            Wait(kind, name, evidence, lock, no_owner=no_owner, timed=futex.is_timed), owner, not futex.is_private
        )


def lock_name(process: Process, address: int) -> str | None:
    """Names a lock that is a library's variable."""
    module = process.modules.at(address)
    symbol = attempt(lambda: module.symbol_at(address)) if module else None
    if symbol is None:
        return None
    return demangle(symbol.name) + (f"+{address - symbol.start:#x}" if address != symbol.start else "")


def _joining(thread: int, futex: _Futex) -> NativeWait:
    evidence = "it sleeps on a word that changes when that thread exits"
    return NativeWait(Wait(WaitKind.JOIN, "pthread_t", evidence, timed=futex.is_timed), thread)


def _role(top: Sequence[Site]) -> str | None:
    """Says what a futex is for, by the innermost function of the C library that tells."""
    in_library = list(takewhile(is_libc, top))
    name = next((site.symbol for site in in_library if site.symbol and not _PLUMBING.search(site.symbol)), None)
    if name is None:
        return _UNNAMED if in_library else None
    return next((role for pattern, role in _ROLES if pattern.search(name)), None)
