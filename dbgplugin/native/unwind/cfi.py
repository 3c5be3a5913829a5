"""Decodes one entry of DWARF call frame information, and runs its instructions up to an address."""

from __future__ import annotations

from dbgplugin.formats.dwarf.cursor import Cursor
from dbgplugin.model.errors import CorruptError, UnwindError
from dbgplugin.model.records import NamedTuple
from dbgplugin.native.unwind.rules import How, Rule, Saved

MAX_REMEMBERED_STATES = 1000
MAX_REGISTER_NUMBER = 2048
OMITTED = 0xFF
_ABSOLUTE, _PC_RELATIVE, _DATA_RELATIVE = 0x00, 0x10, 0x30
_ADVANCE_LOC, _OFFSET, _RESTORE = 1, 2, 3  # in an opcode's top two bits
(
    _NOP, _SET_LOC, _ADVANCE_LOC1, _ADVANCE_LOC2, _ADVANCE_LOC4, _OFFSET_EXTENDED, _RESTORE_EXTENDED, _UNDEFINED,
    _SAME_VALUE, _REGISTER, _REMEMBER_STATE, _RESTORE_STATE, _DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET,
    _DEF_CFA_EXPRESSION, _EXPRESSION, _OFFSET_EXTENDED_SF, _DEF_CFA_SF, _DEF_CFA_OFFSET_SF, _VAL_OFFSET,
    _VAL_OFFSET_SF, _VAL_EXPRESSION,
) = range(0x17)  # fmt: skip
_NEGATE_RA_STATE_WITH_PC, _NEGATE_RA_STATE, _GNU_ARGS_SIZE, _GNU_NEGATIVE_OFFSET_EXTENDED = range(0x2C, 0x30)


class Cie(NamedTuple):
    """What a group of functions has in common."""

    code_factor: int
    data_factor: int
    return_column: int
    address_encoding: int
    has_augmentation_data: bool
    is_signal_frame: bool
    instructions: bytes


class Fde(NamedTuple):
    """The call frame information of one function."""

    cie: Cie
    start: int
    end: int
    body: Cursor  # at its instructions; never moved
    body_address: int  # where `body.data` is loaded
    bias: int  # to add to absolute addresses


def read_pointer(cursor: Cursor, encoding: int, data_address: int, bias: int = 0) -> int:
    """Reads a value in one of .eh_frame's encodings; `data_address` is where the cursor's data is loaded."""
    bases = {_ABSOLUTE: bias, _PC_RELATIVE: data_address + cursor.at, _DATA_RELATIVE: data_address}
    form = encoding & 0x0F
    if encoding & 0x70 not in bases or form & 7 > 4:
        raise CorruptError(f"the pointer encoding {encoding:#x} of an unwind table is not known")
    if form & 7 == 1:
        value = cursor.sleb() if form & 8 else cursor.uleb()
    else:
        size = 1 << (form & 7) - 1 if form & 7 else cursor.word_size
        value = cursor.signed(size) if form & 8 else cursor.unsigned(size)
    return (bases[encoding & 0x70] + value) & (1 << 8 * cursor.word_size) - 1


def parse_cie(cursor: Cursor) -> Cie:
    """Parses a CIE, from just after its length and id."""
    version, augmentation = cursor.byte(), cursor.string()
    if version not in (1, 3, 4) or augmentation[:1] not in (b"", b"z", b"S"):
        raise CorruptError("an entry of an unwind table has an unknown version or augmentation")
    if version == 4:
        cursor.take(2)  # the sizes of an address and of a segment selector
    code_factor, data_factor = cursor.uleb(), cursor.sleb()
    return_column = cursor.byte() if version == 1 else cursor.uleb()
    encoding, has_data = _ABSOLUTE, augmentation.startswith(b"z")
    if has_data:
        size = cursor.uleb()
        end = cursor.at + size
        for letter in augmentation[1:].decode("latin-1"):
            if letter == "R":
                encoding = cursor.byte()
            elif letter == "P":
                read_pointer(cursor, cursor.byte() & 0x0F, 0)
            elif letter == "L":
                cursor.byte()
        cursor.at = end
    return Cie(
        code_factor, data_factor, return_column, encoding, has_data, b"S" in augmentation, cursor.data[cursor.at :]
    )


def parse_fde(cursor: Cursor, cie: Cie, data_address: int, bias: int) -> Fde:
    """Parses an FDE, from just after its length and its pointer to the CIE."""
    start = read_pointer(cursor, cie.address_encoding, data_address, bias)
    size = read_pointer(cursor, cie.address_encoding & 0x0F, 0)
    if cie.has_augmentation_data:
        cursor.block()
    return Fde(cie, start, start + size, cursor, data_address, bias)


def rule_at(fde: Fde, address: int, byte_order: str) -> Rule:
    row = _Row(fde)
    row.run(Cursor(fde.cie.instructions, byte_order, fde.body.word_size), address)
    row.initial = dict(row.saved)
    row.run(Cursor(fde.body.data, byte_order, fde.body.word_size, fde.body.at), address)
    register, offset, expression = row.cfa
    if register is None and expression is None:
        raise UnwindError(f"the unwind table does not say where the frame at {address:#x} is")
    cie = fde.cie
    return Rule(
        register or 0, offset, cie.return_column, row.saved, expression, cie.is_signal_frame, function=fde.start
    )


