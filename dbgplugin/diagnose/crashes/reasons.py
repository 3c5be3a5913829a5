"""Lists the rules that say why a crash happened, where its cause says only what happened."""

from __future__ import annotations

from collections.abc import Callable

from dbgplugin.diagnose.crashes import environment, libraries, limits, outside_accounts
from dbgplugin.diagnose.crashes.case import Case
from dbgplugin.diagnose.crashes.freed import used_after_free
from dbgplugin.diagnose.crashes.heap_damage import heap_damaged
from dbgplugin.diagnose.crashes.jni_misuse import jni_misuse
from dbgplugin.diagnose.crashes.native_calls import truncated_pointer
from dbgplugin.model.kinds import CauseKind
from dbgplugin.model.report import Reason

# The most telling first. Each gives a reason, or nothing without its evidence.
RULES: tuple[Callable[[Case, CauseKind], Reason | None], ...] = (
    libraries.library_changed,
    libraries.unbound_symbol,
    environment.in_signal_handler,
    jni_misuse,
    used_after_free,
    heap_damaged,
    truncated_pointer,
    environment.write_protected_code,
    limits.runaway_compilation,
    limits.limit,
    outside_accounts.memory_limit,
    limits.lost_signal,
    environment.emulation,
)


def reasons(case: Case, kind: CauseKind) -> tuple[Reason, ...]:
    """Gives every reason that has evidence, those that are proved first."""
    found = filter(None, (rule(case, kind) for rule in RULES))
    return tuple(sorted(found, key=lambda reason: not reason.certain))
