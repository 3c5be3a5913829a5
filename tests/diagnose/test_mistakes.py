"""Each specimen makes a known mistake with native code, or only looks as if it had."""

import re

import pytest

import dbgplugin
from dbgplugin.model.jni_functions import JNI_FUNCTIONS, Parameter
from tests.support.cli import jstack_walk
from tests.support.deaths import blamed
from tests.support.hangs import stripped_jdk
from tests.support.matrix import wide
from tests.support.misuses import DOWNCALLS, LIBRARIES, MISUSES, PITFALLS, misuse
from tests.support.reports import crash_report, java, native, save
from tests.support.tools import jdk

FREED, JNI, HEAP, ARGUMENT = "used-after-free", "jni-misuse", "heap-damaged", "bad-argument"
# By way: the program, the reason's kind, a pattern for its text, the blamed frame, and whether the log allows a reason.
WAYS = {
    "closed": (MISUSES, FREED, r"Misuses\$Store .*`closed` is true", "Java_Misuses_00024Store_size", True),
    "freed-buffer": (MISUSES, FREED, "direct buffer", "checksum", True),
    "unmapped-buffer": (MISUSES, FREED, "mapped buffer", "Misuses.useUnmappedBuffer", True),
    "overrun": (MISUSES, HEAP, r'text just after a byte\[64] that Misuses.overrun .*"main".*: libcopy.so$', None, True),
    "stale-local": (MISUSES, JNI, "GetMethodID .*String as its jclass.* stale local", "use_class", True),
    "deleted-global": (MISUSES, JNI, "GetObjectClass .* global reference .* deleted", "deleted_global", True),
    "wrong-env": (MISUSES, JNI, 'FindClass .* not attached .* "main"', "other_thread", True),
    "no-method": (MISUSES, JNI, "CallVoidMethod .* null jmethodID.*NoSuchMethodError", "notify", True),
    "not-a-handle": (MISUSES, JNI, "Misuses.onEvent .* no JNI reference as argument 1", "notify", True),
    "race": (PITFALLS, FREED, r'Pitfalls\$Table .*`mine` is false; thread "closer"', "Java_Pitfalls_count", False),
    "zeroed": (PITFALLS, FREED, r"Pitfalls\$Cursor .*`at` is 0", "Java_Pitfalls_count", False),
    "parent": (PITFALLS, FREED, r"Pitfalls\$Table was (closed|used after)", "Java_Pitfalls_countLinked", False),
    "no-flag": (PITFALLS, FREED, r"Pitfalls\$Blob .*`data`", "Java_Pitfalls_count", True),
    "freed-twice": (PITFALLS, FREED, r"Pitfalls\$Blob .* freed again", "Pitfalls.drop", False),
    "hot-closed": (PITFALLS, FREED, r"Pitfalls\$Table .*`mine` is false$", "Java_Pitfalls_count", False),
    "hot-call": (PITFALLS, FREED, r"Pitfalls\$Table .*`mine` is false$", "Java_Pitfalls_dispatch", False),
    "hot-buffer": (PITFALLS, FREED, "direct buffer", "Pitfalls.sum", False),
    "narrow": (PITFALLS, ARGUMENT, "Argument 1 of countNarrow .* 32 bits", "Java_Pitfalls_countNarrow", False),
    "overrun-static": (PITFALLS, HEAP, r"overwritten just after a byte\[3000] that Pitfalls.scratch", None, True),
    "field": (PITFALLS, JNI, "GetLongField .* null jobject", "null_object", True),
    "tail-call": (PITFALLS, JNI, "GetLongField .* null jobject", "Pitfalls.peek", True),
    "wild": (PITFALLS, JNI, "GetStringLength .* wild pointer as its jstring", "wild_object", True),
    "no-class": (PITFALLS, JNI, "GetMethodID .* null jclass.*NoClassDefFoundError", "no_class", True),
    "deleted-local": (PITFALLS, JNI, "local reference .* deleted", "deleted_local", True),
    "cleared-exception": (PITFALLS, JNI, "GetObjectClass .* null jobject$", "cleared_exception", True),
    "borrowed-env": (PITFALLS, JNI, 'JNIEnv of thread "main", which is valid only', "attached", True),
    "truncated": (DOWNCALLS, ARGUMENT, "Argument 1 of .* 32 bits", "Downcalls.truncate", True),
    "closed-segment": (DOWNCALLS, FREED, "segment.* arena was closed", "Downcalls.useClosedSegment", False),
    "bare-address": (DOWNCALLS, FREED, "segment.* arena was closed", "Downcalls.useBareAddress", False),
    "closed-stub": (DOWNCALLS, FREED, "upcall stub", "Downcalls.callClosedStub", True),
}
EVERY_RUN = [*(way for way, row in WAYS.items() if row[0] is MISUSES), "race", "field", "truncated", "closed-stub"]
# JDK 11 survives a JNIEnv in the wrong thread.
OLDER = [(v, way) for v in (11, 17, 21) for way, row in WAYS.items() if row[0] is not DOWNCALLS]
OLDER.remove((11, "wrong-env"))


