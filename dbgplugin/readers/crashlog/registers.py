"""A fault's registers and instruction, and what the log says that each register points at.

The log also prints the fields of the objects in registers. Those are user data, and are never taken.
"""

from __future__ import annotations

import re
from itertools import count, islice, takewhile

from dbgplugin.arch.windows_exceptions import is_exception, posix_name
from dbgplugin.hotspot.code.stubs import plain_stub_name
from dbgplugin.model.bad_pointers import without_text
from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import PointeeKind
from dbgplugin.model.names import base_name
from dbgplugin.model.records import replace
from dbgplugin.model.registers import Registers
from dbgplugin.model.report import Crash, Frame, Pointee
from dbgplugin.native.analysis.disassembly import LONGEST_INSTRUCTION, with_capstone
from dbgplugin.readers.crashlog.frames import VIA_LOG, function_name
from dbgplugin.readers.crashlog.machine import Machine

_DESCRIPTION = re.compile(r"^(\w{1,4}) ?= ?(?:0x[0-9a-f]+)?(.{1,1000}\n?.{0,1000})", re.MULTILINE)
_NAMED = {
    PointeeKind.OBJECT: re.compile(r" is an oop:?\s+([\w$.\[/;+]+)\s"),
    PointeeKind.CLASS: re.compile(r" is a pointer to class:\s+([\w$.\[/;+]+)\s"),
    PointeeKind.INTERPRETER: re.compile(
        r" is at code_begin\+\d+ in an Interpreter codelet\n([^\[\n]+?)(?: +\d+ \w+)? +\["
    ),
}
_METHOD = re.compile(r"\{method\} (?:\{\w+\} )?'([^']+)' '[^']+' in '([^']+)'")
_STACK = re.compile(r" is pointing into the stack for thread: 0x([0-9a-f]{1,16})\n")
_LIBRARY = re.compile(r": (?:<offset \w+>|(\S+)\+(0x[0-9a-f]{1,16}|0)) in (/.+) at 0x([0-9a-f]{1,16})\n")
_COMPILED = re.compile(r" is at entry_point\+(\d{1,9}) in \(nmethod\*\)\w+\nCompiled method .* (\S+)::(\S+)(.*)")
_STUB = re.compile(r" is at (?:code_)?begin\+\d+ in a stub\n(?:\w+::)?([^\[\n]+) \[")


def with_registers(crash: Crash, machine: Machine) -> Crash:
    cpu, values = machine.cpu, machine.registers
    if cpu is None or not machine.named_registers or not values:
        return crash
    named = {name: values[number] for number, name in cpu.register_names.items() if number in values}
    crash = without_text(replace(crash, registers=named))
    # The signal was sent, or the exception was raised by a call, so the instruction did nothing wrong.
    is_raised = is_exception(crash.signal) and posix_name(crash.signal or "") == crash.signal
    if is_raised or (crash.code is not None and crash.code <= 0):
        return crash
    registers = Registers.of_interrupted(cpu, values)
    held = islice(takewhile(machine.instructions.__contains__, count(registers.pc)), LONGEST_INSTRUCTION)
    code = bytes(machine.instructions[at] for at in held)
    section = machine.log.pointees("Register")
    starts = (found.start() for found in re.finditer(r"^\w{1,4} ?=", section, re.MULTILINE))
    said = {machine.register_name(found[1]): found[2] for at in starts if (found := _DESCRIPTION.match(section, at))}
    pointees = (
        (name, _pointee(machine, value, said.get(machine.register_name(name), ""))) for name, value in named.items()
    )
    return replace(
        crash,
        pointees={name: pointee for name, pointee in pointees if pointee},
        instruction=with_capstone(cpu, code, registers.code_pointer) if code else None,
    )


def _pointee(machine: Machine, value: int, text: str) -> Pointee | None:
    log = machine.log
    for kind, pattern in _NAMED.items():
        if found := pattern.match(text):
            return Pointee(kind, found[1])
    if found := _METHOD.match(text):
        return Pointee(PointeeKind.METHOD, f"{found[2].replace('/', '.')}.{found[1]}")
    if (found := _STACK.match(text)) or text.startswith(" is a thread"):
        address = int(found[1], 16) if found else value
        thread = next((thread for thread in (log.thread, *log.other_threads) if thread.address == address), None)
        return (
            Pointee(PointeeKind.STACK if found else PointeeKind.THREAD, thread.name, tid=thread.tid) if thread else None
        )
    if found := _LIBRARY.match(text):
        frame = Frame(Kind.NATIVE, value, VIA_LOG, module=base_name(found[3]), module_offset=value - int(found[4], 16))
        if found[1] and log.os == "linux":  # elsewhere, the name may be a neighbour's
            frame = replace(frame, symbol=function_name(found[1]), symbol_offset=int(found[2], 16))
        return Pointee(PointeeKind.LIBRARY, frames=(frame,)) if value >= int(found[4], 16) else None
    if found := _COMPILED.match(text):
        code = Kind.JNI if "(native)" in found[4] else Kind.COMPILED
        frame = Frame(code, value, VIA_LOG, class_name=found[2], method=found[3])
        return Pointee(
            PointeeKind.WRAPPER if code == Kind.JNI else PointeeKind.COMPILED, offset=int(found[1]), frames=(frame,)
        )
    if found := _STUB.match(text):
        return Pointee(PointeeKind.STUB, frames=(Frame(Kind.STUB, value, VIA_LOG, symbol=plain_stub_name(found[1])),))
    return None
