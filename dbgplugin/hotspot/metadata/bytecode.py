"""A method's bytecode as the JVM has rewritten it: its instructions, and the flow of control among them."""

from __future__ import annotations

import struct
from collections.abc import Collection, Sequence

from dbgplugin.model.errors import CorruptError

L2I, INVOKEVIRTUAL, INVOKEINTERFACE, INVOKEDYNAMIC = 136, 182, 185, 186
USING_A_WHOLE_INT = frozenset({96, 100, 104, 128, 130, 133, 134, 135})  # iadd, isub, imul, ior, ixor, i2l, i2f, i2d
NARROWING_AN_INT = frozenset({120, 126, 145, 146, 147})  # ishl, iand, i2b, i2c, i2s
_ILOAD, _ALOAD_0, _LDC, _LDC_W, _IINC, _GOTO, _RET, _TABLESWITCH, _LOOKUPSWITCH = (
    21,
    42,
    18,
    19,
    132,
    167,
    169,
    170,
    171,
)
_ALOAD, _ISTORE, _ASTORE, _ISTORE_0, _ASTORE_0 = 25, 54, 58, 59, 75
RETURNS, _ATHROW, _WIDE, _GOTO_W, _JSR_W = range(172, 178), 191, 196, 200, 201
_BRANCHES = frozenset({*range(153, 169), 198, 199})
_LENGTHS = {
    **dict.fromkeys([16, _LDC, *range(21, 26), *range(54, 59), _RET, 188], 2),
    **dict.fromkeys([17, _LDC_W, 20, _IINC, *_BRANCHES, *range(178, INVOKEINTERFACE), 187, 189, 192, 193], 3),
    197: 4,
    INVOKEINTERFACE: 5,
    INVOKEDYNAMIC: 5,
    _GOTO_W: 5,
    _JSR_W: 5,
}
# By part of the name of one of HotSpot's own bytecodes. One that fuses several overwrites only the first of them.
_ORIGINALS = {
    "getfield": 180,
    "putfield": 181,
    "aload_0": _ALOAD_0,
    "access_0": _ALOAD_0,
    "iload": _ILOAD,
    "icaload": _ILOAD,
    "invoke": INVOKEVIRTUAL,
    "switch": _LOOKUPSWITCH,
    "aldc_w": _LDC_W,
    "aldc": _LDC,
    "return": RETURNS[-1],
}
END = -1  # where a return leads


class Bytecode:
    """A method's decoded instructions. `names` are the JVM's bytecodes by number; its own differ between releases."""

    def __init__(self, code: bytes, names: Sequence[str]) -> None:
        self._code = code
        self.opcodes: dict[int, int] = {}  # by bci, and as the class file had them
        self._next: dict[int, list[int]] = {}
        bci = 0
        try:
            while bci < len(code):
                opcode = self.opcodes[bci] = _original(code[bci], names)
                length, self._next[bci] = _flow(code, bci, opcode)
                bci += length
        except (IndexError, struct.error):
            raise CorruptError(f"the bytecode at index {bci} is damaged") from None
        self._handlers: set[int] = set()
        # Only an exception leads to these, and any instruction may throw one.
        self._handlers = self.opcodes.keys() - self.after(0) - {0}

    def after(self, bci: int, avoiding: Collection[int] = ()) -> set[int]:
        """What can run later, END included, by paths that go no further than any of `avoiding`."""
        return self._reached([*self._next.get(bci, ()), *self._handlers], avoiding)

    def _reached(self, pending: list[int], avoiding: Collection[int]) -> set[int]:
        seen = set(pending)
        while pending:
            at = pending.pop()
            fresh = set() if at in avoiding else set(self._next.get(at, ())) - seen
            seen |= fresh
            pending += fresh
        return seen

    def references_at(self, bci: int, arguments: Collection[int]) -> list[int]:
        """Finds the slots that hold a reference however this point is reached. `arguments` are those that do at first.

        That is what the collector goes by. It leaves any other slot alone, so an address there may be stale.
        """
        loads, stores = self._uses(_ALOAD, _ALOAD_0), self._uses(_ASTORE, _ASTORE_0)
        numbers = [self._uses(_ISTORE + kind, _ISTORE_0 + 4 * kind) for kind in range(4)]  # int, long, float, double
        found = []
        for slot in sorted({*arguments, *stores}):
            own = stores.get(slot, set())
            spoilers = [at for uses in numbers for at in uses.get(slot, ())]
            spoilers += (at for uses in numbers[1::2] for at in uses.get(slot - 1, ()))
            starts = [*(to for at in spoilers for to in self._next[at]), *(() if slot in arguments else (0,))]
            if bci not in self._reached(starts, own) or loads.get(slot, set()) & {bci, *self.after(bci, own)}:
                found.append(slot)
        return found

    def _uses(self, general: int, first_short: int) -> dict[int, set[int]]:
        """Finds the instructions of one kind of load or store, by slot."""
        uses: dict[int, set[int]] = {}
        for bci, opcode in self.opcodes.items():
            operands = self._code[bci + 1 : bci + 4]
            if opcode == general:
                uses.setdefault(int.from_bytes(operands[:1], "big"), set()).add(bci)
            elif opcode == _WIDE and operands[0] == general:
                uses.setdefault(int.from_bytes(operands[1:], "big"), set()).add(bci)
            elif 0 <= opcode - first_short < 4:
                uses.setdefault(opcode - first_short, set()).add(bci)
        return uses

    def loop_heads(self) -> set[int]:
        """Finds where loops begin: the targets of backward branches."""
        return {target for bci, targets in self._next.items() for target in targets if 0 <= target <= bci}

    def from_entry(self, avoiding: Collection[int]) -> set[int]:
        return {0} if 0 in avoiding else {0} | self.after(0, avoiding)


def _original(opcode: int, names: Sequence[str]) -> int:
    if opcode <= _JSR_W:
        return opcode
    name = names[opcode]
    original = next((original for part, original in _ORIGINALS.items() if part in name), None)
    if original is None:
        raise CorruptError(f"the bytecode has a {name}, which hides an instruction")
    return original


def _flow(code: bytes, bci: int, opcode: int) -> tuple[int, list[int]]:
    """The instruction's length, and where it may lead."""
    if opcode in (_TABLESWITCH, _LOOKUPSWITCH):
        table = bci + 4 & ~3
        default, first = struct.unpack_from(">2i", code, table)
        if opcode == _TABLESWITCH:
            count = struct.unpack_from(">i", code, table + 8)[0] - first + 1
            end, offsets = table + 12 + 4 * count, struct.unpack_from(f">{count}i", code, table + 12)
        else:
            end, offsets = table + 8 + 8 * first, struct.unpack_from(f">{2 * first}i", code, table + 8)[1::2]
        return end - bci, [bci + offset for offset in (default, *offsets)]
    length = (6 if code[bci + 1] == _IINC else 4) if opcode == _WIDE else _LENGTHS.get(opcode, 1)
    if opcode in RETURNS:
        return length, [END]
    onward = [] if opcode in (_GOTO, _GOTO_W, _RET, _ATHROW) else [bci + length]
    if opcode in _BRANCHES or opcode in (_GOTO_W, _JSR_W):
        onward.append(bci + struct.unpack_from(">h" if length == 3 else ">i", code, bci + 1)[0])
    return length, onward
