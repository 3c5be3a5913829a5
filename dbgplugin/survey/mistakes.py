"""Gathers the evidence of mistakes with native memory and JNI. Each part is a probe: what it cannot read, it omits."""

from __future__ import annotations

from collections.abc import Callable

from dbgplugin.arch.windows_exceptions import is_bad_access
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.model.errors import attempt
from dbgplugin.model.records import replace
from dbgplugin.model.report import Evidence
from dbgplugin.model.stack import Stack
from dbgplugin.process.process import Process
from dbgplugin.survey.fault import Fault
from dbgplugin.survey.fault_context import FaultContext
from dbgplugin.survey.freed import freed_memory
from dbgplugin.survey.heap_damage import heap_damage
from dbgplugin.survey.jni_calls import jni_call
from dbgplugin.survey.native_calls import native_call


def with_mistakes(
    evidence: Evidence, process: Process, jvm: Jvm, fault: Fault, stack_of: Callable[[JavaThread], Stack]
) -> Evidence:
    context = attempt(lambda: FaultContext(process, jvm, fault, evidence, stack_of))
    if context is None or not context.frames:
        return evidence
    evidence = replace(evidence, native_call=attempt(lambda: native_call(context)))
    if fault.signal and is_bad_access(fault.signal.name):
        call = attempt(lambda: jni_call(context))
        if call and call.problem:
            return replace(evidence, jni_call=call)
        evidence = replace(evidence, jni_call=call, heap_damage=attempt(lambda: heap_damage(context)))
    return replace(evidence, freed=attempt(lambda: freed_memory(context)))
