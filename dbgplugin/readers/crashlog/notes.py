"""What else in a log bears on the cause. A note states a fact, and leaves the conclusion to the reader."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dbgplugin.model.names import amount, first_few
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.report import Evidence, Resources
from dbgplugin.readers.crashlog.log import CrashLog
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.options import arguments
from dbgplugin.readers.crashlog.text import OUT_OF_MEMORY

_NEARLY = 0.9
_NAMES_SHOWN = 10
_HANDLER = re.compile(
    r"^(?:(SIG\w+)|chained to): (?:\[([^\]+\n]+)\+|\S+ in ([^,\n]+),|(SIG_DFL|SIG_IGN|0x\w+))"
    r"(?:.*, sa_flags=(none|SA_[A-Z_|]+))?.*(\n\*+ Handler was modified)?",
    re.MULTILINE,
)
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL")
_RISKS = {
    r"-noverify|-Xverify:none|-XX:-BytecodeVerificationRemote": "an invalid class can crash the JVM",
    r"-XX:\+AllowUserSignalHandlers": "the JVM leaves a program's own signal handlers in place of its own",
    r"-Xcheck:jni|-XX:\+CheckJNICalls": "the JVM checks JNI calls, and prints what it finds on standard output",
    r"-Xcomp": "every method is compiled before its first run",
    r"-Xint": "nothing is compiled, which rules out the JIT",
}


def notes(machine: Machine, evidence: Evidence, is_memory: bool) -> Iterator[str]:
    """Yields what else in the log deserves a look. `is_memory` says that the JVM died for lack of some memory."""
    log, resources = machine.log, evidence.resources or Resources()
    yield from _container(resources, is_memory)
    yield from _system(resources, log.os == "windows") if log.error == OUT_OF_MEMORY else _near_limits(resources)
    yield from _handlers(log)
    if names := evidence.agents:
        yield f"Agents, which can change code and call into the JVM: {first_few(names, _NAMES_SHOWN)}"
    for pattern, effect in _RISKS.items():
        if found := re.search(rf"(?<!\S)({pattern})(?!\S)", arguments(log)):
            yield f"With {found[1]}, {effect}"
    yield from _state(log)


def _container(has: Resources, is_memory: bool) -> Iterator[str]:
    if limit := has.container_limit:
        used, heap = has.container_used, has.max_heap
        text = f"The container's memory limit is {amount(limit)}"
        text += f", of which {amount(used)} was in use" if used else ""
        yield text + (f"; the Java heap may grow to {amount(heap)}" if heap and (is_memory or heap >= limit) else "")


def _near_limits(has: Resources) -> Iterator[str]:
    if has.tasks and has.task_limit and has.tasks >= _NEARLY * has.task_limit:
        yield f"The container ran {has.tasks:,} of the {has.task_limit:,} threads and processes that it may"
    if has.mappings and has.mapping_limit and has.mappings >= _NEARLY * has.mapping_limit:
        yield f"The process had {has.mappings:,} memory mappings, and vm.max_map_count allows {has.mapping_limit:,}"


def _system(has: Resources, is_windows: bool) -> Iterator[str]:
    memory, name = (has.free, "memory (besides any caches)") if has.available is None else (has.available, "memory")
    sizes = (memory, has.memory, name), (has.swap_free, has.swap, "swap")
    if parts := [f"{amount(free)} of {amount(all_)} {what}" for free, all_, what in sizes if all_ and free is not None]:
        yield f"Free at the time: {', '.join(parts)}"
    if is_windows and has.commit_limit and has.committed is not None:
        own = f", {amount(has.process_committed)} of it by this process" if has.process_committed else ""
        yield f"Committed at the time: {amount(has.committed)} of a limit of {amount(has.commit_limit)}{own}"
    if has.address_limit:
        yield f"The address space was limited to {amount(has.address_limit)}, as by `ulimit -v`"
    if has.threads:
        yield f"The JVM had {has.threads:,} threads"


def _handlers(log: CrashLog) -> Iterator[str]:
    """Notes signal handlers that are not the JVM's.

    To write the log, the JVM takes the faults back. JDK 8 and 11 still show the flags that their handler had.
    """
    own_flags = {"SA_RESTART", "SA_SIGINFO"}
    optional_flags = {"SA_ONSTACK"} if log.os == "bsd" else set()
    changes: dict[str, list[str]] = {}
    signal = ""
    for name, old, new, plain, flags, is_modified in _HANDLER.findall(log.section("Signal Handlers")[: 1 << 14]):
        signal, library = name or signal, old or new
        if library and owner_of(library) is not Owner.JVM:
            change = f"{'had been replaced by' if name else 'is chained to'} one in {library}"
        elif plain and name and (is_modified or name in _FAULTS or plain.startswith("0x")):
            change = f"had been replaced by {'code in no library' if plain.startswith('0x') else plain}"
        elif flags and name in _FAULTS and set(flags.split("|")) - optional_flags != own_flags:
            change = f"had been replaced or changed by other code, which set the flags {flags}"
        else:
            continue
        changes.setdefault(change, []).append(signal)
    for change, signals in changes.items():
        yield f"The JVM's signal handler for {', '.join(signals)} {change}"


def _state(log: CrashLog) -> Iterator[str]:
    state = log.section("VM state").partition("\n")[0]
    if "not fully initialized" in state or "shutting down" in state:
        yield f"The JVM was {'shutting down' if 'shutting' in state else 'still starting'}"
    if log.operation:
        yield f"The VM thread was running the operation {log.operation}"
    if thread := log.processed_thread:
        name = next((other.name for other in log.other_threads if other.tid == thread.tid), thread.name)
        yield f'The crashed thread was working on the stack of "{name}" (tid {thread.tid})'
    counts = re.findall(r"\nOutOfMemoryError ([a-z_]{1,30})_errors=(\d{1,10})(?=\n)", log.text)
    for space, count in counts[:3]:
        # The JVM counts under the heap whatever is not metaspace, such as a thread that could not start.
        which = "the Java heap, a thread or a buffer" if space == "java_heap" else f"the {space.replace('_', ' ')}"
        yield f"OutOfMemoryError had been thrown {'once' if count == '1' else f'{int(count):,} times'} for {which}"
    if "\nCodeCache is full" in log.text or "\ncompilation: disabled (not enough" in log.text:
        yield "The code cache was full, so the JIT had stopped"
    if "Error accessing class data sharing archive" in log.text:
        yield "The fault was in the mapped class-data archive, which a disk or network failure can cause"
