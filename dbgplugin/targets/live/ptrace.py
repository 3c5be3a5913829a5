"""Stops the threads of a Linux process, in such a way that nothing we do or suffer can harm it.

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
from dbgplugin.targets.live.stop_policy import StopPolicy, Verdict

WAIT_FOR_BLOCKED = 0.05  # seconds, for a thread that sleeps in the kernel and cannot be woken
WAIT_FOR_RUNNING = 2.0  # for one that may only be waiting for a CPU
MAX_LISTINGS = 100
SWAPPED_OUT = "is it swapped out?"
_LOOKS = 8  # at a thread that runs in native code, in the hope that it blocks or returns to Java
_SECONDS_BETWEEN_LOOKS = 0.00005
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
    """Stops the threads that the policy allows: the idle ones, then the busy ones, then any that are new."""

    def __init__(
        self, pid: int, idle: Sequence[int], busy: Sequence[int], policy: StopPolicy, known_stuck: Sequence[int] = ()
    ) -> None:
        self.registers: dict[int, bytes] = {}  # as in a core's NT_PRSTATUS
        self.stuck: list[int] = []  # threads that did not stop. They cannot return from the kernel either
        self.signature_mask = b""  # as in NT_ARM_PAC_MASK
        self.is_holding = False  # memory is of this pause if, once it has been read, this is still true
        self._pid = pid
        self._idle, self._busy = idle, busy
        self._policy = policy
        self._seized: set[int] = set()
        self._known_stuck = set(known_stuck)
        self._seen: set[int] = set()
        self._buffer = ctypes.create_string_buffer(_LARGEST_REGISTER_SET)
        self._vector = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), 0)
        self._is_wanted = True
        self._outcome: SimpleQueue[Exception | None] = SimpleQueue()
        self._requests: SimpleQueue[float | Sequence[int]] = SimpleQueue()  # seconds to go on for, or threads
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
        """Ends the pause this long from now, whatever we are doing by then."""
        self._requests.put(seconds)

    def stop_again(self, tids: Sequence[int]) -> None:
        """Has another look at threads that were left alone, and stops those that may be stopped by now."""
        self._requests.put(tids)
        if error := self._outcome.get():
            raise error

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
            self.is_holding = True
            self._outcome.put(None)
            self._hold()
            self._outcome.put(InputError(f"the memory of process {self._pid} takes too long to read", SWAPPED_OUT))
        except Exception as error:
            self._outcome.put(error)
        finally:
            self.is_holding = False

    def _hold(self) -> None:
        deadline = time.monotonic() + _FIRST_ALLOWANCE
        with suppress(Empty):
            while (seconds := deadline - time.monotonic()) > 0:
                request = self._requests.get(timeout=seconds)
                if isinstance(request, Sequence):
                    self._stop(request)
                    self._stop_new()
                    self._outcome.put(None)
                else:
                    deadline = time.monotonic() + request

    def _stop_all(self) -> None:
        self._stop([tid for tid in self._idle if tid != self._pid], are_idle=True)
        self._stop([tid for tid in self._busy if tid != self._pid] + [self._pid])
        self._stop_new()
        if self.registers:
            self.signature_mask = self._register_set(next(iter(self.registers)), NT_ARM_PAC_MASK)

    def _stop_new(self) -> None:
        # Only a thread that runs can start another, so this ends once all that are listed have stopped.
        for _ in range(MAX_LISTINGS):
            if not self.stuck and tasks.thread_count(self._pid) == len(self.registers) + len(self._policy.left_alone):
                break
            listed = tasks.thread_ids(self._pid)
            for tid in self.registers.keys() - listed:  # it had ended, and another process has its id by now
                del self.registers[tid]
            if not (new := [tid for tid in listed if tid not in self._seen]):
                break
            self._stop(new)
        else:
            raise InputError(f"process {self._pid} starts threads faster than they can be stopped", "try again")

    def _stop(self, tids: Sequence[int], are_idle: bool = False) -> None:
        self._seen.update(tids)
        waiting: list[int] = []
        for remaining in reversed(range(_LOOKS)):
            verdicts = {tid: self._interrupt(tid, not remaining, are_idle) for tid in tids if self._is_wanted}
            waiting += (tid for tid, verdict in verdicts.items() if verdict is Verdict.STOP)
            if not (tids := [tid for tid, verdict in verdicts.items() if verdict is Verdict.LOOK_AGAIN]):
                break
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        start, nap = time.monotonic(), 0.00002
        while self._is_wanted and (waiting := [tid for tid in waiting if not self._has_stopped(tid)]):
            time.sleep(nap)
            nap = min(2 * nap, 0.001)
            if (waited := time.monotonic() - start) > 0.001:
                waiting = [tid for tid in waiting if self._is_worth_waiting_for(tid, waited)]

    def _interrupt(self, tid: int, is_last_look: bool, is_idle: bool) -> Verdict:
        """Asks a thread to stop if it may. As little as possible lies between the last look at it and the request."""
        verdict = self._policy.judge(tid, is_last_look)
        if verdict is Verdict.STOP and tid not in self._seized:
            if not self._seize(tid):
                return Verdict.LEAVE
            if not is_idle:  # seizing disturbs nothing, but takes time
                verdict = self._policy.judge(tid, is_last_look)
        if verdict is Verdict.STOP:
            _ptrace(_INTERRUPT, tid, None, None)
        return verdict

    def _seize(self, tid: int) -> bool:
        if _ptrace(_SEIZE, tid, None, None) == 0:
            self._seized.add(tid)
            return True
        number = ctypes.get_errno()
        if number == errno.ESRCH or not tasks.is_alive(self._pid, tid):
            return False
        raise access.refusal(self._pid, os.strerror(number), tid)

    def _has_stopped(self, tid: int) -> bool:
        """Tries to read a thread's registers, which works only once it has stopped."""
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


class ThreadPause(Pause):
    """Stops only the busy threads that it is given, by the same policy."""

    def _stop_all(self) -> None:
        self._stop(self._busy)

    def _stop_new(self) -> None:
        pass