@pytest.fixture
def died(request, tmp_path):
    """Makes a core, which a wide test does not keep."""
    is_wide = request.node.get_closest_marker("wide")
    yield lambda version, way, program, *flags: misuse(version, way, flags, tmp_path if is_wide else None, program)
    (tmp_path / "core").unlink(missing_ok=True)


def assert_has_its_reason(sample, way):
    _, kind, pattern, culprit, _ = WAYS[way]
    report = dbgplugin.explain(sample.path)
    (reason,) = report.crash.reasons
    assert reason.kind == kind and re.search(pattern, reason.text), reason
    assert "JDK" not in reason.next_step
    if culprit:
        assert blamed(report).name == culprit and report.crash.component.kind != "jvm"
    return report


@pytest.mark.parametrize(
    ("version", "way"),
    [*((25, way) for way in EVERY_RUN), *wide(*((25, way) for way in WAYS if way not in EVERY_RUN), *OLDER)],
)
def test_a_mistake_is_named(died, version, way):
    program, kind, _, _, is_in_log = WAYS[way]
    sample = died(version, way, program)
    (reason,) = assert_has_its_reason(sample, way).crash.reasons
    assert reason.certain or (program is not MISUSES and kind == FREED)
    if (log := sample.folder / "hs_err.log").exists():
        logged = dbgplugin.explain(log).crash
        assert [one.kind for one in logged.reasons] in ([[kind]] if is_in_log else [[kind], []])
        assert not any(one.certain for one in logged.reasons) or way == "wrong-env"
        assert kind == HEAP or logged.component is None or logged.component.kind != "jvm"


@pytest.mark.parametrize(
    ("way", "flag"),
    wide(
        *((way, "-XX:+UseCompactObjectHeaders") for way in ("overrun", "closed")),
        *((way, "-XX:-UseCompressedOops") for way in ("overrun-static", "race")),
        *((way, f"-XX:+Use{name}GC") for way in ("overrun", "race") for name in ("G1", "Parallel")),
        *((way, "-Xcomp") for way in ("closed", "freed-buffer", "not-a-handle")),
    ),
)
def test_other_layouts_and_compiled_callers(died, way, flag):
    assert_has_its_reason(died(25, way, WAYS[way][0], *(["-XX:-UseSerialGC"] if "GC" in flag else []), flag), way)


@pytest.mark.parametrize(("version", "megabytes"), [(25, 400), *wide((25, 32), (17, 400), (21, 400))])
def test_an_overwritten_class_pointer_that_points_at_readable_memory(version, megabytes, tmp_path):
    """Without the archive, class pointers have no base, and 0xeeeeeeee lies in the larger heap."""
    flags = "-Xshare:off", f"-Xms{megabytes}m", f"-Xmx{megabytes}m"
    sample = misuse(version, "overrun-static", flags, tmp_path, PITFALLS)
    try:
        report = assert_has_its_reason(sample, "overrun-static")
        jstack_walk("slim", sample.path, "-o", tmp_path / "slim")
    finally:
        sample.path.unlink()
    assert dbgplugin.explain(tmp_path / "slim").crash.reasons == report.crash.reasons
    assert [reason.kind for reason in dbgplugin.explain(tmp_path / "hs_err.log").crash.reasons] == [HEAP]
    assert (report.crash.cause.kind == "null-pointer") == (megabytes == 400) or version != 25


