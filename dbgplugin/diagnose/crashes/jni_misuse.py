"""The rule for a JNI call that was made in the wrong thread, or with a bad argument."""

from __future__ import annotations

from dbgplugin.diagnose.crashes.case import BAD_POINTERS, Case
from dbgplugin.model import call_shapes, jni_functions
from dbgplugin.model.kinds import CauseKind, JniProblem, ReasonKind, Source
from dbgplugin.model.names import with_article
from dbgplugin.model.records import replace
from dbgplugin.model.report import JniCall, Reason

CHECK_JNI_CALL = "Check what the blamed line passes to JNI; -Xcheck:jni names most misuses"
_CHECK_RESULTS = "Check each JNI call's result, and return to Java as soon as one has thrown"
_MAKE_GLOBAL = "A local reference ends with its native method; to keep one, use NewGlobalRef"
_HELPERS = 4  # frames under a JNI function, within which a fault is still about its arguments


def jni_misuse(case: Case, kind: CauseKind) -> Reason | None:
    call = case.evidence.jni_call
    if call is None or kind not in BAD_POINTERS:
        return None
    call = replace(call, function=call.function.removesuffix("V"))  # which jni.h calls for C++ code
    if call.method:
        return _java_argument(call)
    if call.problem in (JniProblem.NOT_ATTACHED, JniProblem.OTHER_THREAD):
        return _wrong_thread(call)
    if call.exception and call.problem in (None, JniProblem.NULL):
        return _after_failure(call, case.report.source == Source.CRASH_LOG)
    return _argument(call) if call.problem else _unknown_argument(case, call, kind)


def _wrong_thread(call: JniCall) -> Reason:
    owner = f'the JNIEnv of thread "{call.thread}"'
    if call.problem is JniProblem.OTHER_THREAD:
        text = f"{call.function} was called with {owner}, which is valid only in that thread"
    else:
        text = f"{call.function} was called in a thread that is not attached to the JVM"
        text += f", with {owner}" if call.thread else ", so with a JNIEnv that is not its own"
    step = "Keep the JavaVM, not the JNIEnv, and get each thread its own with AttachCurrentThread"
    return Reason(ReasonKind.JNI_MISUSE, text, True, step)


def _after_failure(call: JniCall, is_from_log: bool) -> Reason:
    if call.problem:
        text = f"{call.function} was given a null {call.parameter}, after an earlier call threw {call.exception}"
    elif is_from_log:
        text = f"{call.function} was given the null result of a lookup that threw {call.exception}"
    else:
        text = f"{call.function} was called while {call.exception}, from an earlier call, was pending"
    return Reason(ReasonKind.JNI_MISUSE, text, call.problem is not None, _CHECK_RESULTS)


def _argument(call: JniCall) -> Reason | None:
    given, reference = f"{call.function} was given", f"{call.reference} reference"
    wrong_type = f"{given} {with_article(call.found or 'reference')} as its {call.parameter}"
    if call.problem is JniProblem.WRONG_TYPE and call.reference == "local":
        step = "Check the argument. A local reference that outlives its native method comes to name another object"
        return Reason(ReasonKind.JNI_MISUSE, f"{wrong_type}: the wrong reference, or a stale local one", True, step)
    words = {
        JniProblem.NULL: (f"{given} a null {call.parameter}", _CHECK_RESULTS),
        JniProblem.DELETED: (f"{given} a {reference} that had been deleted", "Use no reference after deleting it"),
        JniProblem.CLEARED: (
            f"{given} a weak reference whose object had been collected",
            "Make a local reference from the weak one, and check that for null",
        ),
        JniProblem.STALE: (f"{given} a stale local reference as its {call.parameter}", _MAKE_GLOBAL),
        JniProblem.WILD: (f"{given} a wild pointer as its {call.parameter}", CHECK_JNI_CALL),
        JniProblem.WRONG_TYPE: (wrong_type, CHECK_JNI_CALL),
    }
    if call.problem not in words:
        return None
    text, step = words[call.problem]
    return Reason(ReasonKind.JNI_MISUSE, text, True, step)


def _java_argument(call: JniCall) -> Reason:
    step = "Pass references of the declared types; a char* needs NewStringUTF first"
    passed = f"{call.function} passed {call.method}"
    if call.problem is None:
        return Reason(ReasonKind.JNI_MISUSE, f"{passed} an argument that is no JNI reference", False, step)
    what = with_article(call.found) if call.found else "something that is no JNI reference"
    text = f"{passed} {what} as argument {call.argument}, which must be {with_article(call.parameter or 'reference')}"
    return Reason(ReasonKind.JNI_MISUSE, text, call.problem is JniProblem.WILD, step)


def _unknown_argument(case: Case, call: JniCall, kind: CauseKind) -> Reason | None:
    """Suspects a bad argument that cannot be shown.

    A JNI function trusts its caller, so a fault right inside one is seldom the JVM's.
    """
    function, evidence = jni_functions.JNI_FUNCTIONS.get(call.function), case.evidence
    if (
        function is None
        or evidence.freed
        or evidence.heap_damage
        or (call_shapes.jni_frame(case.calls) or 0) > _HELPERS
    ):
        return None
    if kind is CauseKind.NULL_POINTER and set(function.parameters) - {jni_functions.Parameter.OTHER}:
        text = f"{call.function} was given null, or a reference or id that is stale or of the wrong kind"
    else:
        text = f"{call.function} was given a bad argument"
    return Reason(ReasonKind.JNI_MISUSE, text, False, CHECK_JNI_CALL)
