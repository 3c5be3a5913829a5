"""The registers of one frame, and how they were found."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Final

from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import ReadError

NO_REGISTERS: Mapping[int, int] = MappingProxyType({})


class Via:
    """How a frame was found. Plain strings, because they are compared and printed for every frame."""

    REGISTERS: Final = "registers"  # the thread's own registers
    SIGNAL: Final = "signal"  # the context that the kernel saved for a signal handler
    CFI: Final = "cfi"
    COMPACT_UNWIND: Final = "compact-unwind"
    ARM_EXIDX: Final = "arm-exidx"
    PDATA: Final = "pdata"  # Windows' x64 unwind data
    FRAME_CHAIN: Final = "frame-chain"  # frame links that the platform's ABI guarantees
    JAVA_FRAME: Final = "java-frame"  # the JVM's own frame layout
    ENTRY_FRAME: Final = "entry-frame"  # what the JVM saved when C code called Java
    ANCHOR: Final = "anchor"  # the JVM's record of its last Java frame
    CONTINUATION: Final = "continuation"  # a virtual thread's frames, frozen in the heap
    DEOPTIMIZATION: Final = "deoptimization"  # the JVM's record of a deoptimisation under way
    CODE_ANALYSIS: Final = "code-analysis"  # following the callee's instructions to its return
    BAD_CALL: Final = "bad-call"  # the return address of a call that landed on no code
    FRAME_POINTER: Final = "frame-pointer"  # assumes that the callee keeps a frame pointer

    GUESSES: Final = frozenset({BAD_CALL, FRAME_POINTER})


class Registers:
    """One frame's registers, which never change. `fp` may be unknown, and `others` holds only known values."""

    __slots__ = ("fp", "interrupted", "mode", "others", "pc", "sp", "via")

    def __init__(
        self,
        pc: int,
        sp: int,
        fp: int | None,
        via: str,
        others: Mapping[int, int] = NO_REGISTERS,
        interrupted: bool = False,
        mode: int = 0,
    ) -> None:
        self.pc = pc
        self.sp = sp
        self.fp = fp
        self.via = via
        self.others = others
        self.interrupted = interrupted  # pc is the next instruction to run, not a return address
        self.mode = mode  # 1 in the CPU's second instruction set

    @classmethod
    def of_interrupted(cls, arch: Arch, values: Mapping[int, int], via: str = Via.REGISTERS) -> Registers:
        """The registers of a stopped thread or of a signal context, from values by DWARF number."""
        if arch.pc not in values or arch.sp not in values:
            raise ReadError("the thread's pc and sp cannot be read")
        sets, pc = arch.instruction_sets, values[arch.pc] & arch.code_pointer_mask
        mode = 1 if sets and values.get(sets.status, 0) & sets.flag else 0
        return cls(pc, values[arch.sp], values.get(arch.fp), via, values, True, mode)

    @classmethod
    def of_caller(
        cls, arch: Arch, back: int, sp: int, fp: int | None, via: str, others: Mapping[int, int] = NO_REGISTERS
    ) -> Registers:
        """Makes a caller's registers.

        `back` is the return address as it was saved, with its signature or its instruction set.
        """
        return cls(back & arch.code_pointer_mask, sp, fp, via, others, False, back & 1 if arch.instruction_sets else 0)

    @property
    def code_pointer(self) -> int:
        """The pc as a decoder takes it, and as a jump to it would spell it."""
        return self.pc | self.mode

    @property
    def lookup_pc(self) -> int:
        """An address inside the instruction that the frame is running: a return address lies past its call."""
        return self.pc if self.interrupted else self.pc - 1

    def value(self, arch: Arch, number: int) -> int | None:
        if number == arch.sp:
            return self.sp
        if number == arch.fp:
            return self.fp
        return self.pc if number == arch.pc else self.others.get(number)

    def having(self, arch: Arch, number: int, value: int) -> Registers:
        """Gives a copy in which one more register is known."""
        fp, others = (value, self.others) if number == arch.fp else (self.fp, {**self.others, number: value})
        return Registers(self.pc, self.sp, fp, self.via, others, self.interrupted, self.mode)

    def __repr__(self) -> str:
        fp = "?" if self.fp is None else hex(self.fp)
        return f"Registers(pc={self.pc:#x}, sp={self.sp:#x}, fp={fp}, via={self.via})"