@pytest.mark.parametrize("way", ["deleted-global", *wide("stale-local", "no-method", "wrong-env", "not-a-handle")])
def test_a_stripped_jvms_function_is_told_by_its_table(died, way):
    assert_has_its_reason(died(stripped_jdk(25), way, MISUSES), way)


@pytest.mark.parametrize(
    ("program", "way"),
    [
        (PITFALLS, "open"),
        (PITFALLS, "first-close"),
        *wide((PITFALLS, "not-parent"), (PITFALLS, "null"), (PITFALLS, "made-up")),
        *wide((PITFALLS, "past-buffer"), (PITFALLS, "call-back"), (DOWNCALLS, "null")),
    ],
    ids=lambda value: getattr(value, "main_class", value),
)
def test_a_look_alike_gets_no_reason(died, program, way):
    sample = died(25, way, program)
    assert dbgplugin.explain(sample.path).crash.reasons == ()
    assert dbgplugin.explain(sample.folder / "hs_err.log").crash.reasons == ()


@pytest.mark.parametrize(
    ("way", "kind", "pattern"),
    wide(
        ("jna-truncated", ARGUMENT, "Argument 1 of strlen "),
        ("jna-direct", ARGUMENT, "Argument 1 of strlen "),
        ("jna-closed", FREED, "com.sun.jna.Memory .* closed"),
        ("jna-alias", FREED, "com.sun.jna.Pointer .* freed"),
        ("jna-null", None, None),
        ("netty", FREED, "direct buffer"),
        ("lz4", FREED, "direct buffer"),
        ("zstd", FREED, "direct buffer"),
        ("snappy", HEAP, r"after a byte\[64] that Libraries.snappy holds .* libsnappyjava.so"),
    ),
)
def test_a_real_library(died, way, kind, pattern):
    report = dbgplugin.explain(died(17, way, LIBRARIES).path)
    assert [one.kind for one in report.crash.reasons] == ([kind] if kind else [])
    assert all(re.search(pattern, one.text) for one in report.crash.reasons)
    if way.startswith("jna"):
        assert "Java code called the C function strlen through JNA" in report.crash.cause.notes
        assert blamed(report).class_name.startswith("Libraries")


@pytest.mark.wide
def test_an_instance_fields_id_for_a_static_one_is_not_called_only_null_or_stale(died):
    (reason,) = dbgplugin.explain(died(25, "not-static", PITFALLS).path).crash.reasons
    assert (reason.kind, reason.certain) == (JNI, False)
    assert re.search("GetStaticLongField .* id .* wrong kind", reason.text)


def test_the_reason_is_at_the_top_and_text_is_not_shown():
    shown = jstack_walk("explain", misuse(25, "overrun").path, env={"COLUMNS": "80"}).stdout
    assert "[heap-damaged]" in "\n".join(shown.splitlines()[:12])
    assert "record" not in shown


@pytest.mark.portable
def test_the_caller_through_ffm_is_no_generated_method(tmp_path):
    glue = "jdk.internal.foreign.abi.DowncallStub/0x1.invoke", "java.lang.invoke.LambdaForm$MH/0x2.invoke"
    (path,) = save(tmp_path, crash_report(native("decode"), *map(java, glue), java("com.shop.Image.load")))
    assert "Called by: #3 com.shop.Image.load" in jstack_walk("explain", path).stdout


def test_the_table_of_functions_is_that_of_jni_h():
    header = (jdk(25) / "include/jni.h").read_text().partition("struct JNINativeInterface_ {")[2].partition("};")[0]
    declared = re.findall(r"\(JNICALL \* ?(\w+)\)\s*\(([^)]*)\)", header)
    assert [(name, slot) for slot, (name, _) in enumerate(declared, 4)] == [one[:2] for one in JNI_FUNCTIONS.values()]
    for name, parameters in declared:
        for ours, theirs in zip(JNI_FUNCTIONS[name].parameters, parameters.split(",")[1:]):
            c_type = re.sub(r"j\w+Array", "jarray", theirs.split()[0]).replace("jweak", "jobject")
            assert ours is Parameter.OTHER or ours.c_type == c_type, name
