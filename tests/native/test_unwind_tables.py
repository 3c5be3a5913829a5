"""Every row that readelf derives from a library's call frame information, we derive too."""

import random
import re

import pytest

from dbgplugin.model.errors import UnwindError
from dbgplugin.native.unwind.rules import How
from dbgplugin.native.unwind.tables import ModuleTables
from tests.support.images import BASE, loaded, system_library
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS
from tests.support.tools import program, run

FUNCTIONS_SAMPLED = 500


def readelf_rows(path):
    """For each function, its end and its rows as (address, {column: rule})."""
    text = run(program("readelf"), "--debug-dump=frames-interp,no-follow-links", path).stdout
    for entry in text.split("\n\n"):
        head, _, table = entry.strip().partition("\n")
        span = re.search(r"FDE .* pc=(\w+)\.\.(\w+)", head)
        if span and table and int(span[1], 16):
            columns, *rows = (re.sub(r" \(\w+\)", "", line).split() for line in table.splitlines())
            yield int(span[2], 16), [(int(row[0], 16), dict(zip(columns[1:], row[1:]))) for row in rows]


def spelled(rule, names):
    """As readelf prints it, less the registers that it calls undefined."""
    forms = {How.AT: "c{:+}", How.IS: "v{:+}", How.IN: "r{}", How.SAME: "s", How.UNDEFINED: "u"}
    forms |= {How.AT_EXPRESSION: "exp", How.IS_EXPRESSION: "vexp"}
    row = {"CFA": "exp" if rule.cfa_expression else f"{names[rule.cfa_register]}{rule.cfa_offset:+}"}
    for number, place in rule.saved.items():
        row["ra" if number == rule.return_column else names.get(number)] = forms[place.how].format(place.number)
    return {name: value for name, value in row.items() if name and value != "u"}


def check_against_readelf(path):
    process, module = loaded(path)
    tables, names = ModuleTables(module, process.memory), dict(process.arch.register_names)
    if process.arch.name == "ppc64le":
        names = {number: f"r{number}" for number in names}
    functions = list(readelf_rows(path))
    checked = 0
    for end, rows in random.Random(1).sample(functions, min(len(functions), FUNCTIONS_SAMPLED)):
        for (start, row), following in zip(rows, [*(address for address, _ in rows[1:]), end]):
            expected = {
                name: rule for name, rule in row.items() if rule != "u" and name in ("CFA", "ra", *names.values())
            }
            for address in {start, following - 1} if start < following else ():
                assert spelled(tables.rule_at(BASE + address), names) == expected, hex(address)
                checked += 1
    return checked


@pytest.mark.parametrize("compiler", ["cc", "aarch64-linux-gnu-gcc", *wide("powerpc64le-linux-gnu-gcc")])
def test_the_c_library(compiler):
    assert check_against_readelf(system_library("libc.so.6", compiler)) > 2000


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-Wl,--no-eh-frame-hdr",
        "-g -fno-exceptions -fno-asynchronous-unwind-tables",
        "-g -gz -gdwarf64 -fno-dwarf2-cfi-asm -fno-exceptions -fno-asynchronous-unwind-tables",
    ],
    ids=["eh_frame", "eh_frame without its index", "debug_frame", "compressed 64-bit debug_frame"],
)
def test_each_kind_of_table(flags, tmp_path):
    run("c++", "-O2", "-shared", "-fPIC", *flags.split(), SPECIMENS / "shapes.cpp", "-o", tmp_path / "lib.so")
    assert check_against_readelf(tmp_path / "lib.so") > 100


def test_code_between_functions_gets_no_neighbours_rule():
    path = system_library("libc.so.6")
    process, module = loaded(path)
    tables = ModuleTables(module, process.memory)
    text = run(program("readelf"), "--debug-dump=frames,no-follow-links", path).stdout
    spans = [(int(start, 16), int(end, 16)) for start, end in re.findall(r"pc=(\w+)\.\.(\w+)", text)]
    gaps = sorted({end for _, end in spans} - {start for start, _ in spans})[::20]
    assert len(gaps) > 50
    for address in gaps:
        with pytest.raises(UnwindError, match=r"no unwind table covers libc\.so"):
            tables.rule_at(BASE + address)
