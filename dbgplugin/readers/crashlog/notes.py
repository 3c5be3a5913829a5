"""What else in a log bears on the cause. A note states a fact, and leaves the conclusion to the reader."""

from __future__ import annotations

import re
from collections.abc import Iterator

from dbgplugin.model.names import amount
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.model.report import Jvm
from dbgplugin.readers.crashlog.log import CrashLog
from dbgplugin.readers.crashlog.machine import Machine
from dbgplugin.readers.crashlog.options import agents, arguments
from dbgplugin.readers.crashlog.text import OUT_OF_MEMORY

_NO_LIMIT = 1 << 60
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


def notes(machine: Machine, jvm: Jvm, is_memory: bool) -> Iterator[str]:
    """`is_memory` says that the JVM died for lack of some memory."""
    log = machine.log
    yield from _container(log, jvm, is_memory)
    yield from _system(machine, log.error == OUT_OF_MEMORY)
    yield from _handlers(log)
    if (log.os, log.cpu) == ("bsd", "aarch64") and machine.is_bad_pc and machine.is_generated(log.pc or 0):
        yield "The pc is in generated code, which a thread on this system may not run while it may write to it (W^X)"
    if names := agents(log):
        more = f" and {len(names) - _NAMES_SHOWN} more" if names[_NAMES_SHOWN:] else ""
        yield f"Agents, which can change code and call into the JVM: {', '.join(names[:_NAMES_SHOWN])}{more}"
    for pattern, effect in _RISKS.items():
        if found := re.search(rf"(?<!\S)({pattern})(?!\S)", arguments(log)):
            yield f"With {found[1]}, {effect}"
    yield from _state(log)


def _number(log: CrashLog, label: str) -> int | None:
    """None for no limit. Newer JDKs give sizes in KiB."""
    found = re.match(r"(\d{1,19})( k)?", log.line(label) or "")
    number = int(found[1]) << (10 if found[2] else 0) if found else 0
    return number if 0 < number < _NO_LIMIT else None


def _max_heap(log: CrashLog, jvm: Jvm) -> int | None:
    flag = next((flag.partition("=")[2] for flag in jvm.flags if flag.startswith("-XX:MaxHeapSize=")), "")
    return int(flag) if flag.isdecimal() else _number(log, "size_t +MaxHeapSize +=")


def _container(log: CrashLog, jvm: Jvm, is_memory: bool) -> Iterator[str]:
    if limit := _number(log, "memory_limit(?:_in_bytes)?:"):
        used, heap = _number(log, "memory_usage(?:_in_bytes)?:"), _max_heap(log, jvm)
        text = f"The container's memory limit is {amount(limit)}"
        text += f", of which {amount(used)} was in use" if used else ""
        yield text + (f"; the Java heap may grow to {amount(heap)}" if heap and (is_memory or heap >= limit) else "")
    most, now = _number(log, "maximum number of tasks:"), _number(log, "current number of tasks:")
    if most and now and now >= _NEARLY * most:
        yield f"The container ran {now:,} of the {most:,} threads and processes that it may"


def _system(machine: Machine, is_out_of_memory: bool) -> Iterator[str]:
    log = machine.log
    label = r"/proc/sys/vm/max_map_count \([^)]*\):\s"
    if (most := _number(log, label)) and len(machine.mappings) >= _NEARLY * most:
        yield f"The process had {len(machine.mappings):,} memory mappings, and vm.max_map_count allows {most:,}"
    if not is_out_of_memory:
        return
    sizes = re.findall(
        r"(physical|swap) (\d{1,19})([kM]) ?\((\d{1,19})[kM] free", (log.line("Memory: \\d+k page") or "")[:300]
    )
    sizes += [
        ("page file", *found)
        for found in re.findall(r"(\d{1,19})(M)\D+(\d{1,19})", (log.line("TotalPageFile") or "")[:99])
    ]
    parts = [
        f"{amount(int(free) << shift)} of {amount(int(total) << shift)} {what.replace('physical', 'memory')}"
        for what, total, unit, free in sizes
        for shift in [10 if unit == "k" else 20]
        if int(total)
    ]
    if parts:
        yield f"Free at the time: {', '.join(parts)}"
    if found := re.search(r"\bAS (\d{1,19})k", log.line("rlimit") or ""):
        yield f"The address space was limited to {amount(int(found[1]) << 10)}, as by `ulimit -v`"
    if machine.word_size == 4:
        yield "This is a 32-bit JVM, which can address 4 GiB at most"
    if threads := len(log.other_threads):
        yield f"The JVM had {threads + 1:,} threads"


def _handlers(log: CrashLog) -> Iterator[str]:
    """To write the log, the JVM takes the faults back. JDK 8 and 11 still show the flags that their handler had."""
    own_flags = {"SA_RESTART", "SA_SIGINFO"}
    changes: dict[str, list[str]] = {}
    signal = ""
    for name, old, new, plain, flags, is_modified in _HANDLER.findall(log.section("Signal Handlers")[: 1 << 14]):
        signal, library = name or signal, old or new
        if library and owner_of(library) is not Owner.JVM:
            change = f"{'had been replaced by' if name else 'is chained to'} one in {library}"
        elif plain and name and (is_modified or name in _FAULTS or plain.startswith("0x")):
            change = f"had been replaced by {'code in no library' if plain.startswith('0x') else plain}"
        elif flags and name in _FAULTS and set(flags.split("|")) - {"SA_ONSTACK" * (log.os == "bsd")} != own_flags:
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
    if found := re.match(r"\w{1,100}", log.line(r"VM_Operation \(0x\w+\):") or ""):
        yield f"The VM thread was running the operation {found[0]}"
    if thread := log.processed_thread:
        name = next((other.name for other in log.other_threads if other.tid == thread.tid), thread.name)
        yield f'The crashed thread was working on the stack of "{name}" (tid {thread.tid})'
    counts = re.findall(r"\nOutOfMemoryError ([a-z_]{1,30})_errors=(\d{1,10})(?=\n)", log.text)
    for space, count in counts[:3]:
        which = space.replace("_", " ").replace("java", "Java")
        yield f"OutOfMemoryError had been thrown {'once' if count == '1' else f'{int(count):,} times'} for the {which}"
    if "\nCodeCache is full" in log.text or "\ncompilation: disabled (not enough" in log.text:
        yield "The code cache was full, so the JIT had stopped"
    if "Error accessing class data sharing archive" in log.text:
        yield "The fault was in the mapped class-data archive, which a disk or network failure can cause"