class _Cfa(NamedTuple):
    register: int | None = None
    offset: int = 0
    expression: bytes | None = None


class _Row:
    def __init__(self, fde: Fde) -> None:
        self._fde = fde
        self._factor = fde.cie.data_factor
        self._location = fde.start
        self._remembered: list[tuple[_Cfa, dict[int, Saved]]] = []
        self.cfa = _Cfa()
        self.saved: dict[int, Saved] = {}
        self.initial: dict[int, Saved] = {}

    def run(self, cursor: Cursor, address: int) -> None:
        fde = self._fde
        while self._location <= address and not cursor.done:
            opcode = cursor.byte()
            packed, operand = divmod(opcode, 0x40)
            if packed == _ADVANCE_LOC:
                self._location += operand * fde.cie.code_factor
            elif packed == _OFFSET:
                self.saved[operand] = Saved(How.AT, cursor.uleb() * self._factor)
            elif packed == _RESTORE:
                self._restore(operand)
            elif _ADVANCE_LOC1 <= opcode <= _ADVANCE_LOC4:
                self._location += cursor.unsigned(1 << opcode - _ADVANCE_LOC1) * fde.cie.code_factor
            elif opcode == _SET_LOC:
                self._location = read_pointer(cursor, fde.cie.address_encoding, fde.body_address, fde.bias)
            elif _DEF_CFA <= opcode <= _DEF_CFA_EXPRESSION or opcode in (_DEF_CFA_SF, _DEF_CFA_OFFSET_SF):
                self.cfa = self._new_cfa(opcode, cursor)
            elif opcode in (_REMEMBER_STATE, _RESTORE_STATE):
                self._change_state(opcode)
            elif opcode == _GNU_ARGS_SIZE:
                cursor.uleb()
            # Whether a return address is signed does not matter, because every one is masked.
            elif opcode not in (_NOP, _NEGATE_RA_STATE, _NEGATE_RA_STATE_WITH_PC):
                self._set_register(opcode, cursor)

    def _new_cfa(self, opcode: int, cursor: Cursor) -> _Cfa:
        register, offset, expression = self.cfa
        if opcode == _DEF_CFA_EXPRESSION:
            return _Cfa(register, offset, cursor.block())
        if opcode in (_DEF_CFA, _DEF_CFA_SF, _DEF_CFA_REGISTER):
            register, expression = cursor.uleb(), None
        if opcode in (_DEF_CFA, _DEF_CFA_OFFSET):
            offset = cursor.uleb()
        elif opcode != _DEF_CFA_REGISTER:
            offset = cursor.sleb() * self._factor
        return _Cfa(register, offset, expression)

    def _change_state(self, opcode: int) -> None:
        if opcode == _RESTORE_STATE and self._remembered:
            self.cfa, self.saved = self._remembered.pop()
        elif opcode == _REMEMBER_STATE and len(self._remembered) < MAX_REMEMBERED_STATES:
            self._remembered.append((self.cfa, dict(self.saved)))
        else:
            raise CorruptError("an unwind table remembers too many states, or restores one that it did not remember")

    def _restore(self, number: int) -> None:
        if number in self.initial:
            self.saved[number] = self.initial[number]
        else:
            self.saved.pop(number, None)

    def _set_register(self, opcode: int, cursor: Cursor) -> None:
        number = cursor.uleb()
        if number > MAX_REGISTER_NUMBER:
            raise CorruptError(f"an unwind table names register {number}")
        if opcode == _RESTORE_EXTENDED:
            self._restore(number)
        elif opcode in (_UNDEFINED, _SAME_VALUE):
            self.saved[number] = Saved(How.UNDEFINED if opcode == _UNDEFINED else How.SAME)
        elif opcode == _REGISTER:
            self.saved[number] = Saved(How.IN, cursor.uleb())
        elif opcode in (_EXPRESSION, _VAL_EXPRESSION):
            self.saved[number] = Saved(
                How.AT_EXPRESSION if opcode == _EXPRESSION else How.IS_EXPRESSION, 0, cursor.block()
            )
        elif opcode in (_OFFSET_EXTENDED, _VAL_OFFSET):
            self.saved[number] = Saved(How.IS if opcode == _VAL_OFFSET else How.AT, cursor.uleb() * self._factor)
        elif opcode in (_OFFSET_EXTENDED_SF, _VAL_OFFSET_SF):
            self.saved[number] = Saved(How.IS if opcode == _VAL_OFFSET_SF else How.AT, cursor.sleb() * self._factor)
        elif opcode == _GNU_NEGATIVE_OFFSET_EXTENDED:
            self.saved[number] = Saved(How.AT, -cursor.uleb() * self._factor)
        else:
            raise CorruptError(f"the instruction {opcode:#x} of an unwind table is not known")
