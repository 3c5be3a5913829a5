"""The rule that Windows' x64 unwind data gives at a pc: in a function's body, its prologue or an epilogue."""

from __future__ import annotations

import re
from collections.abc import Sequence

from dbgplugin.arch.windows import REGISTER_ORDER
from dbgplugin.arch.x86_64 import RIP, RSP
from dbgplugin.formats.files import Read
from dbgplugin.formats.pe.functions import Functions, Op, UnwindInfo
from dbgplugin.model.registers import Via
from dbgplugin.native.unwind.rules import How, Rule, Saved

_POP = re.compile(rb"[\x40-\x4f]?[\x58-\x5f]")
_POPS = re.compile(rb"(?:[\x40-\x4f]?[\x58-\x5f]|\xc5\xf8\x77)*")  # vzeroupper may be among them
# ret, or a jump through a pointer: rip-relative, or marked by REX.W as no jump of a switch.
_EXIT = re.compile(rb"[\xf2\xf3]?[\xc2\xc3]|\xff\x25|[\x48-\x4f]\xff[\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7]")
_ANY_JUMP = re.compile(rb"[\x40-\x4f]?\xff[\x20-\x27\x60-\x67\xa0-\xa7\xe0-\xe7]|[\xe9\xeb]")
_DIRECT_JUMP = re.compile(rb"\xe9([\0-\xff]{4})|\xeb([\0-\xff])")
_LONGEST_EPILOGUE = 48
_MACHINE_FRAME_SP = 24  # above its rip


def leaf_rule(popped: Sequence[int] = ()) -> Rule:
    """Makes the rule of a frame that is only a return address, below which these registers are still to be popped."""
    saved = {number: Saved(How.AT, 8 * place) for place, number in enumerate([*popped, RIP], -len(popped) - 1)}
    return Rule(RSP, 8 * len(popped) + 8, RIP, saved, via=Via.PDATA)


def rule_at(functions: Functions, read: Read, address: int, is_call: bool) -> Rule | None:
    """Finds the rule at an RVA; None where the table has no entry. With `is_call`, the RVA is a return address.

    A rule for a machine frame is marked as a signal frame's, and a rule's function is an RVA too.
    """
    entry = functions.at(address - is_call)
    if entry is None:
        return None
    chain = list(functions.chain(entry))
    rule = _by_codes(chain, address - entry.start)
    if not is_call and not rule.is_signal_frame:
        rule = _in_epilogue(functions, read, chain[0], address) or rule
    return rule._replace(function=chain[-1].entry.start)


def _by_codes(chain: Sequence[UnwindInfo], offset: int) -> Rule:
    """Undoes as much of the prologues as has run. Heights are counted from sp as they left it."""
    height, base, base_height, is_machine_frame = 0, RSP, 0, False
    places: dict[int, int] = {}
    stored: dict[int, int] = {}  # by offsets from the frame's base, which is sp when the frame register was set
    frame = 0
    for info in chain:
        is_midway = info is chain[0] and offset < info.prologue_size
        for done_at, op, register, amount in info.codes:
            if is_midway and done_at > offset:
                continue
            if op is Op.PUSH_NONVOL:
                stored.pop(REGISTER_ORDER[register], None)
                places[REGISTER_ORDER[register]] = height
                height += 8
            elif op in (Op.ALLOC_SMALL, Op.ALLOC_LARGE):
                height += amount
            elif op is Op.SET_FPREG:
                base, base_height, frame = REGISTER_ORDER[info.frame_register], height + info.frame_offset, height
            elif op in (Op.SAVE_NONVOL, Op.SAVE_NONVOL_FAR):
                stored[REGISTER_ORDER[register]] = amount
            elif op is Op.PUSH_MACHFRAME:
                height, is_machine_frame = height + (8 if register else 0), True
    places.update({number: frame + amount for number, amount in stored.items()})
    places.pop(RSP, None)
    places.update({RIP: height, RSP: height + _MACHINE_FRAME_SP} if is_machine_frame else {RIP: height})
    saved = {number: Saved(How.AT, place - height - 8) for number, place in places.items()}
    return Rule(base, height + 8 - base_height, RIP, saved, is_signal_frame=is_machine_frame, via=Via.PDATA)


def _in_epilogue(functions: Functions, read: Read, info: UnwindInfo, address: int) -> Rule | None:
    """Gives the rule where only pops and the exit are left. Until sp is raised for them, the body's rule holds."""
    # MSVC may put an epilogue's last instructions into an entry of their own.
    following = functions.at(info.entry.end) if info.entry.end - address < _LONGEST_EPILOGUE else None
    code = read(address, min(_LONGEST_EPILOGUE, (following or info.entry).end - address))
    pops = _POPS.match(code)
    assert pops
    popped = [REGISTER_ORDER[pop[-1] & 7 | (8 * (pop[0] & 1) if len(pop) > 1 else 0)] for pop in _POP.findall(pops[0])]
    leaves = bool(_EXIT.match(code, pops.end()))
    if popped or any(epilogue.holds(address) for epilogue in info.epilogues):
        leaves = leaves or bool(_ANY_JUMP.match(code, pops.end()))
    if jump := _DIRECT_JUMP.match(code, pops.end()):
        target = address + jump.end() + int.from_bytes(jump[1] or jump[2], "little", signed=True)
        leaves = _has_no_frame(functions, target)
    return leaf_rule(popped) if leaves else None


def _has_no_frame(functions: Functions, address: int) -> bool:
    """Whether a jump to here is a tail call. One to a function's cold part also leaves its entry, frame and all."""
    entry = functions.at(address)
    return entry is None or _by_codes(list(functions.chain(entry)), address - entry.start) == leaf_rule()
