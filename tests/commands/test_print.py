"""`print` from the shell: objects are held against what the program itself said of them."""

import json
import re

import pytest

from dbgplugin.commands.print import meaning_of
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.objects import Limits
from dbgplugin.model.options import FileSearch
from dbgplugin.render.json import objects as json_objects
from dbgplugin.render.text import objects as text_objects
from dbgplugin.survey.session import core_session
from tests.support.cache import cached, digest
from tests.support.cli import core_report, jstack_walk, thread_named
from tests.support.cores import write_core
from tests.support.foreign_cores import Run, host_core, user_core
from tests.support.foreign_jdks import AARCH64_17, ARM_17, I386_17, PPC64LE_17, S390X_17
from tests.support.matrix import wide
from tests.support.new_jdks import new_jdk
from tests.support.programs import Program, java_command, jni_includes
from tests.support.things import INLINING, THINGS, things_core
from tests.support.tools import jdk, program, run

UNLOCK = "-XX:+UnlockExperimentalVMOptions"
GOOD = {
    **dict.fromkeys(("order", "local_order", "outer_argument", "outer_local"), "local"),
    "global_order": "global",
    "weak_order": "weak",
}
BAD = {
    "deleted_local": "deleted",
    "deleted_global": "deleted",
    "deleted_weak": "deleted",
    "cleared_weak": "cleared",
    "popped_local": "stale",
    "stale_local": "stale",
    "wild": "wild",
    "copied_slot": "wild",
}


class Printer:
    """The command without its start-up, since a test prints a hundred values."""

    def __init__(self, core, dump):
        self.session = core_session(core)
        self.dump = dump
        self.named = {name: int(handle, 16) for name, handle in re.findall(r"^NAMED (\S+) (\w+)", dump, re.M)}

    def variable(self, name):
        process = self.session.process
        return process.memory.word(process.modules.named("libthings.so").address_of(name))

    def text(self, value, c_type=None, format="text", depth=4, length=100, raw=False, holder=None):
        meaning = meaning_of(self.session, value, c_type, None, Limits(depth, length, raw), holder)
        return json_objects.render(meaning) if format == "json" else "".join(text_objects.render(meaning))

    def json(self, value, c_type=None, **options):
        return json.loads(self.text(value, c_type, format="json", **options))


@pytest.fixture(scope="module")
def printer():
    crashed = things_core(25, *INLINING)
    with open_core(str(crashed.path), FileSearch()) as core:
        yield Printer(core, crashed.dump)


def as_java_would(value):
    """What toString gives."""
    if "elements" in value:
        return f"[{', '.join(map(as_java_would, value['elements']))}]"
    if "entries" in value:
        return "{" + ", ".join("=".join(map(as_java_would, entry)) for entry in value["entries"]) + "}"
    if "fields" in value:
        return "{" + ", ".join(f"{name}={as_java_would(held)}" for name, held in value["fields"].items()) + "}"
    held = value.get("value")
    return held if isinstance(held, str) else json.dumps(held)


def check_exhibits(printer):
    exhibits = re.findall(r"^EXHIBIT (\S+) (\w+) (.*)", printer.dump, re.M)
    assert len(exhibits) > 45
    for name, handle, said in exhibits:
        expected = re.sub(r"\\u(....)", lambda found: chr(int(found[1], 16)), said)
        expected = expected.encode("utf-16", "surrogatepass").decode("utf-16")
        found = printer.json(int(handle, 16))
        shown = as_java_would(found["object"])
        if name == "unordered":
            shown, expected = (sorted(text[1:-1].split(", ")) for text in (shown, expected))
        assert (found["kind"], shown) == ("global", expected), name
        assert "problem" not in json.dumps(found), name
        assert name.startswith("java.") <= (found["object"]["type"] == name)

    thrown, lines = printer.json(printer.named["throwable"])["object"], []
    while thrown:
        lines.append(f"THROWN {thrown['type']}: {thrown['value']}")
        lines += (f"AT {frame['class']}.{frame['method']}:{frame['line']}" for frame in thrown["stack"])
        thrown = thrown.get("cause")
    assert lines == re.findall(r"^(?:THROWN|AT) .*", printer.dump, re.M)


