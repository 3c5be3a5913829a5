"""How long the JVM has been waiting. A core has no clock, but the threads that wait leave lower bounds behind.

Each function gives None where its evidence is not there.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.model.errors import attempt
from dbgplugin.model.memory import Memory
from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.registers import Registers
from dbgplugin.model.stack import Stack
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Flow, signed
from dbgplugin.native.runtime.system_calls import system_call_arguments

MAX_LOOP_INSTRUCTIONS = 5000
_LONGEST_SECONDS = 1e9
_NANO = 1e-9
_MONOTONIC_DEADLINE, _PRIVATE = 9, 0x80  # a futex operation, and its flag
_SAFEPOINT_BEGAN = "_ZN16SafepointTracing29_last_safepoint_begin_time_nsE"
_OLD_SAFEPOINT_BEGAN, _JVM_BEGAN = "_ZN14RuntimeService16_safepoint_timerE", "_ZL18initial_time_count"
_SHORT_NAPS = 100  # at most, before the VM thread takes to naps of a millisecond
_SLEEPING = lazy_pattern(r"nanosleep|^(Nt|Zw)DelayExecution$")
_NEAR_THE_NAP = 12  # instructions
_LARGEST_FRAME = 4096
_POLLER_LIMITS, _LIMITS_IN_POLLER = (
    (64, 1000),
    28,
)  # a SpinYield's yields and nap; the time that it has slept comes first
# inc or add $1, of a 32-bit register or of a slot that rbp points at
_X86_INCREMENT = lazy_pattern(
    rb"(\x41?)(?:\xff([\xc0-\xc7]|\x45.|\x85....)|\x83([\xc0-\xc7]|\x45.|\x85....)\x01)", re.DOTALL
)
_X86_REGISTERS = (0, 2, 1, 3, 7, 6, 4, 5, *range(8, 16))


def can_be_timed(jvm: Jvm) -> bool:
    """Whether a safepoint that has lasted all but always shows that it has."""
    counts_naps = not jvm.structs.has(vm.SAFEPOINT_STATE_IS_ENUM) and jvm.memory.arch.name in ("x86_64", "aarch64")
    return counts_naps or bool(attempt(lambda: _sampling_period(jvm) and _safepoint_began(jvm)))


def since_safepoint_began(jvm: Jvm, stacks: Sequence[Stack]) -> float | None:
    """The least number of seconds since the latest safepoint began.

    The JVM notes when the latest began. The thread that samples its counters sleeps until a moment just ahead.
    """
    return _believed(lambda: _since_safepoint_began(jvm, stacks))


def spent_synchronizing(jvm: Jvm, vm_thread: Stack) -> float | None:
    """The least number of seconds that the VM thread has waited for the others to stop.

    Since JDK 13 the VM thread counts its naps, in the variable that it adds one to as it wakes.
    """
    return None if jvm.structs.has(vm.SAFEPOINT_STATE_IS_ENUM) else _believed(lambda: _naps(jvm, vm_thread))


def spent_polling(jvm: Jvm, waiters: Sequence[Stack]) -> float | None:
    """The least number of seconds that a collection has waited for critical regions.

    Since JDK 25 one thread polls for the critical regions to end, and adds up how long it has slept.
    """
    return _believed(lambda: _slept(jvm.memory, waiters))


def is_in_loop_without_poll(jvm: Jvm, stack: Stack) -> bool:
    """Whether a thread is in a compiled loop with no debug record, and so with no poll or call."""

    def loops() -> bool:
        pc = stack.frames[0].registers.pc
        blob = jvm.code.blob_at(pc)
        if blob is None or not blob.is_nmethod:
            return False
        has_record = jvm.nmethod(blob).record_at
        return pc in islice(_reached(jvm.memory, pc, lambda at: bool(has_record(at))), 1, MAX_LOOP_INSTRUCTIONS)

    return bool(stack.frames and attempt(loops))


def _believed(measure: Callable[[], float | None]) -> float | None:
    seconds = attempt(measure)
    return round(max(seconds, 0), 3) if seconds is not None and abs(seconds) < _LONGEST_SECONDS else None


def _sampling_period(jvm: Jvm) -> int | None:
    """How often the JVM samples its counters, in milliseconds."""
    flags = jvm.objects.flags
    return flags.number("PerfDataSamplingInterval") if flags.is_on("UsePerfData") else None


def _safepoint_began(jvm: Jvm) -> int | None:
    """When the latest safepoint began, in monotonic nanoseconds. Older JVMs count from their own start."""
    names = (_OLD_SAFEPOINT_BEGAN, _JVM_BEGAN) if jvm.structs.has(vm.SAFEPOINT_STATE_IS_ENUM) else (_SAFEPOINT_BEGAN,)
    parts = [jvm.memory.u64(address) if (address := jvm.library.local_address_of(name)) else 0 for name in names]
    return sum(parts) if all(parts) else None


def _since_safepoint_began(jvm: Jvm, stacks: Sequence[Stack]) -> float | None:
    period = _sampling_period(jvm)
    sampler = next((stack for stack in stacks if stack.name == "VM Periodic Task Thread" and stack.frames), None)
    call = system_call_arguments(jvm.memory, sampler.frames[0].registers) if sampler and period else None
    if not period or not call or call[1] & ~_PRIVATE != _MONOTONIC_DEADLINE or not call[3]:
        return None
    seconds, nanoseconds = jvm.memory.words(call[3], 2)
    began = _safepoint_began(jvm)
    return began and seconds + (nanoseconds - began) * _NANO - period / 1000


def _naps(jvm: Jvm, vm_thread: Stack) -> float | None:
    frames = vm_thread.frames
    if not any(_SLEEPING.search(frame.site.symbol or "") for frame in frames[:3]):
        return None
    for frame in islice((frame for frame in frames if frame.site.module == jvm.library.name), 3):
        for pc in islice(_reached(jvm.memory, frame.registers.pc, lambda at: False), _NEAR_THE_NAP):
            if (count := _incremented(jvm.memory, pc, frame.registers)) is not None:
                return (count & 0xFFFFFFFF) / 1000 - _SHORT_NAPS / 1000
    return None


def _incremented(memory: Memory, pc: int, registers: Registers) -> int | None:
    """The value to which this instruction adds one, if that is what it does."""
    if memory.arch.name == "aarch64":
        word = memory.u32(pc)
        return registers.others.get(word & 31) if word >> 10 == 0x44001 and word >> 5 & 31 == word & 31 else None
    found = _X86_INCREMENT.match(memory.read(pc, 8)) if memory.arch.name == "x86_64" else None
    if found is None:
        return None
    mode, *offset = found[2] or found[3]
    if not offset:
        return registers.others.get(_X86_REGISTERS[mode & 7 | (8 if found[1] else 0)])
    slot = signed(int.from_bytes(offset, "little"), 8 * len(offset))
    return None if found[1] or registers.fp is None else memory.u32(registers.fp + slot)


def _slept(memory: Memory, waiters: Sequence[Stack]) -> float | None:
    limits = memory.layout("II").pack(*_POLLER_LIMITS)
    for stack in waiters:
        for frame, caller in zip(stack.frames[:8], stack.frames[1:]):
            sp = frame.registers.sp
            if (frame.site.symbol or "").startswith("GCLocker::block"):
                at = memory.read(sp, min(caller.registers.sp - sp, _LARGEST_FRAME)).find(limits)
                return memory.u64(sp + at - _LIMITS_IN_POLLER) * _NANO if at >= _LIMITS_IN_POLLER else None
    return None


def _reached(memory: Memory, start: int, is_barred: Callable[[int], bool]) -> Iterator[int]:
    """Yields what can follow an instruction before any call or return, nearest first; itself too, if it can."""
    decoder = decoder_for(memory.arch.name)
    pending, seen = [start], set()
    for pc in pending if decoder else ():
        yield pc
        assert decoder
        size, _, flow, target = decoder.decode(memory, pc)[:4]
        onward = pc + size if flow in (Flow.NEXT, Flow.BRANCH) else None
        for following in (onward, target if flow in (Flow.JUMP, Flow.BRANCH) else None):
            if following is not None and following not in seen and not is_barred(pc):
                seen.add(following)
                pending.append(following)
