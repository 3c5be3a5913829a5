"""Windows' x64 unwinding: the tables against llvm-readobj, and each step against an emulated CPU."""

import random
import re
import struct
from contextlib import suppress

import pytest
import unicorn
from unicorn import x86_const

from dbgplugin.arch.windows import REGISTER_ORDER, WINDOWS_X86_64
from dbgplugin.arch.x86_64 import RAX, RBX, RIP, RSP
from dbgplugin.formats.pe.functions import Functions, Op
from dbgplugin.model.errors import ReadError, UnwindError
from dbgplugin.model.frames import Kind
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.stack import Stack
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process
from dbgplugin.walk.native_step import NativeStep
from dbgplugin.walk.state import WalkState
from tests.support import dlls, windows
from tests.support.dlls import BASE
from tests.support.matrix import wide
from tests.support.tools import program, run

ARCH = WINDOWS_X86_64
NAMES = [ARCH.register_names[number].upper() for number in REGISTER_ORDER]
IN_UNICORN = {number: getattr(x86_const, f"UC_X86_REG_{name.upper()}") for number, name in ARCH.register_names.items()}
STACK, STACK_SIZE = 0x5000_0000_0000, 4 << 20
CALLER = STACK + 16  # after a call instruction
READ_AND_RUN = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
IS_CALL = re.compile(rb"\xe8|[\x40-\x4f]?\xff[\x10-\x17\x50-\x57\x90-\x97\xd0-\xd7]")
IS_COMPUTED_JUMP = re.compile(rb"[\x40-\x4f]?\xff[\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7]")


def jdk_file(version, name):
    return windows.jdk(version) / "bin" / name


def spelled(info):
    """As llvm-readobj prints an entry, without its handler."""
    frame = f"{NAMES[info.frame_register]} {info.frame_offset // 16:#X}" if info.frame_register else "- -"
    details = {
        Op.PUSH_NONVOL: "reg={name}",
        Op.SET_FPREG: f"reg={NAMES[info.frame_register]}, offset={info.frame_offset:#X}",
        **dict.fromkeys([Op.ALLOC_SMALL, Op.ALLOC_LARGE], "size={amount}"),
        **dict.fromkeys([Op.SAVE_NONVOL, Op.SAVE_NONVOL_FAR], "reg={name}, offset={amount:#X}"),
        **dict.fromkeys([Op.SAVE_XMM128, Op.SAVE_XMM128_FAR], "reg=XMM{register}, offset={amount:#X}"),
    }
    codes = [
        f"0x{code.done_at:02X}: {code.op.name} {details[code.op].format(name=NAMES[code.register], **code._asdict())}"
        for code in info.codes
    ]
    return (
        [*info.entry, *(info.parent or ())],
        f"{info.version} {info.prologue_size} {frame}".upper(),
        [code.upper() for code in codes],
    )


@pytest.mark.parametrize("version", [windows.USUAL_JDK, *wide(*set(windows.JDKS) - {windows.USUAL_JDK})])
def test_every_entry_of_the_jvm_is_as_llvm_readobj_has_it(version):
    path = jdk_file(version, "server/jvm.dll")
    file = dlls.opened(path)
    functions = Functions(file.image, file.read_loaded)
    _, *listed = run(program("llvm-readobj"), "--unwind", path).stdout.split("RuntimeFunction {")
    assert functions.count == len(listed) > 20_000
    for index, text in enumerate(listed):
        addresses = [int(found, 16) - file.image.base for found in re.findall(r"Address: .*\((\w+)\)", text)]
        fields = " ".join(re.findall(r"(?:Version|PrologSize|FrameRegister|FrameOffset): (\S+)", text))
        codes = [code.upper() for code in re.findall(r"0x\w\w: .*", text) if "EPILOG" not in code]
        entry = functions.entry(index)
        assert spelled(next(functions.chain(entry))) == (addresses, fields.upper(), codes)
        assert index % 50 or functions.at(entry.start) == functions.at(entry.end - 1) == entry


def test_intels_code_for_a_mask_register_is_passed_over():
    file = dlls.opened(jdk_file(windows.USUAL_JDK, "jsvml.dll"))
    functions = Functions(file.image, file.read_loaded)
    infos = [next(functions.chain(functions.entry(index))) for index in range(functions.count)]
    saving = [info for info in infos if info.parent is None and any(code.op is Op.SAVE_MASK for code in info.codes)]
    assert saving and all(info.codes[-1].op in (Op.ALLOC_LARGE, Op.ALLOC_SMALL, Op.PUSH_NONVOL) for info in saving)