def check_handles(printer):
    for name, kind in GOOD.items():
        for c_type in (None, "jobject"):
            found = printer.json(printer.variable(name), c_type)
            assert (found["kind"], found["object"]["fields"]["id"]["value"]) == (kind, 4711), name
    for name, problem in BAD.items():
        for c_type in (None, "jobject"):
            found = printer.json(printer.variable(name), c_type)
            assert (found.get("problem"), "object" in found) == (problem, False), (name, found)
    # Its slot may since have become another native method's argument.
    assert '"doomed"' not in printer.text(printer.variable("stale_argument"))
    assert printer.json(printer.variable("copy"))["kind"] == "oop"
    assert printer.text(printer.variable("things")).endswith("\nclass Things\n")
    assert printer.text(printer.variable("reject"), "jmethodID").endswith("jmethodID of static void Things.reject()\n")
    assert "jfieldID of static int Things$Order.made\n20011\n" in printer.text(printer.variable("made"))
    assert "[guess: long Things$Order.id]" in printer.text(printer.variable("id"), "jfieldID")
    environment = printer.json(printer.variable("environment"))
    assert (environment["thread"], environment["pending_exception"]["value"]) == ("main", "the order is closed")


def test_objects_and_handles(printer):
    check_exhibits(printer)
    check_handles(printer)


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        (8, ""),
        (25, "-XX:+UseZGC -XX:+UseCompactObjectHeaders -Xint"),
        *wide(
            (8, "-XX:+UseConcMarkSweepGC -XX:-UseCompressedOops -Xint"),
            (8, "-XX:+UseG1GC -Xcheck:jni"),
            (11, ""),
            (11, f"{UNLOCK} -XX:+UseZGC"),
            (17, "-XX:+UseSerialGC -XX:-CompactStrings -XX:-UseCompressedClassPointers"),
            (17, "-XX:+UseZGC"),
            (17, "-XX:+UseShenandoahGC"),
            (21, "-XX:+UseZGC"),
            (21, "-XX:+UseZGC -XX:+ZGenerational"),
            (21, "-XX:+UseParallelGC -XX:ObjectAlignmentInBytes=32 -Xcheck:jni"),
            (25, "-XX:+UseZGC"),
            (25, "-XX:+UseG1GC -XX:+UseCompactObjectHeaders"),
            (25, "-XX:+UseShenandoahGC -XX:ShenandoahGCMode=generational -XX:-UseCompressedOops"),
            (26, ""),
            (27, ""),
        ),
    ],
)
def test_under_each_collector_and_layout(version, flags, tmp_path):
    home = new_jdk(version) if version > 25 else version
    crashed = write_core(java_command(THINGS, home, flags.split()), tmp_path, "crash", thread_dump=False)
    try:
        with open_core(str(crashed.path), FileSearch()) as core:
            printer = Printer(core, crashed.dump)
            check_exhibits(printer)
            check_handles(printer)
    finally:
        crashed.path.unlink()


@pytest.mark.wide
@pytest.mark.parametrize("foreign", [ARM_17, I386_17, S390X_17, AARCH64_17, PPC64LE_17], ids=str)
def test_on_other_cpus(foreign):
    def compile_into(folder):
        options = f"--target={foreign.cpu.triplet}", "-shared", "-fPIC", "-fno-exceptions", "-nostdlib++"
        run(program("clang"), *options, *jni_includes(jdk(17)), THINGS.paths[-1], "-o", folder / "libthings.so")

    library = cached(f"foreign/{foreign}-things-{digest(THINGS.paths[-1])}", compile_into) / "libthings.so"
    make_core = host_core if foreign is I386_17 else user_core  # qemu-i386 does not get through this program
    crashed = make_core(foreign, Run("crash", specimen=Program(THINGS.sources[:-1]).with_arguments(library)))
    with open_core(str(crashed.path), FileSearch(exe=str(crashed.executable), sysroot=str(foreign.sysroot))) as core:
        printer = Printer(core, crashed.dump)
        check_exhibits(printer)
        check_handles(printer)


