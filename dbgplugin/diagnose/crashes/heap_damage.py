"""The rule for a Java heap that something has written over."""

from __future__ import annotations

from dbgplugin.diagnose.crashes.case import BAD_POINTERS, Case
from dbgplugin.model.kinds import CauseKind, ReasonKind
from dbgplugin.model.names import PRIMITIVES, first_few, with_article
from dbgplugin.model.report import Reason

_LIBRARIES_SHOWN = 3


def heap_damaged(case: Case, kind: CauseKind) -> Reason | None:
    damage = case.evidence.heap_damage
    if damage is None or kind not in BAD_POINTERS:
        return None
    suspects = f"; native libraries: {first_few(damage.libraries, _LIBRARIES_SHOWN)}" if damage.libraries else ""
    if damage.after is None:
        text = "The collector met earlier damage to the Java heap"
        text += ", which looks like text" if damage.is_text else ""
        step = "Run with -Xcheck:jni and -XX:+VerifyBeforeGC. Suspect native code and Unsafe, then RAM, then the JVM"
        return Reason(ReasonKind.HEAP_DAMAGED, text + suspects, False, step)
    with_text = " with what looks like text" if damage.is_text else ""
    text = f"The Java heap was overwritten{with_text} just after {with_article(damage.after)}"
    text += f" that {damage.holder} holds" if damage.holder else ""
    text += f' in thread "{damage.holder_thread}"' if damage.holder_thread else ""
    # Only such an array is handed to C code. After any other object, the bad header may be a stale one.
    is_array = damage.after.partition("[")[0] in PRIMITIVES.values() and damage.after.count("[") == 1
    step = f"Look for native code or Unsafe that writes past the end of that {'array' if is_array else 'object'}"
    return Reason(ReasonKind.HEAP_DAMAGED, text + suspects, is_array and not damage.is_zero, step)