class Emulated(dlls.Loaded):
    """A DLL in an emulated CPU, which knows the true callers at each instruction."""

    def __init__(self, path):
        super().__init__(path)
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_X86, unicorn.UC_MODE_64)
        file = dlls.opened(path)
        self.cpu.mem_map(BASE, file.image.size)
        self.cpu.mem_write(BASE, file.read(0, file.image.headers_size))
        for section in file.image.sections:
            self.cpu.mem_write(BASE + section.start, file.read_relocated(section.start, section.size, BASE))
            if not section.is_writable:
                self.cpu.mem_protect(BASE + section.start, -(-section.size & -4096), READ_AND_RUN)
        self.cpu.mem_map(STACK, STACK_SIZE)
        self.cpu.mem_write(CALLER - 5, b"\xe8\0\0\0\0")
        self.process = Process(self)
        self.step = NativeStep(self.process)

    def read(self, address, size):
        try:
            return bytes(self.cpu.mem_read(address, size))
        except unicorn.UcError:
            raise ReadError.at(address) from None

    def values(self):
        return {number: self.cpu.reg_read(register) for number, register in IN_UNICORN.items()}

    def call(self):
        """Prepares a call, and gives what its caller is to get back."""
        for number, register in IN_UNICORN.items():
            self.cpu.reg_write(register, 0x6000_0000 + (number << 20))
        sp = STACK + STACK_SIZE - 4096 - 8
        self.cpu.reg_write(IN_UNICORN[RSP], sp)
        self.cpu.mem_write(sp, struct.pack("<Q", CALLER))
        return kept({**self.values(), RIP: CALLER, RSP: sp + 8})

    def callers(self, count):
        self.process.memory.forget()
        registers, found = Registers.of_interrupted(ARCH, self.values()), []
        for _ in range(count):
            registers = self.step.step(registers, WalkState(Stack(None, ""), None, WalkOptions()))
            found.append(kept({number: registers.value(ARCH, number) for number in IN_UNICORN}))
        return found


def kept(values):
    return {number: values[number] for number in (RIP, RSP, *ARCH.callee_saved)}


@pytest.mark.parametrize("compiler", [dlls.by_mingw, dlls.by_clang])
@pytest.mark.parametrize("level", ["-O0", "-O2", *wide("-Os")])
def test_every_caller_at_every_instruction(compiler, level):
    path = compiler(level)
    machine, start, seen = Emulated(path), BASE + dlls.exports(path)["every_frame"], set()
    calls = [machine.call()]

    def check(cpu, pc, size, _):
        values = machine.values()
        if pc == calls[-1][RIP]:
            calls.pop()
        if pc not in seen:
            seen.add(pc)
            assert machine.callers(len(calls)) == calls[::-1], f"at +{pc - BASE:#x}"
        if IS_CALL.match(cpu.mem_read(pc, size)):
            calls.append(kept({**values, RIP: pc + size}))

    machine.cpu.hook_add(unicorn.UC_HOOK_CODE, check)
    machine.cpu.emu_start(start, CALLER, count=100_000)
    assert machine.values()[RIP] == CALLER and len(seen) > 250


