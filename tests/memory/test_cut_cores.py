"""What `memory` gives of a cut core, against the whole core's answer and the JVM's histogram.

Where the system puts each mapping differs from run to run. So that each test loses the same things every time, it
moves their segments past the end of the file, which is all that a cut does to them.
"""

import os
import random
import re
import struct

import pytest

from dbgplugin import examine_memory, explain
from dbgplugin.formats.elf.headers import PT_LOAD
from dbgplugin.hotspot.layout import vm
from dbgplugin.inputs.cores import open_core
from dbgplugin.memory.cut.parts import heap_among
from dbgplugin.memory.cut.tables import FreshData
from dbgplugin.model.target import MemoryRange
from dbgplugin.survey.session import core_session
from tests.memory.test_heap import COMPACT, G1, PARALLEL, SERIAL, SHENANDOAH, WIDE_REFERENCES, Z
from tests.support.cli import jstack_walk
from tests.support.cores import kernel_writes_cores_here
from tests.support.damage import file_offset
from tests.support.leaks import HOARDS, LEAKS, by_name, histogram, leak, out_of_memory, top_of, write_leak
from tests.support.matrix import wide
from tests.support.new_jdks import NEWEST, OTHERS, home_of
from tests.support.programs import SPECIMENS
from tests.support.tools import run

IN_STATICS = {"OWN": "Own", "LINKED": "Linked", "ORDERED": "Ordered", "SORTED": "Sorted"}
_SEGMENT = struct.Struct("<IIQQQQQQ")


def variables(jvm, klasses):
    return [jvm.library.address_of("gHotSpotVMStructs")]


def metadata(jvm, klasses):
    """Adds the application's names, its tables of fields, and the handles of its mirrors."""
    members = vm.KLASS_NAME, vm.KLASS_POOL, vm.KLASS_MIRROR
    found = ((klass, jvm.structs.field(member)(klass)) for klass in klasses for member in members)
    # With compact headers, small records fill the gaps between classes, which must stay.
    return [*variables(jvm, klasses), *(address for klass, address in found if abs(address - klass) > 4 << 20)]


def cut(whole, path, lost=variables):
    """Copies a core without the segments that hold some addresses."""
    if whole != path:
        run("cp", "--sparse=always", whole, path)
    with open_core(str(path)) as core:
        jvm, header = core_session(core).jvm, core.header
        own = [klass for klass in jvm.objects.loaded_classes() if jvm.names.klass(klass).startswith("Hoards")]
        addresses, size = lost(jvm, own), core.file.size
    with path.open("r+b") as file:
        for at in range(header.segments_at, header.segments_at + header.segment_count * _SEGMENT.size, _SEGMENT.size):
            kind, flags, _, start, *rest = _SEGMENT.unpack(os.pread(file.fileno(), _SEGMENT.size, at))
            if kind == PT_LOAD and any(0 <= address - start < rest[1] for address in addresses):
                os.pwrite(file.fileno(), _SEGMENT.pack(kind, flags, size, start, *rest), at)
    return path


def rows(classes):
    return by_name((row.name, row.count, row.bytes) for row in classes)


def statics(report):
    return {one.root.name: one.bytes for one in report.heap.holders if one.root.kind == "static"}


def numbered(name):
    """Gives what a static field of Hoards is called when its name is lost."""
    source = (SPECIMENS / "Hoards.java").read_text()
    names = re.findall(r"^    static (?:final )?[A-Z][\w<>, ]* (\w+)(?: =|;)", source, re.MULTILINE)
    return f"<static {names.index(name) + 1}>"


def is_about_all(core, heap, name):
    """The search may miss an object that only stale bytes follow."""
    return rows(heap.unreached)[name][0] >= 0.99 * histogram(core)[name][0]


def check(core, whole, report, spelled=str):
    reached, theirs = rows(report.heap.classes), histogram(core)
    for field, name in IN_STATICS.items():
        assert reached[f"Hoards${name}"] == theirs[f"Hoards${name}"]
        assert statics(report)[f"Hoards.{spelled(field)}"] == statics(whole)[f"Hoards.{field}"]
    assert reached["Hoards$PerThread"] == theirs["Hoards$PerThread"]
    # Only a frame holds these. They are counted apart, with any copies that a collection has left.
    assert "Hoards$Local" not in reached and is_about_all(core, report.heap, "Hoards$Local")
    assert report.heap.partial and all(one.guess for one in report.heap.holders)
    assert all(part.estimate and part.limit is None for part in report.parts)


@pytest.fixture(scope="module")
def hoards():
    return leak(HOARDS, flags=[G1])


@pytest.fixture(scope="module")
def whole(hoards):
    return examine_memory(hoards.path)


@pytest.fixture
def path(tmp_path):
    yield tmp_path / "core"
    (tmp_path / "core").unlink(missing_ok=True)


def test_without_the_jvms_variables_static_fields_still_hold_what_they_did(hoards, whole, path):
    report = examine_memory(cut(hoards.path, path))
    check(hoards, whole, report)
    assert not any("names are cut off" in warning for warning in report.warnings)
    assert not (whole.heap.partial or whole.heap.unreached or any(one.guess for one in whole.heap.holders))


def test_without_names_classes_are_named_by_their_mirrors_and_fields_by_their_places(hoards, whole, path):
    report = examine_memory(cut(hoards.path, path, metadata))
    check(hoards, whole, report, numbered)
    assert any("names are cut off" in warning for warning in report.warnings)
    assert "too little of the core" in jstack_walk("memory", path, "--hprof", path.parent / "dump", status=2).stderr


