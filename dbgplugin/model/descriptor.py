"""What the rest of the package may know about a CPU and its operating system. `arch/` holds the instances."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import Literal

from dbgplugin.model.records import NamedTuple, dataclass, replace


class LibraryFormat(Enum):
    ELF = auto()
    MACH_O = auto()
    PE = auto()


class RegisterBlock(NamedTuple):
    """Registers that the system saved as consecutive words."""

    offset: int
    numbers: tuple[int | None, ...]  # None for a word that is of no use to a walk


class FaultRecord(NamedTuple):
    """What a signal context says of a fault by itself, for handlers that get no siginfo. Offsets are from sp."""

    flags_offset: int
    fault_flag: int  # set only when the instruction faulted; the other fields may be left from an earlier fault
    trap_offset: int
    signals: Mapping[int, str]  # by trap number
    address_offset: int
    address_trap: int  # the trap that sets the address
    error_offset: int  # of that trap's error code


class SignalLayout(NamedTuple):
    """The frame that the kernel builds for a handler. Offsets are from sp as the handler returns."""

    trampolines: tuple[bytes, ...]  # the code that a handler returns to, in each known spelling
    system_call_size: int  # of a trampoline's last instruction, on which a thread may also be stopped
    registers: RegisterBlock
    info_offset: int | None  # None where the frame has no siginfo
    fault: FaultRecord | None = None
    info_varies: bool = False  # then it is sought from that offset on, after a pointer to itself
    emulated: SignalLayout | None = None  # qemu-user's, where it is not the kernel's
    plain: SignalLayout | None = None  # for a handler that asks for no siginfo, where that gets a frame without one


class SystemCall(NamedTuple):
    instructions: tuple[bytes, ...]
    # The registers of the first four. POWER and s390x leave an interrupted call's error in place of the first.
    arguments: tuple[int, int, int, int]


class CloneCall(NamedTuple):
    """The system call that makes a thread."""

    calls: tuple[bytes, ...]
    result: int  # the register that is 0 in the new thread


class FrameLink(NamedTuple):
    """A frame record that fp points at. Offsets are from fp."""

    saved_fp: int
    return_address: int
    caller_sp: int | None  # None where the record starts its frame, so that the caller's sp is its own fp


class BackChain(NamedTuple):
    """Frames that start with their caller's sp. The offset is from that sp."""

    return_address: int
    is_required: bool = True  # of C code, by the ABI


class InstructionSets(NamedTuple):
    """How a CPU selects a second instruction set, such as Thumb. Bit 0 of a return address also does."""

    status: int  # the register that says so of a stopped thread
    flag: int


class Traps(NamedTuple):
    """Instructions that compare and may raise a signal. Generated code uses them for its checks."""

    signal: str
    # For SIGTRAP, which is also the debugger's: whether an instruction raises it, given the registers.
    is_taken: Callable[[int, Mapping[int, int]], bool] | None = None


@dataclass(frozen=True, eq=False)
class Cpu:
    """What holds under every system. Registers go by their DWARF numbers; a pc with none gets an unused one."""

    name: str  # as in the JSON report, such as x86_64
    word_size: int
    byte_order: str  # as the struct module spells it: "<" or ">"
    register_names: Mapping[int, str]  # the general registers, as debuggers call them
    pc: int
    sp: int
    fp: int
    link: int | None  # None where a call pushes its return address
    stack_alignment: int  # what sp is a multiple of at every instruction
    other_names: str = ""  # a pattern for what gdb and lldb call it
    capstone: tuple[str, str] | None = None  # its names for the family and the mode, without CS_ARCH_ and CS_MODE_
    instruction_sets: InstructionSets | None = None
    fault_address_step: int = 1  # a fault's address is rounded down to a multiple of it


@dataclass(frozen=True, eq=False)
class System:
    """How an operating system uses a CPU: its calling convention, its signals and its cores."""

    os: Literal["linux", "darwin", "windows"]
    callee_saved: frozenset[int]
    code_pointer_mask: int  # clears the signature of a signed return address
    frame_link: FrameLink | BackChain | None  # None where saved registers have no fixed place
    arguments: tuple[int, ...] = ()  # a C function's first four; with none, they follow its return address
    floats_displace_arguments: bool = False  # whether a float uses up one of those too
    long_size: int | None = None  # of C's long, where that is not a word
    frame_registers: tuple[int, ...] = ()  # what C code finds its frame by when it moves sp, if that is not just fp
    cfa_above_sp: int = 0  # how far an unwind table's CFA lies above the caller's sp
    signal_frame: SignalLayout | None = None
    thread_exits: tuple[bytes, ...] = ()  # the code that a thread's function returns to, where no table marks it
    system_call: SystemCall | None = None
    clone: CloneCall | None = None
    elf_machine: int | None = None
    prstatus: RegisterBlock | None = None  # in a core's NT_PRSTATUS note
    signal_names: tuple[str, ...] = ()  # from signal 1 on and without SIG, where they are not the usual ones
    signal_code_offset: int = 8  # in a siginfo; the error number has the other of 4 and 8
    traps: Traps | None = None
    signals_past_pc: tuple[str, ...] = ()  # those that leave the pc after the instruction that raised them
    library_format: LibraryFormat = LibraryFormat.ELF
    maps_stacks_as_they_grow: bool = False  # so that a stack's mapping does not show how far it may reach
    may_have_glibcs_malloc: bool = True  # or one whose blocks are read in the same way


class Arch(Cpu, System):
    """A CPU under a system. It has the fields of both as its own, since a walk reads them at every step."""

    cpu: Cpu
    system: System

    def __init__(self, cpu: Cpu, system: System) -> None:
        vars(self).update(vars(cpu), **vars(system), cpu=cpu, system=system)

    def __repr__(self) -> str:
        return f"<Arch {self.name} under {self.os}>"

    def with_code_pointer_mask(self, mask: int) -> Arch:
        """The descriptor of a process whose return addresses are signed from another bit up."""
        return self if mask == self.code_pointer_mask else Arch(self.cpu, replace(self.system, code_pointer_mask=mask))
