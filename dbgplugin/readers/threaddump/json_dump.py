"""Reads what `jcmd Thread.dump_to_file -format=json` writes, a thread at a time, so that a cut costs only the rest."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from dbgplugin.model.kinds import Relation
from dbgplugin.readers.threaddump.dump import Dump, DumpedThread, LockLine
from dbgplugin.readers.threaddump.frames import frame_in
from dbgplugin.readers.threaddump.headings import STATE, filed_thread
from dbgplugin.readers.threaddump.lines import LONGEST_LINE

START = re.compile(r'"threadDump"\s*:\s*\{')
_MOST_FAILURES = 100  # each takes time by the length of the text
# The start of a thread, whatever the order of its keys
_THREAD = re.compile(r'\{\s*"(?!(?:container|parent|owner|threads|threadCount)")\w+"\s*:')
_END = re.compile(r'"threadCount"\s*:\s*"?\d+"?\s*\}\s*\]\s*\}')
_WAITS = {"blockedOn": Relation.WAITING_TO_LOCK, "waitingOn": Relation.WAITING_ON}


def dumps_in_json(text: str) -> list[Dump]:
    return [dump for dump in map(_dump, START.split(text)[1:]) if dump.threads]


def _dump(text: str) -> Dump:
    pid, time, build = (_value(text, key) for key in ("processId", "time", "runtimeVersion"))
    dump = Dump(has_start=True, has_end=_has_end(text), expects_end=True, build=build, time=time)
    dump.pid = int(pid) if pid and pid.isdecimal() else None
    carriers: dict[int, DumpedThread] = {}
    frame_of = cache(lambda line: frame_in(f"at {line[:LONGEST_LINE]}"))
    for record in _records(text, dump):
        try:
            thread = _thread(record)
            frames = list(map(frame_of, record["stack"]))
            thread.frames = list(filter(None, frames))
            dump.damaged += len(frames) - len(thread.frames)
            if "carrier" in record and carriers.setdefault(int(record["carrier"]), thread) is thread:
                continue
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            dump.damaged += 1
        else:
            dump.threads.append(thread)
    dump.lists_carriers = any(thread.state for thread in dump.threads)
    for thread in dump.threads:
        if virtual := carriers.pop(thread.java_id or 0, None):
            thread.mount(virtual)
    dump.threads += carriers.values()
    return dump


def _has_end(text: str) -> bool:
    """Looks for the JVM's own last lines. Only a dump that another tool has rewritten need be parsed for this."""
    try:
        return bool(_END.search(text) or json.JSONDecoder().raw_decode("{" + text))
    except (ValueError, RecursionError):
        return False


def _value(text: str, key: str) -> str | None:
    """Gives the least value of a key. Each thread has a "time" too, which is later than the dump's."""
    return min(map(str, re.findall(rf'"{key}"\s*:\s*"?([^",\s}}]{{1,60}})[",\s}}]', text)), default=None)


def _records(text: str, dump: Dump) -> Iterator[dict[str, Any]]:
    decoder, at = json.JSONDecoder(), 0
    while found := _THREAD.search(text, at):
        try:
            record, at = decoder.raw_decode(text, found.start())
            yield record
        except (ValueError, RecursionError):
            at = found.end()
            dump.damaged += 1
            if dump.damaged >= _MOST_FAILURES:
                dump.is_cut = True
                return


def _thread(record: dict[str, Any]) -> DumpedThread:
    state = record.get("state")
    state = state if state and re.fullmatch(STATE, state) else None
    thread = filed_thread(int(record["tid"]), str(record["name"]), record.get("virtual") is True, state)
    thread.locks += [(0, _lock(relation, record[key])) for key, relation in _WAITS.items() if key in record]
    if blocker := record.get("parkBlocker"):
        owner_id = int(blocker["owner"]) if "owner" in blocker else None
        thread.locks.append((0, _lock(Relation.PARKING, blocker["object"])._replace(owner_id=owner_id)))
    for held in record.get("monitorsOwned", ()):
        depth = max(int(held["depth"]), 0)
        thread.locks += [(depth, _lock(Relation.LOCKED, lock)) for lock in held["locks"] if lock]
    return thread


def _lock(relation: Relation, identity: str) -> LockLine:
    class_name, _, hash = identity.rpartition("@")
    return LockLine(relation, class_name, abs(int(hash, 16)))
