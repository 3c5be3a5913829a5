"""What counts as the same crash, and who is blamed, on built reports."""

import pytest

import dbgplugin
from tests.support.reports import crash_report, java, libc, libjvm, native, save, stub

pytestmark = pytest.mark.portable

CALLERS = native("Java_App_run"), java("App.run", "jni"), java("App.main")
SAME = {
    "tier and inlining": ([java("App.a"), java("App.b")], [java("App.a", "inlined"), java("App.b", "compiled")]),
    "lambda numbers": (
        [java("App.lambda$main$0"), java("App$$Lambda$12/1831932724.run"), java("App.main")],
        [java("App.lambda$main$7"), java("App$$Lambda/0x00007f06b0002cd0.run"), java("App.main")],
    ),
    "Kotlin and Scala lambdas": (
        [java("App.main$lambda$0"), java("App.$anonfun$main$1")],
        [java("App.main$lambda-3"), java("App.$anonfun$main$2")],
    ),
    "the JDK's frames": (
        [java("App.a"), java("App.access$000"), java("sun.reflect.GeneratedMethodAccessor3.invoke"), java("App.b")],
        [java("App.a"), java("java.lang.invoke.LambdaForm$MH/0x0800.invoke"), java("App.b")],
    ),
    "generated classes": (
        [java("App$$EnhancerByCGLIB$$4f2a.a"), java("com.sun.proxy.$Proxy12.a")],
        [java("App$$EnhancerByCGLIB$$99bc.a"), java("jdk.proxy2.$Proxy31.a")],
    ),
    "temporary library names": (
        [native(None, "jna123.tmp", 0x1117), *CALLERS],
        [native(None, "snappy-5e2c-libsnappy.so", 0x1117), *CALLERS],
    ),
    "compiler clones": ([native("parse.isra.0"), *CALLERS], [native("parse.cold"), *CALLERS]),
    "template arguments": ([native("void Box<int>::put(int)"), *CALLERS], [native("Box<Pair<a, b> >::put"), *CALLERS]),
    "the C library's insides": (
        [libc(None), libc("raise"), libc("abort"), libc(None), libc("free"), native("drop"), *CALLERS],
        [libc("pthread_kill"), libc("gsignal"), libc("abort"), libc("malloc_printerr"), native("drop"), *CALLERS],
    ),
    "a static C++ runtime": (
        [libc("abort"), native("__cxxabiv1::__terminate"), native("std::terminate"), native("__cxa_throw"), *CALLERS],
        [libc("abort"), native("__cxa_throw", "libstdc++.so.6.0.30"), *CALLERS],
    ),
    "the JVM's insides under a JNI function": (
        [libjvm("AccessInternal::resolve"), libjvm("jni_GetObjectClass"), *CALLERS],
        [libjvm("jni_GetObjectClass"), *CALLERS],
    ),
    "where a cycle runs out of stack": (
        [native("even"), native("odd")] * 300,
        [native("leaf"), *[native("odd"), native("even")] * 290],
    ),
}
DIFFERENT = {
    "function": ([native("a"), *CALLERS], [native("b"), *CALLERS]),
    "offset": ([native(None, offset=0x10), *CALLERS], [native(None, offset=0x20), *CALLERS]),
    "caller of abort": ([libc("abort"), native("a"), *CALLERS], [libc("abort"), native("b"), *CALLERS]),
    "operator": ([native("Box::operator[]"), *CALLERS], [native("Box::operator()"), *CALLERS]),
    "JNI function": ([libjvm("jni_GetIntField"), *CALLERS], [libjvm("jni_NewObject"), *CALLERS]),
    "user of Unsafe": tuple([java("sun.misc.Unsafe.getInt", "jni"), java(user)] for user in ("A.a", "B.b")),
}
BLAMED = [
    ("jni-library", "memcpy of libc.so.6, called by copy of libapp.so", [libc("memcpy"), native("copy"), *CALLERS]),
    ("jni-library", "JNI function jni_GetIntField", [libjvm("oopDesc::klass"), libjvm("jni_GetIntField"), *CALLERS]),
    ("jni-library", "strlen of libc.so.6", [libc("strlen"), stub("nep_invoker_blob"), java("App.main")]),
    ("jit-code", "C2-compiled App.hot", [java("App.hot", "compiled")]),
    ("jit-code", "jlong_disjoint_arraycopy", [stub("jlong_disjoint_arraycopy"), java("App.hot", "compiled")]),
    (
        "unsafe",
        "Unsafe.copyMemory",
        [libc("memmove"), libjvm("Copy::conjoint"), java("sun.misc.Unsafe.copyMemory", "jni")],
    ),
    ("jvm", "G1ParScanThreadState::trim_queue", [libjvm("G1ParScanThreadState::trim_queue"), libc("start_thread")]),
    ("jvm", "Node::dump", [libc("abort"), libjvm("os::abort"), libjvm("report_vm_error"), libjvm("Node::dump")]),
    ("jvm", "Parker::park", [libjvm("Parker::park"), java("jdk.internal.misc.Unsafe.park", "jni"), java("App.main")]),
    ("jvm", "interpreter", [java("App.main")]),
    (None, "no frames", []),
]


def groups_of(folder, *stacks, **crash):
    result = dbgplugin.triage(save(folder, *(crash_report(*stack, **crash) for stack in stacks)))
    assert result.failed == ()
    return result.groups


@pytest.mark.parametrize("difference", SAME)
def test_these_differences_do_not_split_a_crash(tmp_path, difference):
    assert [len(group.cores) for group in groups_of(tmp_path, *SAME[difference], address="0x7f0000001ff8")] == [2]


@pytest.mark.parametrize("difference", DIFFERENT)
def test_these_differences_do(tmp_path, difference):
    assert len(groups_of(tmp_path, *DIFFERENT[difference])) == 2


@pytest.mark.parametrize(("location", "evidence", "stack"), BLAMED)
def test_where_the_fault_lies(tmp_path, location, evidence, stack):
    (group,) = groups_of(tmp_path, stack)
    assert group.location == location
    assert evidence in group.evidence


def test_a_sent_signal_blames_no_code(tmp_path):
    (group,) = groups_of(tmp_path, [libc("poll"), *CALLERS], [java("App.main")], signal="SIGABRT", code=0)
    assert (group.signature, group.location) == ("SIGABRT sent by kill", None)