def test_a_cut_that_spares_the_jvm_costs_nothing(hoards, whole, path):
    with open_core(str(hoards.path)) as core:
        first_stack = core.registers(core.pid)[core.arch.sp]  # the launcher's, which comes last
    report = examine_memory(cut(hoards.path, path, lambda *_: [first_stack]))
    assert report.heap == whole.heap and "is truncated" in report.warnings[0]


def test_the_parts_are_given_when_only_the_headers_are_left(hoards, whole, path):
    run("cp", "--sparse=always", hoards.path, path)
    with open_core(str(path)) as core:
        os.truncate(path, min(one.offset for one in core.segments if one.type == PT_LOAD) + 4096)
    if not kernel_writes_cores_here():  # gcore's notes come last
        assert "every thread's registers among them" in jstack_walk("memory", path, status=2).stderr
        return
    parts = {part.kind: part for part in examine_memory(path).parts}
    for part in whole.parts:
        if part.kind in ("java-heap", "code"):
            assert parts[part.kind].cut_off == pytest.approx(part.committed, abs=4096)
    top = top_of("memory", path, "--html", path.parent / "page.html")
    assert re.search(r"Java heap [^,]* MiB cut off", top) and "what is in the heap is not known" in top


def test_a_class_space_that_touches_the_heap_is_not_taken_for_it():
    rows = [
        (0xB7000000, 0xB7001000, None, 0, "---"),
        (0xB7001000, 0xB7E00000, "/jdk/classes.jsa", 0x1000, "rw-"),
        (0xB7E00000, 0xB8000000, None, 0, "---"),
        (0xB8000000, 0xBC000000, None, 0, "rw-"),
        (0xBC000000, 0xF8000000, None, 0, "---"),
        (0xF8000000, 0xFA000000, None, 0, "rw-"),
        (0xFA000000, 0xFFF00000, None, 0, "---"),
        (0xFFF00000, 1 << 32, "/jdk/classes.jsa", 0xE00000, "rw-"),
    ]
    mappings = [MemoryRange(*row[:4], permissions=row[4]) for row in rows]
    assert heap_among(mappings) == heap_among(mappings, 0xFFF00100) == range(0xF8000000, 1 << 32)
    assert not heap_among(mappings[:5])


@pytest.mark.parametrize("version", [25, *wide(8, 11, 17, 21, NEWEST)])
def test_the_tables_from_libjvms_file_equal_the_processs(version, hoards, tmp_path, path):
    with open_core(str(hoards.path if version == 25 else write_leak(tmp_path, HOARDS, home_of(version)).path)) as core:
        jvm = core_session(core).jvm
        rebuilt = FreshData(jvm.memory, jvm.library).tables()
        assert (rebuilt._fields, rebuilt._types) == (jvm.structs._fields, jvm.structs._types)


@pytest.mark.parametrize(
    ("version", "flags", "lost"),
    wide(
        (8, [PARALLEL], variables),
        (11, [SERIAL], variables),
        (17, [G1, "-XX:-UseCompressedClassPointers"], variables),
        (17, [SERIAL, "-XX:HeapBaseMinAddress=70g"], metadata),
        (21, [G1, "-XX:ObjectAlignmentInBytes=32", "-XX:HeapBaseMinAddress=40g"], variables),
        (21, [SERIAL, WIDE_REFERENCES], metadata),
        (25, [SERIAL, COMPACT], metadata),
        (25, [SHENANDOAH], variables),
        *((version, [G1], metadata) for version in (NEWEST, *OTHERS)),
    ),
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_other_jdks_and_layouts(version, flags, lost, tmp_path, path):
    core = write_leak(tmp_path, HOARDS, home_of(version), flags)
    whole = examine_memory(path)
    check(core, whole, examine_memory(cut(path, path, lost)), numbered if lost is metadata else str)


@pytest.mark.wide
def test_under_zgc_objects_are_counted_and_no_holder_is_named(tmp_path, path):
    core = write_leak(tmp_path, HOARDS, flags=[Z])
    heap = examine_memory(cut(path, path)).heap
    assert heap.holders == heap.classes == () and is_about_all(core, heap, "Hoards$Own")


@pytest.mark.wide
def test_what_a_lost_frame_holds_is_credited_to_nothing_else(tmp_path, path):
    write_leak(tmp_path, LEAKS.with_arguments("local", 100_000), flags=[SERIAL])
    top = top_of("memory", cut(path, path))
    assert re.search(r"Rest: .* was not reached, .*: [\d,]{6,} Leaks\$Session", top) and "Holder:" not in top


@pytest.mark.wide
def test_explain_gives_the_holder_as_no_more_than_likely(tmp_path, path):
    out_of_memory(tmp_path, HOARDS.with_arguments("bystander"))
    crash = explain(cut(path, path)).crash
    assert (crash.holder.root.name, crash.holder.guess, crash.reasons[0].certain) == ("Hoards.PLUGINS", True, False)


@pytest.mark.parametrize("seed", wide(*range(4)))
def test_damage_besides_the_cut_still_gives_a_report(seed, hoards, path):
    chance = random.Random(seed)
    with open_core(str(hoards.path)) as core:
        objects = core_session(core).jvm.objects
        places = [place for klass in objects.loaded_classes() for place in (klass, objects.mirror(klass))]
        offsets = [file_offset(core, chance.choice(places) + 4 * chance.randrange(64)) for _ in range(600)]
    with cut(hoards.path, path, metadata).open("r+b") as file:
        for offset in filter(None, offsets):
            os.pwrite(file.fileno(), chance.choice([bytes(4), b"\xff" * 4, chance.randbytes(4)]), offset)
    report = examine_memory(path)
    assert report.parts and (report.heap is None or all(one.guess for one in report.heap.holders))
