"""Reads the line with which each form of dump starts a thread."""

from __future__ import annotations

import re

from dbgplugin.model.waits import VmState
from dbgplugin.readers.threaddump.dump import DumpedThread, Form

STATE = "NEW|RUNNABLE|BLOCKED|WAITING|TIMED_WAITING|TERMINATED"
_ID = r"\d{1,18}"
_CONDITION = (
    r"runnable|waiting on condition|waiting for monitor entry|in Object\.wait\(\)|sleeping|suspended|at breakpoint"
    r"|allocated(?!=)|initialized|zombie|unknown state|(?<=nid=NA )\w+"
)
_FACT = r'(?:(?:daemon|virtual|\[\d+\]|\w+=[^\s"=]+)\s+)'
# A carrier has no condition.
_PRINT = re.compile(rf'"(.*?)"\s+(?:#({_ID})\s+)?({_FACT}+)(?:({_CONDITION})[^"]*|\[0x[0-9a-f]+\])')
_CHOPPED = re.compile(rf'"(.*?)"\s+(?=#\d+ |daemon |(?:os_)?prio=|Id=)(?:#({_ID})\s+)?({_FACT}*)()[^"]*')
_BEAN = re.compile(
    rf'"(.*?)"\s+((?:daemon\s+)?(?:prio=\d+\s+)?[iI]d={_ID}\s+)(?:[gG]roup=.*?\s|in\s+|state=)?({STATE})'
    rf'(?:\s+on\s+(?:lock=)?(\S+)@([0-9a-f]{{1,8}})(?:\s+owned by\s+"(.*)"\s+Id=({_ID}))?)?(?:\s+\([a-z ]+\))*'
)
_VISUALVM = re.compile(rf'"(.*)" - Thread t@({_ID})')
_FILE = re.compile(rf'#({_ID}) "(.*)"( virtual)?(?: ({STATE})(?: \d[-\d:.T]+Z)?)?')
_FORCED = re.compile(rf"Thread (?:t@)?({_ID}): \(state = (\w+)(?:, .*)?\)|-{{10,}} ({_ID}) -{{10,}}")
_VM_STATES = {"IN_JAVA": VmState.IN_JAVA}
_NUMBER = re.compile(r"0x[0-9a-f]{1,16}|\d{1,18}")
_DURATION = re.compile(r"(\d{1,15})[.,](\d{1,9})(m?)s")


def heading_in(line: str) -> DumpedThread | None:
    if found := _PRINT.fullmatch(line):
        return _printed(*found.groups())
    if found := _BEAN.fullmatch(line):
        name, facts, state, class_name, hash, owner, owner_id = found.groups()
        thread = _printed(name, None, facts, None)
        thread.state = state
        if class_name:
            thread.await_lock(class_name, hash, owner, _number(owner_id))
        return thread
    if found := _FILE.fullmatch(line):
        return filed_thread(int(found[1]), found[2], bool(found[3]), found[4])
    if found := _VISUALVM.fullmatch(line):
        return DumpedThread(Form.BEAN, found[1], java_id=int(found[2]))
    if found := _FORCED.fullmatch(line):
        tid, state = int(found[1] or found[3]), found[2]
        return DumpedThread(Form.FORCED, f"Thread {tid}", tid, vm_state=state and _VM_STATES.get(state, state.lower()))
    return None


def chopped_heading_in(line: str) -> DumpedThread | None:
    """Reads what is left of a heading, without its last word, which may be a part of a number."""
    found = _CHOPPED.fullmatch(line)
    return _printed(*found.groups()) if found else None


def filed_thread(java_id: int, name: str, is_virtual: bool, state: str | None) -> DumpedThread:
    name = name or (f"#{java_id}" if is_virtual else "")
    return DumpedThread(Form.FILE, name, java_id=java_id, virtual=is_virtual, state=state)


def _printed(name: str, java_id: str | None, rest: str, condition: str | None) -> DumpedThread:
    words = rest.split()
    facts = dict(word.partition("=")[::2] for word in words)
    bean_id = facts.get("Id") or facts.get("id")
    if facts.get("nid") == "NA":  # IntelliJ's debugger
        bean_id, facts = facts.get("tid"), {**facts, "tid": ""}
    bracketed = next((word[1:-1] for word in words if word[0] == "["), None)
    is_java = bool(java_id) or "os_prio" not in facts  # the JVM's own threads are neither daemons nor not
    return DumpedThread(
        Form.BEAN if bean_id else Form.PRINT,
        name,
        tid=_number(facts.get("lwp_id") or facts.get("nid") or bracketed) or None,
        java_id=_number(java_id or bean_id),
        address=_number(facts.get("tid")),
        daemon="daemon" in facts or (False if "prio" in facts and is_java else None),
        virtual="virtual" in facts,
        priority=_number(facts.get("prio")),
        cpu_seconds=_seconds(facts.get("cpu")),
        elapsed=_seconds(facts.get("elapsed")),
        condition=condition or None,
    )


def _number(text: str | None) -> int | None:
    return int(text, 16 if "x" in text else 10) if text and _NUMBER.fullmatch(text) else None


def _seconds(text: str | None) -> float | None:
    """Reads 1.25ms or 1.25s. The JVM writes the decimal mark of its locale."""
    found = _DURATION.fullmatch(text or "")
    return float(f"{found[1]}.{found[2]}e{-3 if found[3] else 0}") if found else None
