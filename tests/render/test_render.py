"""Reports built by hand, as text and as JSON."""

import json
import random
import unicodedata
from dataclasses import is_dataclass

import pytest

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.model import kinds, objects
from dbgplugin.model import report as definition
from dbgplugin.model.frames import Kind, Site, StackFrame
from dbgplugin.model.kinds import Relation
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.report import Cause, Crash, JavaText, Jvm, Lock, Report
from dbgplugin.model.schema import columns
from dbgplugin.model.stack import Stack, ThreadDetails
from dbgplugin.model.stops import Stop, StopReason
from dbgplugin.render.escape import printable
from dbgplugin.render.json import json_report
from dbgplugin.render.text import report as text
from dbgplugin.render.text.folding import fold
from dbgplugin.survey.report import Recorder
from tests.support.cache import CHECKOUT

pytestmark = pytest.mark.portable
HOSTILE = "a\x1b[2J\n\r\x9b\u202e\u2066\ud800\x7fz"


def java(method, **more):
    return Site("compiled", 0x1000, class_name="p.C", method=method, signature="()V", file="C.java", **more)


def frames(*sites, via=Via.JAVA_FRAME):
    return [StackFrame(site, Registers(site.pc, 0, None, via)) for site in sites]


def walk_of(*stacks, **more):
    return Report(Recorder().threads(stacks), **{"jvm": Jvm("21.0.1", "x86_64"), **more})


def as_text(report):
    return "".join(text.render(report))


def as_json(report):
    return json.loads("".join(json_report.render(report)), parse_constant=pytest.fail)


def test_folding_loses_nothing():
    dice = random.Random(1)
    for _ in range(300):
        items = []
        for _ in range(dice.randrange(5)):
            items += dice.choices("abc", k=dice.randint(1, 7)) * dice.choice((1, 1, 2, 3, 12))
        unfolded = []
        for run in fold(items):
            assert run.start == len(unfolded)
            unfolded += items[run.start : run.end] + items[run.end - run.period : run.end] * run.repeats
        assert unfolded == items


def test_a_cycle_of_several_frames_is_folded_with_its_count():
    a, b = java("a", line=1), java("b", line=2)
    lines = as_text(walk_of(Stack(1, "t", frames(java("top"), *[a, a, b] * 1000, java("main"))))).splitlines()
    assert [line.split()[0] for line in lines[3:]] == ["#0", "#1", "#2", "#3", "...", "#3001"]
    assert lines[-2].endswith("the 3 frames above repeat 999 more times, to #3000")


def test_folding_hides_no_fault_gap_lock_or_local():
    stack = Stack(1, "t", frames(*[java("a")] * 100), Stop(StopReason.NO_UNWIND_RULE, "no rule here"), gaps=[40])
    stack.frames[60].locks = (Lock(Relation.WAITING_TO_LOCK, "java.lang.Class", 0x10, "other", "p.C"),)
    stack.frames[80].locals = {"s": JavaText('say "x"'), "on": True, "none": None, "o": "p.C@0x10"}
    said = as_text(walk_of(stack, crash=Crash(1, "SIGSEGV", 0, 20)))
    assert said.startswith('Crash: SIGSEGV at address 0x0 in thread "t" (tid 1)\n  Faulting frame:  #20 p.C.a')
    assert "\n=>  #20 " in said
    assert "frames are missing here\n    #40 " in said
    assert '- waiting to lock java.lang.Class for p.C at 0x10, held by "other"' in said
    for local in ('s = "say \\"x\\""', "on = true", "none = null", "o = p.C@0x10"):
        assert f" {local}\n" in said
    assert said.endswith("Incomplete (no-unwind-rule): no rule here\n")
    assert said.count("more times") == 5


def test_a_fault_with_no_address_is_not_shown_as_a_null_dereference():
    said = as_text(diagnose(walk_of(Stack(1, "t", frames(java("a"))), crash=Crash(1, "SIGSEGV", 0, 0, code=128))))
    assert "0x0 " not in said and "the system does not say which" in said


def test_guesses_and_approximations_are_marked_in_both_forms():
    sure, near = java("a", line=3, bci=0, tier=4), java("b", approximate=True, osr=True, deoptimized=True, tier=1)
    report = walk_of(Stack(1, "t", frames(sure, near) + frames(sure, via=Via.FRAME_POINTER)))
    endings = [line.partition("(")[2] for line in as_text(report).splitlines()[-3:]]
    assert endings == [
        "C.java:3) [C2]",
        "C.java) [C1, OSR, deoptimised] [approximate]",
        "C.java:3) [C2] [guess: frame-pointer]",
    ]
    first, second, third = as_json(report)["threads"][0]["frames"]
    assert (first["bci"], second["line"]) == (0, None)
    assert second.keys() - first.keys() == {"approximate", "osr", "deoptimized"}
    assert third == {**first, "via": "frame-pointer", "guess": True}


