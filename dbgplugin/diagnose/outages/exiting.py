"""Says why a JVM has not exited: a shutdown hook blocks, or main has returned and other threads go on."""

from __future__ import annotations

from collections.abc import Iterator

from dbgplugin.diagnose.outages.activity import jdk_calls, who
from dbgplugin.diagnose.outages.blocking import Blocked, held_up
from dbgplugin.diagnose.outages.deadlocks import all_deadlocked
from dbgplugin.diagnose.outages.wait_graph import WaitGraph
from dbgplugin.diagnose.outages.wording import ONE_MOMENT, Suspicion, alike, at_least, finding_of, state, subject
from dbgplugin.model.owners import is_java
from dbgplugin.model.waits import Examined, FindingKind, NoOwner, WaitKind

_GROUPS_SPELLED = 3
_RUNNING_HOOKS = "java.lang.ApplicationShutdownHooks.runHooks"


def blocked_hooks(graph: WaitGraph) -> Iterator[Suspicion]:
    interval = graph.report.interval
    for at, wait in graph.waits.items():
        if wait.kind is not WaitKind.JOIN or _RUNNING_HOOKS not in jdk_calls(graph.threads[at]):
            continue
        hook = graph.owners.get(at)
        if hook is None and wait.no_owner is NoOwner.NOT_SHOWN and wait.lasted is not False:
            how_long = "waits" if interval is None else f"has waited {at_least(interval)}"
            text = f"The JVM is exiting, and {how_long} for a shutdown hook; the dump does not show which"
            yield Suspicion(finding_of(graph, FindingKind.SHUTDOWN, text, [at], None), interval is not None)
        if hook is None or wait.lasted is False or graph.has_crashed(hook):
            continue
        name, is_deadlocked = f"its shutdown hook {who(graph.threads[hook])}", hook in graph.once(all_deadlocked)
        name += " [guess]" if wait.guess else ""
        if is_deadlocked:
            text = f"The JVM cannot exit: {name} is deadlocked"
        elif interval is None:
            text = f"The JVM is exiting, and waits for {name}{ONE_MOMENT}, which {state(graph, hook)}"
        else:
            text = f"The JVM is exiting, and has waited {at_least(interval)} for {name}, which {state(graph, hook)}"
        lasts = is_deadlocked or interval is not None or held_up(graph, hook) is Blocked.UNTIMED
        yield Suspicion(finding_of(graph, FindingKind.SHUTDOWN, text, [at], hook), lasts)


def kept_alive(graph: WaitGraph) -> str | None:
    """Describes which threads keep the JVM alive, if main has returned. That is no fault by itself."""
    threads = graph.threads
    # The launcher attaches its thread anew under this name, and runs Java code again only once the others have ended.
    ender = next((thread for thread in threads if thread.name == "DestroyJavaVM"), None)
    if ender is None or any(map(is_java, ender.frames)) or Examined.ALL_THREADS not in graph.report.examined:
        return None
    alive = [at for at, thread in enumerate(threads) if thread.daemon is False and thread is not ender]
    if not alive:
        return None
    groups = alike(graph, alive)
    names = [subject(graph, group) + _role(graph, group) for group in groups[:_GROUPS_SPELLED]]
    if more := sum(map(len, groups[_GROUPS_SPELLED:])):
        names.append(f"{more:,} more")
    count = "1 non-daemon thread keeps" if len(alive) == 1 else f"{len(alive):,} non-daemon threads keep"
    return f"main has returned, and {count} the JVM alive: {'; '.join(names)}"


def _role(graph: WaitGraph, group: list[int]) -> str:
    is_idle = any(frame.method == "getTask" for frame in graph.threads[group[0]].frames)
    return ", idle in a pool that was not shut down" if is_idle else ""
