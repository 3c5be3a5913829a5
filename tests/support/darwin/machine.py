"""One emulated CPU, the threads that take turns on it, and signals delivered as XNU's sendsig lays them out."""

from collections import deque
from dataclasses import dataclass, field

import unicorn
from unicorn import arm64_const, x86_const

from tests.support.darwin.loader import Loader
from tests.support.darwin.memory import AddressSpace

SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGSEGV = 3, 4, 5, 6, 11
# In the order of the kernel's thread state.
REGISTERS = {
    "arm64": (*(f"x{n}" for n in range(29)), "fp", "lr", "sp", "pc"),
    "x86_64": ("rax", "rbx", "rcx", "rdx", "rdi", "rsi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16)), "rip"),
}
_ARGUMENTS = {"arm64": REGISTERS["arm64"][:6], "x86_64": ("rdi", "rsi", "rdx", "rcx", "r8", "r9")}
_MCONTEXT_SIZES = {"arm64": 816, "x86_64": 1032}
_SIGINFO_SIZE, _UCONTEXT_SIZE, _RED_ZONE = 104, 56, 128
_ARM_SUPERVISOR_CALL, _ARM_BREAKPOINT = 2, 7
# On arm64 a signal always has the same code: SEGV_ACCERR and ILL_ILLTRP.
_CODES = {"arm64": {SIGSEGV: 2, SIGILL: 2}, "x86_64": {SIGSEGV: 1, SIGILL: 1}}


@dataclass(eq=False)
class Thread:
    id: int  # the system-wide one, which debuggers show
    record: int  # its pthread_t
    context: object
    waits_for: object = None
    deadline: int = 0
    interrupted: list = field(default_factory=list)


class Machine:
    def __init__(self, cpu):
        self.cpu = cpu
        self.is_arm = cpu == "arm64"
        self.pc, self.sp, self._result = ("pc", "sp", "x0") if self.is_arm else ("rip", "rsp", "rax")
        if self.is_arm:
            self.emulator = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
            self.emulator.ctl_set_cpu_model(arm64_const.UC_CPU_ARM64_MAX)
            self.emulator.hook_add(unicorn.UC_HOOK_INTR, self._on_exception)
        else:
            self.emulator = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
            self.emulator.hook_add(unicorn.UC_HOOK_INSN, self._on_system_call, aux1=x86_const.UC_X86_INS_SYSCALL)
        self.emulator.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._on_fault)
        constants, prefix = (arm64_const, "UC_ARM64_REG_") if self.is_arm else (x86_const, "UC_X86_REG_")
        self._numbers = {name: getattr(constants, prefix + name.upper()) for name in REGISTERS[cpu]}
        self.memory = AddressSpace(self.emulator, 1 << 14 if self.is_arm else 1 << 12)
        self.loader = Loader(self.memory)
        self.system_calls = {}  # by the address of the trap
        self.handlers = {}
        self.threads = []
        self.current = None
        self.fault = None  # (signal, address) that has stopped the current thread
        self._ready = deque()

    def registers(self, thread=None):
        source = thread.context if thread else self.emulator
        return {name: source.reg_read(number) for name, number in self._numbers.items()}

    def _set(self, thread, values):
        for name, value in values.items():
            thread.context.reg_write(self._numbers[name], value % (1 << 64))

    def spawn(self, pc, stack_size, start=0, argument=0, arguments=()):
        stack_size = self.memory.whole_pages(stack_size)
        top, record = self.memory.allocate(stack_size) + stack_size, self.memory.allocate(2048)
        thread = Thread(0x51_0000 + 7 * len(self.memory.mapped), record, self.emulator.context_save())
        port = 0x103 + 0x100 * len(self.memory.mapped)
        self.memory.write(record, self.loader.thread_variables)
        self.memory.pack("5Q", record + 1024, start, argument, top, stack_size, port)
        self._set(thread, dict.fromkeys(self._numbers, 0) | dict(zip(_ARGUMENTS[self.cpu], arguments)))
        self._set(thread, {self.pc: pc, self.sp: top if self.is_arm or start else top - 8})
        self.threads.append(thread)
        self._ready.append(thread)
        return thread

    def run(self, until):
        """Until the condition holds or a thread faults. Time passes only when every thread waits."""
        clock = self.loader.exports["__clock_ns"]
        while not self.fault and not until():
            sleeper = min((t for t in self.threads if t.deadline), key=lambda t: t.deadline, default=None)
            if sleeper and (not self._ready or sleeper.deadline <= self.memory.word(clock)):
                self.memory.pack("Q", clock, max(self.memory.word(clock), sleeper.deadline))
                self.resume(sleeper, 1)
            assert self.memory.word(clock) < 100e9, "the emulated process makes no progress"
            self._run_thread(self._ready.popleft())

    def _run_thread(self, thread):
        self.current = thread
        self.memory.pack("Q", self.loader.exports["__current_thread"], thread.record)
        self.emulator.context_restore(thread.context)
        self._after_turn = None
        try:
            self.emulator.emu_start(thread.context.reg_read(self._numbers[self.pc]), 1)
        except unicorn.UcError as error:
            if error.errno == unicorn.UC_ERR_INSN_INVALID:
                self.fault = SIGILL, self.emulator.reg_read(self._numbers[self.pc])
            elif not self.fault:
                raise
        self.emulator.context_update(thread.context)
        if self._after_turn:
            self._after_turn()

    def run_to(self, address):
        """The thread that gets there is the next to go on."""
        reached = []

        def pause(emulator, *_):
            reached.append(self.current)
            emulator.emu_stop()

        hook = self.emulator.hook_add(unicorn.UC_HOOK_CODE, pause, begin=address, end=address)
        self.run(lambda: reached)
        self.emulator.hook_del(hook)
        self._ready.extendleft(reached)

    def wait(self, event, deadline=0):
        self.current.waits_for, self.current.deadline = event, deadline
        self.emulator.emu_stop()

    def resume(self, thread, result):
        thread.waits_for, thread.deadline = None, 0
        self._set(thread, {self._result: result})
        self._ready.append(thread)

    def stop(self, signal, address=0):
        self.fault = signal, address
        self.emulator.emu_stop()

    def deliver(self, thread, signal, address=0):
        memory, values, size = self.memory, self.registers(thread), _MCONTEXT_SIZES[self.cpu]
        if self.is_arm:
            sp = info = values["sp"] - _RED_ZONE - _SIGINFO_SIZE - _UCONTEXT_SIZE - size & ~15
            mcontext = info + _SIGINFO_SIZE + _UCONTEXT_SIZE
        else:
            info = values["rsp"] - _RED_ZONE - _UCONTEXT_SIZE - _SIGINFO_SIZE
            mcontext = info - size
            sp = (mcontext & ~15) - 16 - 8
        memory.pack("iii12xQ72x", info, signal, 0, _CODES[self.cpu].get(signal, 0), address)
        memory.pack("8xQ24xQQ", info + _SIGINFO_SIZE, sp, size, mcontext)
        memory.pack(f"16x{len(values)}Q{size - 16 - 8 * len(values)}x", mcontext, *values.values())
        self.emulator.context_restore(thread.context)
        thread.interrupted.append(self.emulator.context_save())
        arguments = self.handlers[signal], 30, signal, info, info + _SIGINFO_SIZE
        self._set(thread, {self.pc: self.loader.exports["__sigtramp"], self.sp: sp})
        self._set(thread, dict(zip(_ARGUMENTS[self.cpu], arguments)))
        thread.waits_for, thread.deadline, self.fault = None, 0, None
        self._ready.append(thread)

    def return_from_signal(self, ucontext):
        def restore(thread=self.current):
            thread.context = thread.interrupted.pop()
            values = self.memory.unpack(f"16x{len(self._numbers)}Q", self.memory.word(ucontext + 48))
            self._set(thread, dict(zip(self._numbers, values)))
            self._ready.appendleft(thread)

        self._after_turn = restore
        self.emulator.emu_stop()

    def _on_exception(self, emulator, number, _):
        if number == _ARM_SUPERVISOR_CALL:
            self._on_system_call(emulator, None)
        else:
            self.stop(SIGTRAP if number == _ARM_BREAKPOINT else SIGILL, emulator.reg_read(self._numbers[self.pc]))

    def _on_system_call(self, emulator, _):
        answer, count = self.system_calls[emulator.reg_read(self._numbers[self.pc]) & ~7]
        result = answer(*(emulator.reg_read(self._numbers[name]) for name in _ARGUMENTS[self.cpu][:count]))
        emulator.reg_write(self._numbers[self._result], (result or 0) % (1 << 64))

    def _on_fault(self, emulator, access, address, size, value, _):
        self.fault = SIGSEGV, address
        return False
