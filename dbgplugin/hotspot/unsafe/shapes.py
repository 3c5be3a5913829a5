"""Narrows the calls of Unsafe to those that could have become an instruction of this width, direction and class."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from dbgplugin.hotspot.metadata import bytecode
from dbgplugin.hotspot.unsafe.inlining import Inlining, Position
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.analysis.accesses import Access

_SIZES = {"Boolean": 1, "Byte": 1, "Short": 2, "Char": 2, "Int": 4, "Float": 4, "Long": 8, "Double": 8}
_NAME = re.compile(
    rf"(get|put|getAnd\w+?|compareAnd\w+?|weakCompareAnd\w+?)(Ordered)?({'|'.join(_SIZES)}|Address|Object|Reference)(\w*)"
)
BULK = re.compile("copy|setMemory|vectorized")


class _Call(NamedTuple):
    verb: str
    type_name: str
    variant: str  # such as Volatile or Unaligned

    @property
    def size(self) -> int | None:
        return _SIZES.get(self.type_name)


def _parsed(name: str) -> _Call | None:
    found = _NAME.fullmatch(name)
    return _Call(found[1], found[3], found[2] or found[4]) if found else None


def is_store(name: str) -> bool:
    return (call := _parsed(name)) is not None and call.verb == "put"


def of_shape(inlining: Inlining, access: Access, merges_stores: bool) -> Iterator[Position]:
    calls = [(at, call) for at, callee in inlining.accesses.items() if (call := _parsed(callee.name))]
    for _, group in groupby(calls, lambda pair: (pair[1].verb, pair[1].size)):
        run = list(group)
        for position, call in run:
            widest = len(run) * call.size if call.size and call.verb == "put" and merges_stores else call.size
            if _has_direction(call, access) and _has_width_and_class(inlining, position, call, widest, access):
                yield position


def _has_direction(call: _Call, access: Access) -> bool:
    if call.verb in ("get", "put"):
        return not access.atomic and (access.reads if call.verb == "get" else access.writes)
    # Only a compare-and-swap of a whole word or half is never a loop that begins with a plain read.
    is_loop = call.verb.startswith("getAnd") or call.size in (1, 2)
    return access.atomic is not False or (is_loop and not access.writes)


def _has_width_and_class(inlining: Inlining, at: Position, call: _Call, widest: int | None, access: Access) -> bool:
    if call.verb not in ("get", "put"):
        return access.size in (None, call.size) or call.size is None or (access.size == 4 and call.size < 4)
    is_optimised = inlining.nmethod.tier == 4
    # A volatile long goes through a floating-point register, and C2 loads bits straight into the class that uses them.
    is_any_class = call.variant not in ("", "Unaligned") or (is_optimised and inlining.converts_bits)
    if access.floating not in (None, call.type_name in ("Float", "Double")) and not is_any_class:
        return False
    if access.size is None:
        return True
    if call.size is None or widest is None:
        return access.size >= 4
    if access.size < call.size:
        return call.verb == "get" and is_optimised and _may_be_narrowed(inlining, at, call.size)
    return access.size <= widest


def _may_be_narrowed(inlining: Inlining, position: Position, size: int) -> bool:
    """Whether C2 may have made a load narrower, as it loads only the part of a value that is used."""
    codes = [(inlining.jvm.bytecode(method).opcodes, bci) for method, bci in reversed(position)]
    following = (next((opcodes[at] for at in opcodes if at > bci), None) for opcodes, bci in codes)
    use = next((opcode for opcode in following if opcode not in bytecode.RETURNS), None)
    if size == 8 or use in bytecode.USING_A_WHOLE_INT:
        return use == bytecode.L2I
    return any(bytecode.NARROWING_AN_INT.intersection(opcodes.values()) for opcodes, _ in codes)
