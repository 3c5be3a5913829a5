"""What the JVM is and what it was doing. Reports get shared, so no system property or command line is read."""

from __future__ import annotations

import re

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.flags import Flags
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model import report
from dbgplugin.model.errors import attempt

_THREADS_ASKED = 8  # the JVM's own come first, and some of them are always idle
_COLLECTORS = {
    "UseG1GC": "G1",
    "UseZGC": "ZGC",
    "UseShenandoahGC": "Shenandoah",
    "UseEpsilonGC": "Epsilon",
    "UseConcMarkSweepGC": "CMS",
    "UseParallelGC": "Parallel",
}


def describe_jvm(jvm: Jvm) -> report.Jvm:
    structs, flags, or_lose = jvm.structs, jvm.objects.flags, jvm.memory.or_lose
    build = or_lose("the JVM's version", lambda: jvm.memory.c_string(structs.static(vm.BUILD), 256))
    in_gc = or_lose("the state of a collection", lambda: jvm.objects.in_stopping_gc)
    return report.Jvm(
        version=or_lose("the JVM's version", lambda: _version(structs, build or "")) or "unknown",
        arch=jvm.memory.arch.name,
        name=structs.banner.partition(" (")[0] or None,
        collector=or_lose("the JVM's flags", lambda: _collector(flags)),
        flags=or_lose("the JVM's flags", flags.set_by_user) or (),
        at_safepoint=in_gc or or_lose("the state of a safepoint", lambda: _at_safepoint(jvm)),
        in_gc=in_gc,
        build=build,
        collections=attempt(lambda: structs.field(vm.HEAP_COLLECTIONS)(structs.static(vm.HEAP))),
    )


def _version(structs: VmStructs, build: str) -> str:
    if not structs.has(vm.VERSION_IS_THE_JDKS):
        # HotSpot once had numbers of its own: 25.412 is the JVM of 1.8.0_412.
        major = structs.field(vm.OLD_VERSION_MAJOR)(structs.offset(vm.OLD_VERSION)) & 0xFF
        return f"1.{major}.0_{structs.static(vm.OLD_UPDATE)}"
    number = re.match(r"\d+(\.\d+)*", build)
    return number[0] if number else ""


def _collector(flags: Flags) -> str:
    return next((name for flag, name in _COLLECTORS.items() if flags.is_on(flag)), "Serial")


def _at_safepoint(jvm: Jvm) -> bool | None:
    """Whether the VM thread has begun to stop the others. It notes that in each thread's ThreadSafepointState.

    That type is not exported. The pointer to it comes just before a field that is, and it points back at its thread.
    """
    structs, memory = jvm.structs, jvm.memory
    pointer = structs.offset(vm.THREAD_SAVED_PC) - memory.word_size
    is_stopped = memory.u32 if structs.has(vm.SAFEPOINT_STATE_IS_ENUM) else memory.u8
    for thread in jvm.threads.addresses()[:_THREADS_ASKED]:
        state = memory.word(thread + pointer)
        if memory.word(state + memory.word_size) != thread:
            return None
        if is_stopped(state + 2 * memory.word_size):
            return True
    return False
