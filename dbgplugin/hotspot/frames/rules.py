"""What the walker must know of a CPU's Java frames. The defaults suit CPUs whose frames end in a frame link."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from struct import Struct
from typing import ClassVar

from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model.errors import UnwindError
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.registers import Registers, Via


class InterpreterSlots(NamedTuple):
    """Where an interpreted frame keeps its parts, in words from its fp."""

    sender_sp: int
    method: int
    locals: int
    bcp: int
    monitor_top: int  # holds the address of the newest monitor


class FrozenInterpreted(NamedTuple):
    end: int  # of its locals
    link_end: int
    caller_sp: int


class FrameRules(ABC):
    """Steps through Java frames that end in a frame link: the caller's fp, then the return address.

    A frame's `sp` is always what HotSpot calls unextended: without the room that a callee added to it.
    """

    # DWARF numbers of the registers to which generated code gives a fixed role.
    thread_register: ClassVar[int | None]
    bcp_register: ClassVar[int]
    exception_pc_register: ClassVar[int]  # on entry to an exception handler
    # Where the call stub keeps its C caller's registers, in words from its fp.
    call_stub_saves: ClassVar[Mapping[int, int]]
    call_stub_link_slot: ClassVar[int] = 0  # likewise
    return_slot: ClassVar[int] = 1  # where any other frame's return address is, in words from its fp
    barrier_instructions: ClassVar[int] = 2  # how many the return barrier takes to load sp
    shared_words: ClassVar[int] = 0  # at the top of a frame, under the arguments that it passes on the stack

    slots: InterpreterSlots

    def __init__(self, structs: VmStructs) -> None:
        self.structs = structs
        self.memory = structs.memory
        self.word_size = self.memory.word_size
        self._mask = self.memory.arch.code_pointer_mask
        self._link = self.memory.layout("PP")
        self.slots = slots = self.interpreter_slots()
        # One read serves a whole step: bcp, method, sender sp and the link.
        self._interpreted = self._picking(slots.bcp, slots.method, slots.sender_sp, 0, 1)
        self._interpreted_start = slots.bcp * self.word_size

    def _picking(self, *slots: int) -> Struct:
        """Makes a reader of these slots, which reads from the first of them to the last."""
        span = range(slots[0], slots[-1] + 1)
        return self.memory.layout("".join("P" if slot in slots else f"{self.word_size}x" for slot in span))

    @abstractmethod
    def interpreter_slots(self) -> InterpreterSlots: ...

    @property
    @abstractmethod
    def sender_sp_register(self) -> int:
        """The register that holds the caller's sp on entry to the interpreter."""

    def call_wrapper_slot(self) -> int:
        """Where an entry frame keeps its JavaCallWrapper, in words from its fp."""
        return self.structs.constant(vm.CALL_WRAPPER_SLOT)

    @property
    def monitor_bottom_slot(self) -> int:
        """Where an interpreted frame's fixed part ends and its monitors begin."""
        return self.slots.monitor_top

    def with_fp(self, registers: Registers) -> Registers:
        """Gives registers that came from the system or from C code the fp that Java frames mean."""
        return registers

    def is_pop(self, old_fp: int | None, new_fp: int | None) -> bool:
        """Whether an instruction that loads fp leaves its frame."""
        return True

    def returns_thread(self, return_address: int) -> bool:
        """Whether this is the call by which code with no thread register learns its thread."""
        return False

    def reading(self, memory: Memory) -> FrameRules:
        """The same rules over another view of the stack."""
        view = copy(self)
        view.memory = memory
        return view

    def interpreted(self, registers: Registers) -> tuple[int, int, Registers]:
        """The Method, the saved bcp and the caller of a whole interpreted frame."""
        fp = registers.fp
        if fp is None:
            raise UnwindError("the frame pointer of an interpreted frame is not known")
        bcp, method, sender_sp, link, pc = self.memory.unpack(self._interpreted, fp + self._interpreted_start)
        return method, bcp, Registers(pc & self._mask, sender_sp, link, Via.JAVA_FRAME)

    def fixed_frame_caller(self, registers: Registers, frame_size: int) -> Registers:
        """The caller of a whole compiled frame or runtime stub."""
        sp = registers.sp + frame_size
        link, pc = self.memory.unpack(self._link, sp - self._link.size)
        return Registers(pc & self._mask, sp, link, Via.JAVA_FRAME)

    def call_stub_caller(self, registers: Registers) -> tuple[int, Registers]:
        """The JavaCallWrapper and the C caller of an entry frame."""
        fp, word = registers.fp, self.memory.word
        if fp is None:
            raise UnwindError("the frame pointer of an entry frame is not known")
        wrapper = word(fp + self.call_wrapper_slot() * self.word_size)
        saved = {number: word(fp + slot * self.word_size) for number, slot in self.call_stub_saves.items()}
        at = fp + self.call_stub_link_slot * self.word_size
        link, pc = self.memory.unpack(self._link, at)
        return wrapper, Registers.of_caller(self.memory.arch, pc, at + self._link.size, link, Via.ENTRY_FRAME, saved)

    def anchored(self, anchor: int) -> Registers | None:
        """The last Java frame that a JavaFrameAnchor records, if it is set."""
        field = self.structs.field
        sp = field(vm.ANCHOR_SP)(anchor)
        if not sp:
            return None
        # The JVM leaves the pc out where it is the return address just below the frame.
        pc = field(vm.ANCHOR_PC)(anchor) or self.memory.word(sp - self.word_size)
        return Registers(pc & self._mask, sp, field(vm.ANCHOR_FP)(anchor) or None, Via.ANCHOR)

    def frozen(self, link_end: int, sp: int | None, is_interpreted: Callable[[int], bool]) -> Registers:
        """The frame in a heap chunk whose frame link ends at `link_end`.

        A chunk moves, so an interpreted frame's fp is kept as a distance in words. `sp` is None unless an
        interpreted callee recorded it.
        """
        link, pc = self.memory.unpack(self._link, link_end - self._link.size)
        pc &= self._mask
        if is_interpreted(pc):
            link = link_end - self._link.size + link * self.word_size
        return Registers(pc, link_end if sp is None else sp, link, Via.CONTINUATION)

    def frozen_interpreted(self, fp: int) -> FrozenInterpreted:
        word_size = self.word_size
        locals_at, caller_sp = (
            fp + self.memory.word(fp + slot * word_size) * word_size
            for slot in (self.slots.locals, self.slots.sender_sp)
        )
        return FrozenInterpreted(locals_at + word_size, fp + self._link.size, caller_sp)

    def has_monitors(self, fp: int) -> bool:
        """Whether an interpreted frame has any. It counts them from fp in words, or else holds their address."""
        top = self.memory.word(fp + self.slots.monitor_top * self.word_size)
        bottom = self.monitor_bottom_slot
        return top not in (bottom % (1 << 8 * self.word_size), fp + bottom * self.word_size)

    def frame_object(self, address: int) -> Registers:
        """Reads one of HotSpot's C++ `frame` values.

        It starts with sp and pc; fp and the unextended sp follow the flags.
        """
        has_oop_map = self.structs.has(vm.OOP_MAP_IN_FRAME_OBJECTS)
        words = self.memory.words(address, 7 if has_oop_map else 6)
        return Registers(words[1] & self._mask, words[-1], words[-2], Via.DEOPTIMIZATION)
