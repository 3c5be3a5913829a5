"""Single-steps emulated code and holds each step of the walker against the calls that were really made."""

from collections import Counter

import unicorn

from dbgplugin.model.errors import ReadError, TargetError
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.process import Process
from dbgplugin.walk.native_step import NativeStep
from tests.support.darwin.targets import darwin_arch


class MachineTarget:
    pid = debug_info = kept_facts = None

    def __init__(self, machine):
        self._machine = machine
        self.arch = darwin_arch(machine.cpu)

    def read(self, address, size):
        data = self._machine.memory.read(address, size)
        if len(data) < size:
            raise ReadError.at(address)
        return data

    def mappings(self):
        segments = ((image, *segment) for image in self._machine.loader.images for segment in image.segments)
        return sorted(
            MemoryRange(at, at + size, image.path, at - image.start, name == "__TEXT")
            for image, name, at, size in segments
            if name != "__LINKEDIT"
        )


class Stepper:
    """Follows one thread through `count` different instructions, and checks the whole stack at one in `every`."""

    def __init__(self, machine, count, every=1):
        self._machine, self._count, self._every = machine, count, every
        self._process = Process(MachineTarget(machine))
        self._unwinder = NativeStep(self._process).unwinder
        self._arch = self._process.arch
        self._calls = []  # the caller's registers at each call that has not returned
        self._previous = (0, 0)
        self._seen = set()
        self.ways = Counter()
        self.wrong = []
        self.stopped = []
        machine.emulator.hook_add(unicorn.UC_HOOK_CODE, self._before_instruction)
        machine.emulator.ctl_flush_tb()

    @property
    def done(self):
        return len(self._seen) >= self._count

    def _values(self):
        named = self._machine.registers()
        return {number: named[name] for number, name in self._arch.register_names.items()}

    def _before_instruction(self, emulator, pc, size, _):
        (last, last_size), self._previous = self._previous, (pc, size)
        if self._calls and pc == self._calls[-1][self._arch.pc]:
            self._calls.pop()
        elif last and pc != last + last_size and self._is_call(self._machine.memory.read(last, last_size)):
            values = self._values()
            values[self._arch.pc] = last + last_size
            values[self._arch.sp] += 0 if self._machine.is_arm else 8
            self._calls.append(values)
        if pc not in self._seen and self._calls and not self.done and self._machine.loader.image_at(pc):
            self._seen.add(pc)
            if len(self._seen) % self._every == 0:
                self._check()
            if self.done:
                emulator.emu_stop()

    def _is_call(self, code):
        if self._machine.is_arm:
            word = int.from_bytes(code, "little")
            return word >> 26 == 0b100101 or word & 0xFFFFFC1F == 0xD63F0000  # bl, blr
        code = code[1:] if code[0] & 0xF0 == 0x40 else code
        return code[0] == 0xE8 or (code[0] == 0xFF and code[1] >> 3 & 7 == 2)

    def _check(self):
        arch = self._arch
        self._process.memory.forget()
        if len(self._machine.loader.images) != len(list(self._process.modules)):
            self._process.resumed()
        registers = top = Registers.of_interrupted(arch, self._values())
        for truth in reversed(self._calls):
            if not self._machine.loader.image_at(registers.pc):
                return  # generated code
            try:
                registers = self._unwinder.step(registers)
            except TargetError as error:
                self.stopped.append(str(error))
                return
            self.ways[registers.via] += 1
            known = {
                n: v for n in (arch.pc, arch.sp, *arch.callee_saved) if (v := registers.value(arch, n)) is not None
            }
            if registers.via not in Via.GUESSES and (bad := [n for n, value in known.items() if value != truth[n]]):
                site = self._unwinder.site(top)
                names = [arch.register_names[number] for number in bad]
                self.wrong.append(f"{names} by {registers.via} below {site.module}+{site.module_offset:#x}")
                return
