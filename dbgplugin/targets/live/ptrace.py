"""Holds all threads of a Linux process still, in such a way that nothing we do or suffer can harm it.

A thread of ours seizes them, and lets them go by ending, just as it would if we were killed. The kernel then puts each
back as it was: running, stopped, or about to take a signal. That frees even a thread that never stopped, which
PTRACE_DETACH cannot. We never call waitpid, since that takes a thread's signal from it until the tracer hands it back.
"""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from dbgplugin.model.errors import InputError
from dbgplugin.targets.live import access, tasks

WAIT_FOR_BLOCKED = 0.05  # seconds, for a thread that sleeps in the kernel and cannot be woken
WAIT_FOR_RUNNING = 2.0  # for one that may only be waiting for a CPU
MAX_LISTINGS = 100
_FIRST_ALLOWANCE = 10.0
_SWITCH_SECONDS = 0.0005  # how long the tracer may have to wait for its turn in Python
_GETREGSET, _SEIZE, _INTERRUPT = 0x4204, 0x4206, 0x4207
NT_PRSTATUS, NT_ARM_PAC_MASK = 1, 0x406
_LARGEST_REGISTER_SET = 1024
_TERMINAL_STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p
_ptrace.restype = ctypes.c_long


class Pause:
    """Entering it stops the threads, one batch after another and then any that are new. The last go on first."""

    def __init__(self, pid: int, batches: Sequence[Sequence[int]], known_stuck: Sequence[int] = ()) -> None:
        self.registers: dict[int, bytes] = {}  # as in a core's NT_PRSTATUS
        self.stuck: list[int] = []  # threads that did not stop. They cannot return from the kernel either
        self.signature_mask = b""  # as in NT_ARM_PAC_MASK
        self.is_holding = False  # memory is of this pause if, once it has been read, this is still true
        self._pid = pid
        self._batches = batches
        self._known_stuck = set(known_stuck)
        self._seen: set[int] = set()
        self._buffer = ctypes.create_string_buffer(_LARGEST_REGISTER_SET)
        self._vector = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), 0)
        self._is_wanted = True
        self._outcome: SimpleQueue[Exception | None] = SimpleQueue()
        self._allowances: SimpleQueue[float] = SimpleQueue()
        self._tracer = threading.Thread(target=self._trace, daemon=True)

    def __enter__(self) -> Pause:
        # Ctrl-Z would stop the tracer with the rest of us, so it takes effect afterwards.
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _TERMINAL_STOPS)
        self._switch_seconds = sys.getswitchinterval()
        try:
            sys.setswitchinterval(_SWITCH_SECONDS)
            self._tracer.start()
            if error := self._outcome.get():
                raise error
        except BaseException:
            self.__exit__()
            raise
        return self

    def allow(self, seconds: float) -> None:
        """The pause ends by itself this long from now, whatever we are doing by then."""
        self._allowances.put(seconds)

    def __exit__(self, *_: object) -> None:
        self._is_wanted = False
        self.allow(0)
        if self._tracer.ident:
            self._tracer.join()
            # The kernel lets go a little after Python has done with the thread.
            while os.path.exists(f"/proc/self/task/{self._tracer.native_id}"):
                time.sleep(0.0005)
        sys.setswitchinterval(self._switch_seconds)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def _trace(self) -> None:
        try:
            self._stop_all()
        except Exception as error:
            self._outcome.put(error)
            return
        self.is_holding = True
        self._outcome.put(None)
        seconds = _FIRST_ALLOWANCE
        with suppress(Empty):
            while seconds > 0:
                seconds = self._allowances.get(timeout=seconds)
        self.is_holding = False

    def _stop_all(self) -> None:
        for batch in self._batches:
            self._stop(batch)
        # Only a thread that runs can start another, so this ends once all that are listed have stopped.
        for _ in range(MAX_LISTINGS):
            if not self.stuck and tasks.thread_count(self._pid) == len(self.registers):
                break
            listed = tasks.thread_ids(self._pid)
            for tid in self.registers.keys() - listed:  # it had ended, and another process has its id by now
                del self.registers[tid]
            if not (new := [tid for tid in listed if tid not in self._seen]):
                break
            self._stop(new)
        else:
            raise InputError(f"process {self._pid} starts threads faster than they can be stopped", "try again")
        if self.registers:
            self.signature_mask = self._register_set(next(iter(self.registers)), NT_ARM_PAC_MASK)

    def _stop(self, tids: Sequence[int]) -> None:
        self._seen.update(tids)
        waiting = [tid for tid in tids if self._is_wanted and self._seize(tid)]
        start, nap = time.monotonic(), 0.00002
        while self._is_wanted and (waiting := [tid for tid in waiting if not self._has_stopped(tid)]):
            time.sleep(nap)
            nap = min(2 * nap, 0.001)
            if (waited := time.monotonic() - start) > 0.001:
                waiting = [tid for tid in waiting if self._is_worth_waiting_for(tid, waited)]

    def _seize(self, tid: int) -> bool:
        if _ptrace(_SEIZE, tid, None, None) == 0:
            _ptrace(_INTERRUPT, tid, None, None)
            return True
        number = ctypes.get_errno()
        if number == errno.ESRCH or not tasks.is_alive(self._pid, tid):
            return False
        raise access.refusal(self._pid, os.strerror(number), tid)

    def _has_stopped(self, tid: int) -> bool:
        """Only a stopped thread's registers can be read."""
        if registers := self._register_set(tid, NT_PRSTATUS):
            self.registers[tid] = registers
        return bool(registers)

    def _register_set(self, tid: int, kind: int) -> bytes:
        self._vector[1] = _LARGEST_REGISTER_SET
        return b"" if _ptrace(_GETREGSET, tid, kind, self._vector) else self._buffer.raw[: self._vector[1]]

    def _is_worth_waiting_for(self, tid: int, waited: float) -> bool:
        state = tasks.state_of(self._pid, tid)
        if state is None or state.is_ending:
            return False
        limit = WAIT_FOR_RUNNING if state.letter != "D" else 0 if tid in self._known_stuck else WAIT_FOR_BLOCKED
        if waited > limit and not self._has_stopped(tid):
            self.stuck.append(tid)
        return waited <= limit
