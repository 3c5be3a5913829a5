"""What the JVM is and what it was doing. Reports get shared, so no system property or command line is read."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from dbgplugin.hotspot.layout.flags import Flags
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.model import report
from dbgplugin.model.errors import attempt

if TYPE_CHECKING:
    from dbgplugin.hotspot.jvm import Jvm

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
    structs, flags = jvm.structs, jvm.objects.flags
    build = attempt(lambda: _text(structs, "Abstract_VM_Version::_s_vm_release"))
    banner = attempt(lambda: _text(structs, "Abstract_VM_Version::_s_internal_vm_info_string"))
    in_gc = attempt(lambda: jvm.objects.in_stopping_gc)
    return report.Jvm(
        version=attempt(lambda: _version(structs, build or "")) or "unknown",
        arch=jvm.memory.arch.name,
        name=banner and banner.partition(" (")[0],
        collector=attempt(lambda: _collector(flags)),
        flags=attempt(flags.set_by_user) or (),
        at_safepoint=in_gc or attempt(lambda: _at_safepoint(jvm)),
        in_gc=in_gc,
        build=build,
    )


def _text(structs: VmStructs, member: str) -> str:
    return structs.memory.c_string(structs.static(member), 256)


def _version(structs: VmStructs, build: str) -> str:
    if not structs.has("Abstract_VM_Version::_vm_security_version"):
        # HotSpot once had numbers of its own: 25.412 is the JVM of 1.8.0_412.
        major = structs.field("JDK_Version::_major")(structs.offset("JDK_Version::_current")) & 0xFF
        return f"1.{major}.0_{structs.static('Abstract_VM_Version::_vm_minor_version')}"
    number = re.match(r"\d+(\.\d+)*", build)
    return number[0] if number else ""


def _collector(flags: Flags) -> str:
    return next((name for flag, name in _COLLECTORS.items() if flags.is_on(flag)), "Serial")


def _at_safepoint(jvm: Jvm) -> bool | None:
    """Whether the VM thread has begun to stop the others. It notes that in each thread's ThreadSafepointState.

    That type is not exported. The pointer to it comes just before a field that is, and it points back at its thread.
    """
    structs, memory = jvm.structs, jvm.memory
    pointer = structs.offset("JavaThread::_saved_exception_pc") - memory.word_size
    is_stopped = memory.u32 if structs.has("JavaThread::_next") else memory.u8  # an enum, later a bool
    for thread in jvm.threads.addresses()[:_THREADS_ASKED]:
        state = memory.word(thread + pointer)
        if memory.word(state + memory.word_size) != thread:
            return None
        if is_stopped(state + 2 * memory.word_size):
            return True
    return False