def test_text(printer):
    def body(name, **options):
        return printer.text(printer.named[name], **options).partition("\n")[2]

    assert " ".join(body("fields").split()) == (
        "Exhibits$Primitives { Exhibits$Base.shadowed = 1, z = true, b = -2, c = 'é', s = -300, "
        "shadowed = -2147483648, j = 9223372036854775807, f = 0.1, d = -2.5, none = null }"
    )
    assert (body("primitive-class"), body("array-class")) == ("class int\n", "class java.lang.String[][]\n")
    assert re.fullmatch(r"\[<cycle: the java.util.ArrayList at 0x\w+>]\n", body("itself"))
    assert body("view").startswith("java.util.TreeSet {")  # and not all that the set behind it holds
    assert "elementData = " in body("itself", raw=True)
    assert "Caused by: java.io.IOException: inner\n    at Exhibits.deep(Exhibits.java:" in body("throwable")
    latin = re.search(r"^EXHIBIT latin (\w+)", printer.dump, re.M)[1]
    assert printer.text(int(latin, 16)).endswith(r'"grüße \"quoted\"\n\x1b[31m"' + "\n")

    assert body("chain").count("next = ") == 4 and "--depth N shows more" in body("chain")
    assert body("chain", depth=100).count("next = ") == 100
    assert body("long-array", length=3).startswith("{0, 0, 0, ... (100,000 in all)}\n(... marks")
    assert body("long-array", length=100_000).count("0") == 100_000
    assert body("long-string", length=1).startswith(f'"{"x" * 20}"... (100,000 characters)')


def test_every_word_near_a_handle_gets_an_answer_and_only_handles_show_objects(printer):
    for name in ("order", "local_order", "global_order", "weak_order", "environment", "reject", "made"):
        for offset in range(-40, 41):
            found = printer.json(printer.variable(name) + offset, "jobject")
            assert found["kind"] == "invalid" or offset % 8 == 0 or found["kind"] in ("global", "weak"), (name, offset)
            assert found.get("object", {"kind": "object"})["kind"] != "unknown"


def test_the_shell_command(printer):
    path, label, field = things_core(25, *INLINING).path, printer.variable("label"), printer.variable("id")
    assert jstack_walk("print", hex(label), path).stdout.endswith('\n"blue widget"\n')
    found = json.loads(jstack_walk("print", "--json", f"{field:x}", path, "--class", "Things$Order").stdout)
    assert found["member"] == {"class": "Things$Order", "name": "id", "signature": "J", "static": False}
    assert "not an address" in jstack_walk("print", "label", path, status=2).stderr


def test_a_pending_exception_is_in_reports_and_slim_cores_by_its_class_alone(printer, tmp_path):
    crashed, slim = things_core(25, *INLINING), tmp_path / "slim"
    jstack_walk("slim", crashed.path, "-o", slim)
    report = core_report(slim)
    pending = thread_named(report, "main")["pending_exception"]
    assert pending["class"] == "java.lang.IllegalStateException"
    assert [thread["name"] for thread in report["threads"] if "pending_exception" in thread] == ["main"]
    assert "IllegalStateException: the order is closed" in printer.text(int(pending["address"], 16))
    explained = jstack_walk("explain", slim).stdout
    assert "Pending:   a java.lang.IllegalStateException" in explained
    assert "pending exception java.lang.IllegalStateException" in explained
    assert b"the order is closed" not in slim.read_bytes()

    # What a slim core leaves out is not called a mistake of the program's.
    for name in ("global_order", "local_order", "order"):
        found = json.loads(jstack_walk("print", "--json", hex(printer.variable(name)), slim).stdout)
        assert found.get("problem") == "unreadable" or "slim" in found["object"]["problem"], found