def test_json_has_null_only_where_it_promises_to():
    stack = Stack(1, "t", frames(Site("native", 0x10), via=Via.REGISTERS), details=ThreadDetails())
    assert as_json(walk_of(stack, jvm=None)) == {
        "schema": 1,
        "jvm": None,
        "places": [],
        "crash": None,
        "threads": [
            {
                "tid": 1,
                "name": "t",
                "state": None,
                "complete": True,
                "stop": None,
                "frames": [{"kind": "native", "pc": "0x10", "via": "registers"}],
            }
        ],
        "deadlocks": [],
        "warnings": [],
        "findings": [],
    }


def test_the_reference_names_every_field_and_value():
    reference = (CHECKOUT / "docs/json.md").read_text(encoding="utf-8")
    reference += (CHECKOUT / "docs/commands.md").read_text(encoding="utf-8")  # has the keys of a comparison
    reference += "".join(
        (CHECKOUT / f"docs/{page}.md").read_text("utf-8")
        for page in ("causes", "hangs", "inspecting", "java-state", "memory")
    )
    reference += (CHECKOUT / "docs/triage.md").read_text(encoding="utf-8").replace('"', "`")
    names = [column.key for record in vars(definition).values() if is_dataclass(record) for column in columns(record)]
    values = [value for group in (Via, Kind) for name, value in vars(group).items() if name.isupper()]
    groups = {objects.ValueKind, *kinds.Word.__subclasses__()} - {kinds.SignalUse}  # the first loads its module
    words = [word.value for group in groups for word in group]
    promised = [*names, *(value for value in values if isinstance(value, str)), *words]
    assert [name for name in promised if f"`{name}`" not in reference] == []


def test_json_is_valid_for_any_length_of_stack_and_any_number():
    stacks = [Stack(count, "t", frames(*[java("a")] * count)) for count in (0, 1, 2000, 2001, 4500)]
    stacks[1].frames[0].locals = {"nan": float("nan"), "low": float("-inf"), "long": 1 << 62}
    threads = as_json(walk_of(*stacks))["threads"]
    assert [len(thread["frames"]) for thread in threads] == [0, 1, 2000, 2001, 4500]
    assert threads[1]["frames"][0]["locals"] == {"nan": "NaN", "low": "-Infinity", "long": 1 << 62}


def test_identical_virtual_threads_are_grouped():
    parked, other = java("parked"), java("other")
    virtual = ThreadDetails(virtual=True)
    stacks = [Stack(None, f"v{number}", frames(parked), state="WAITING", details=virtual) for number in range(1000)]
    for number, stack in enumerate(stacks):
        stack.frames[0].locks = (Lock(Relation.PARKING, "p.Latch", number),)
    platform = [Stack(tid, "platform", frames(parked)) for tid in (1, 2)]
    said = as_text(walk_of(*platform, *stacks, Stack(None, "odd", frames(other), details=virtual)))
    assert "1,000 virtual threads" in said and '"v4" and 995 more' in said and 'Virtual thread "odd"' in said
    assert said.count("p.C.parked") == 3


def test_text_from_the_target_stays_text():
    named = Site("compiled", 1, class_name=HOSTILE, method=HOSTILE, file=HOSTILE)
    native = Site("native", 1, symbol=HOSTILE, module=HOSTILE)
    stack = Stack(
        1, HOSTILE, frames(named, native, Site("native", 1, module=HOSTILE)), Stop(StopReason.CORRUPT, HOSTILE)
    )
    stack.state, stack.mounted, stack.details = HOSTILE, HOSTILE, ThreadDetails(compiling=HOSTILE)
    stack.frames[0].locks = (Lock(Relation.LOCKED, HOSTILE, 1, HOSTILE, HOSTILE),)
    stack.frames[0].locals = {HOSTILE: JavaText(HOSTILE)}
    crash = Crash(1, "SIGSEGV", 0, 0, cause=Cause(kinds.CauseKind(HOSTILE), HOSTILE))
    jvm = Jvm(HOSTILE, HOSTILE, HOSTILE, flags=(HOSTILE,))
    report = walk_of(stack, jvm=jvm, crash=crash, deadlocks=((HOSTILE,),), warnings=(HOSTILE,))
    said = as_text(report)
    assert not any(unicodedata.category(character).startswith("C") for character in said.replace("\n", ""))
    assert "[2J\n" not in said
    assert as_json(report)["threads"][0]["name"] == HOSTILE


def test_ordinary_names_are_left_alone():
    assert printable("größe \U0001d4b3 名前 a\u200db\\n") == "größe \U0001d4b3 名前 a\u200db\\n"
