"""A fault's registers, what they point to and its instruction, against the JVM's crash log and objdump."""

import re

import pytest

from tests.support.cli import core_report, jstack_walk
from tests.support.cores import core
from tests.support.matrix import wide
from tests.support.tools import run


@pytest.fixture(scope="module", params=[25, *wide(8, 17)])
def crashed(request):
    made = core(request.param)
    return made, core_report(made.path)


def test_registers_are_those_of_the_crash_log(crashed):
    made, report = crashed
    logged = {name.lower(): int(value, 16) for name, value in re.findall(r"\b(R\w+) ?=(0x\w{16})\b", made.hs_err)}
    assert len(logged) == 17
    shown = {name: value for name, value in logged.items() if name not in report["crash"].get("withheld", ())}
    assert {name: int(value, 16) for name, value in report["crash"]["registers"].items()} == shown
    assert len(shown) >= len(logged) - 1  # a stack's canary may be text by chance


def test_pointees_are_those_of_the_crash_log(crashed):
    made, report = crashed
    pointees = report["crash"]["pointees"]
    kinds = {
        "is a thread": "thread",
        "is pointing into the stack": "stack",
        "is an oop": "object",
        "{method}": "method",
    }
    logged = re.findall(rf"^(R\w+) ?=(?:0x\w+ )?({'|'.join(kinds)})", made.hs_err, re.MULTILINE)
    assert {"thread", "stack"} <= {kinds[words] for _, words in logged}
    for name, words in logged:
        assert pointees[name.lower()]["kind"].removeprefix("unused-") == kinds[words]
    assert pointees["rip"]["frames"][0]["symbol"] == "zoo_fault"


def test_the_instruction_is_objdumps(crashed):
    made, report = crashed
    offset = int(report["threads"][0]["frames"][report["crash"]["frame"]]["module_offset"], 16)
    library = re.search(r"/\S+/libzoo\.so", made.hs_err)[0]
    listing = run("objdump", "-dMintel", f"--start-address={offset}", f"--stop-address={offset + 15}", library).stdout
    expected = re.search(rf"{offset:x}:\t.*\t(\w+) +(\w+) PTR", listing)
    assert report["crash"]["instruction"].startswith(f"{expected[1]} {expected[2].lower()} ptr")
    assert f"Instruction: {report['crash']['instruction']}\n" in jstack_walk("explain", made.path).stdout