def wrong_steps(path, count):
    """Runs some of a DLL's functions down branches chosen by chance, over their calls, with zeros for all data."""
    machine, chance, file = Emulated(path), random.Random(1), dlls.opened(path)
    functions, cpu, wrong, seen = Functions(file.image, file.read_loaded), machine.cpu, [], set()

    def is_function(entry):  # and no part of one, which starts with its frame built
        info = next(functions.chain(entry))
        return info.parent is None and info.prologue_size and all(code.done_at for code in info.codes)

    def check(cpu, pc, size, _):
        code, entry = cpu.mem_read(pc, size), functions.at(pc - BASE)
        if entry is None or pc in visited:
            return cpu.emu_stop()
        visited.add(pc)
        seen.add(pc)
        if machine.callers(1) != [expected]:
            wrong.append((hex(pc - BASE), hex(start - BASE)))
            cpu.emu_stop()
        elif IS_CALL.match(code):
            cpu.reg_write(IN_UNICORN[RIP], pc + size)
            if cpu.reg_read(IN_UNICORN[RAX]) >= STACK:  # it may pass for a result, and be written through
                cpu.reg_write(IN_UNICORN[RAX], 0)
            if functions.at(pc + size + 1 - BASE) != entry or cpu.mem_read(pc + size, 1) in (b"\x90", b"\xcc"):
                cpu.emu_stop()  # it may never return
        elif IS_COMPUTED_JUMP.match(code):
            cpu.emu_stop()  # with made-up data, it may lead anywhere
        elif code[0] >> 4 == 7 or (code[0] == 15 and code[1] >> 4 == 8):
            distance = int.from_bytes(code[1:] if size == 2 else code[2:], "little", signed=True)
            cpu.reg_write(IN_UNICORN[RIP], pc + size + chance.choice([0, distance]))
        return None

    def supply(cpu, access, address, size, value, _):
        pages.append(address & -4096)
        cpu.mem_map(address & -4096, 4096)
        return True

    cpu.hook_add(unicorn.UC_HOOK_CODE, check)
    cpu.hook_add(unicorn.UC_HOOK_MEM_READ_UNMAPPED | unicorn.UC_HOOK_MEM_WRITE_UNMAPPED, supply)
    entries = [functions.entry(index) for index in chance.sample(range(functions.count), min(count, functions.count))]
    for entry in filter(is_function, entries):
        start, expected, visited, pages = BASE + entry.start, machine.call(), set(), []
        with suppress(unicorn.UcError):
            cpu.emu_start(start, CALLER, count=400)
        for page in pages:
            with suppress(unicorn.UcError):
                cpu.mem_unmap(page, 4096)
    return wrong, len(seen)


@pytest.mark.parametrize(
    ("name", "count"), [("server/jvm.dll", 100), *wide(("server/jvm.dll", 3000), ("awt.dll", 1000), ("jsvml.dll", 200))]
)
def test_the_caller_at_every_instruction_of_the_jdks_own_code(name, count):
    wrong, checked = wrong_steps(jdk_file(windows.USUAL_JDK, name), count)
    assert wrong == [] and checked > 10 * count


def test_a_machine_frame_leads_to_code_that_was_stopped_but_is_no_signal():
    path = dlls.by_clang("-O2")
    machine, sp = Emulated(path), STACK + 4096
    machine.cpu.mem_write(sp + 24, struct.pack("<6Q", 0xE, 0x1234, 0x33, 0x246, sp + 800, 0x2B))
    registers = Registers(BASE + dlls.exports(path)["machine_frame"] + 9, sp, 7, Via.PDATA, {RBX: 5})
    caller = machine.step.unwinder.step(registers)
    assert (caller.pc, caller.sp, caller.fp, caller.others[RBX]) == (0x1234, sp + 800, 7, 5)
    assert caller.interrupted and caller.via == Via.PDATA
    assert machine.step.unwinder.site(registers).kind == Kind.NATIVE


def test_the_dispatcher_of_exceptions_leads_to_the_fault_and_a_thread_ends_at_its_start():
    path = dlls.of_wine("ntdll.dll")
    machine, sp, exported = Emulated(path), STACK + 4096, dlls.exports(path)
    values = {number: 0x1000 + number for number in IN_UNICORN}
    context = struct.pack("<48xI68x17Q", 0x10001F, *(values[number] for number in (*REGISTER_ORDER, RIP)))
    machine.cpu.mem_write(sp, context.ljust(0x4F0, b"\0") + struct.pack("<I12xQI4x2Q", 0xC0000005, 1, 2, 1, 0x18))
    unwinder = machine.step.unwinder
    dispatcher = Registers(BASE + exported["KiUserExceptionDispatcher"] + 8, sp, None, Via.PDATA)
    assert unwinder.site(dispatcher).kind == Kind.SIGNAL and unwinder.step(dispatcher).others == values
    assert unwinder.signal_at(dispatcher)[:3] == ("EXCEPTION_ACCESS_VIOLATION", None, 0x18)
    first = Registers(BASE + exported["RtlUserThreadStart"] + 8, sp, None, Via.PDATA)
    assert unwinder.step(first) is None and unwinder.signal_at(first) is None


def test_a_function_with_no_entry_is_a_leaf_only_at_the_top():
    path = dlls.by_clang("-O2")
    unwinder = NativeUnwinder(Emulated(path).process)
    with pytest.raises(UnwindError, match=r"no unwind table covers frames\.dll"):
        unwinder.step(Registers(BASE + dlls.exports(path)["exported_leaf"] + 5, STACK + 4096, None, Via.PDATA))
