"""Java's names in `print` and `locals`, against what the specimen's source says."""

import json
import re

import pytest

from dbgplugin.hotspot.values.paths import steps_of
from tests.support import tools
from tests.support.cores import core
from tests.support.debuggers import in_debugger
from tests.support.lldbs import lldb_of
from tests.support.matrix import wide
from tests.support.programs import Program

TILL = Program(("Till.java", "till.cpp"), cflags=("-O0", "-g"))
VALUES = {
    "index": "1",  # the C library has a function of this name
    "key": '"tea"',
    "this.shared": "2",
    "shared": "2",
    "super.shared": "1",
    "base.shared": "1",
    "asBase.shared": "1",
    "bases[0].shared": "1",
    "base.asDrawer.shared": "2",
    "Till.this.number": "12",
    "Idle": "class Till$Idle {FIXED = 4, unset = <its class is not yet initialised>}",
    "Idle.FIXED": "4",
    "Idle.unset": "<its class is not yet initialised>",
    "inherited": '"from Base"',
    "MOST": "99",
    "number": "12",  # Base has a private one
    "shop": '"corner"',
    "Till.shop": '"corner"',
    "Till.Coin.DIME": "DIME",
    "Integer.MAX_VALUE": "2147483647",
    "java.io.File.separator": '"/"',
    "grid[1][0]": "3",
    "grid[index][grid[0][0]]": "4",
    "many.length": "300",
    "names[1]": '"grace"',
    'prices["tea"]': "3",
    'prices["a=b"][0]': '"ada"',
    "prices[key]": "3",
    "prices[7]": '"seven"',
    "prices[Coin.DIME]": "12",
    "none": "null",
    "millis": "1700000000000",
    "bytes": "4200000000",  # the Java heap has this address
    "heap": 'java.nio.HeapByteBuffer [position 1, limit 6, capacity 12] 68 65 6c 6c 6f "hello"',
}
REFUSALS = {
    "grid[2]": "grid has 2 elements, so there is no [2]",
    "none.shared": "none is null",
    "this.nothing": "this has no field nothing; it has MOST, shared, inherited",
    "index.x": "index is int",
    "prices[9]": "prices has no key 9",
    "Till.number": "Till has no static field number",
    "names.size()": "names is Java's, and takes no call or operator",
    "nothing": "no Java variable, field or loaded class is named nothing; the frame has this, index, key",
}


@pytest.mark.parametrize(
    ("name", "version", "flags"),
    [("gdb", 21, ()), ("lldb", 21, ()), *wide(("gdb", 8, ()), ("gdb", 25, ("-XX:+UseZGC",)), ("lldb", 11, ()))],
)
def test_print_and_locals(name, version, flags):
    before = ["print millis", "print names[0]", "frame Drawer.count"]
    after = [
        "print (millis)",
        "print millis_left",
        "print ledger",
        "print direct --json",
        "print heap --raw",
        "print Till",
    ]
    after += ["locals", "locals names[1]", "locals run", "locals --full", "locals --json"]
    after += ["locals nothing", "locals main"]
    commands = [*before, *(f"print {path}" for path in (*VALUES, *REFUSALS)), *after]
    outputs = in_debugger(name, *(f"WALK {command}" for command in commands), core=core(version, "crash", flags, TILL))
    said = dict(zip(commands, outputs))

    assert outputs[0].startswith("0x5678 is not") and outputs[0] == said["print (millis)"]
    # With no frame chosen, that of the lambda's hidden class is passed over.
    assert said["print names[0]"] == 'names[0] = "ada"' and said["print millis_left"] == "0x0 is null"
    assert {path: said[f"print {path}"].partition(" = ")[2] for path in VALUES} == VALUES
    for path, why in REFUSALS.items():
        assert why in said[f"print {path}"]
    address, number = re.fullmatch(r"ledger = (0x\w+) \((\d+)\) -> a C\+\+ Ledger", said["print ledger"]).groups()
    assert int(address, 16) == int(number)
    direct = json.loads(said["print direct --json"])["object"]
    assert direct["buffer"]["bytes"].startswith("babe0000000700") and direct["buffer"]["remaining"] == 998
    assert int(direct["buffer"]["address"], 16) == direct["fields"]["address"]["value"]
    assert "position = 1" in said["print heap --raw"] and said["print Till"] == 'Till = class Till {shop = "corner"}'

    _, *lines, advice = said["locals"].splitlines()
    brief = dict(line.split(" = ", 1) for line in lines)
    assert list(brief) == ["this", "index", "key", "note", "millis", "bytes", "heap", "direct", "view", "base", "run"]
    assert len(brief["this"]) < 200 and "--full" in advice
    assert re.fullmatch(r'0x\w+ \(\d+\) -> native memory: 70 61 69 [\w ]+ "paid in full"', brief["note"])
    assert brief["view"].endswith("] ba be 00 00") and brief["direct"].endswith("... (998 bytes remain)")
    assert said["locals names[1]"].splitlines()[1:] == ['names[1] = "grace"']
    assert re.fullmatch(r".*Drawer.count .*\nrun = .*Lambda.*", said["locals run"])  # a method has that name too
    assert said["locals --full"].count("one of many") == 200  # of `this` and of `base`
    whole = json.loads(said["locals --json"])["locals"]
    assert len(whole["this"]["fields"]["many"]["elements"]) == 100 and whole["note"]["value"] > 1 << 32
    assert "has no frame of nothing" in said["locals nothing"] and "Till.main" in said["locals main"]


@pytest.mark.parametrize(
    ("name", "other"), [("gdb", None), *wide(("gdb", tools.current_gdb), ("lldb", lambda: lldb_of(22)))]
)
def test_completion(name, other):
    expected = {
        "print inher": ["inherited"],
        "print this.gr": ["this.grid"],
        "print grid[0].l": ["grid[0].length"],
        "print Till.sh": ["Till.shop"],
        "print Till.Coin.D": ["Till.Coin.DIME"],
        "locals mill": ["millis"],
        "print mill": ["millis", "millis_left"],
    }
    ask = "complete jstack-walk {0}"
    if name == "lldb":
        ask = "script found = lldb.SBStringList(); line = 'jwalk {0}'; "
        ask += "_ = lldb.debugger.GetCommandInterpreter().HandleCompletion(line, len(line), 0, -1, found); "
        ask += "print(*list(found)[1:], sep='\\n')"
    options = {name: other()} if other else {}
    outputs = in_debugger(name, *map(ask.format, expected), core=core(21, "crash", (), TILL), **options)
    *java, mixed = ([line.split()[-1] for line in output.splitlines()] for output in outputs)
    assert java == list(expected.values())[:-1]
    # lldb adds only the C variables of the selected frame.
    assert {"millis", *(["millis_left"] if name == "gdb" else [])} <= set(mixed)


@pytest.mark.parametrize("text", ["$pc", "a->b", "*a", "a[0", "a.", "f(x)", "1.5", "0x10", "a + b", "(a)", "", "[0]"])
def test_an_expression_is_no_path(text):
    assert steps_of(text) is None
