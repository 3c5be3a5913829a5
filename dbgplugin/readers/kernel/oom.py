"""Reads the OOM killer's lines, which differ between kernels and between cgroup v1 and v2."""

from __future__ import annotations

import re

from dbgplugin.model.kinds import MemoryScope, Source
from dbgplugin.model.memory import PAGE_SIZES
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Crash, Evidence, OomKill, Report, Resources

_KILL = re.compile(
    r"\b(?P<verb>Kill(?:ed)?) process (?P<pid>\d{1,10})(?:, UID \d+,)? \((?P<name>.{1,15}?)\)"
    r"(?=,? total-vm| score|$| \S*$)"
)
_SIZE = re.compile(r"(total-vm|anon-rss|file-rss|shmem-rss):(\d{1,19})kB")
_SCOPES = {
    MemoryScope.CONTAINER: re.compile(r"Memory cgroup out of memory|CONSTRAINT_MEMCG|killed as a result of limit of"),
    MemoryScope.NODES: re.compile(r"CONSTRAINT_(CPUSET|MEMORY_POLICY)"),
    MemoryScope.MACHINE: re.compile(r"Out of memory(?: \(oom_kill_allocating_task\))?: Kill|CONSTRAINT_NONE"),
}
_USAGE = re.compile(r"\bmemory: usage (\d{1,19})kB, limit (\d{1,19})kB")
_PAGES = re.compile(r"\b(\d{1,15}) pages RAM")
_TASK = re.compile(r"\[ *(\d{1,10})\] +\d+ +\d+ +(\d{1,19}) +\d+ ")
_NO_LIMIT = 1 << 60
_LACKS = "the kernel does not know what the memory held; take a core as the next JVM grows, for `jstack-walk memory`"


class Victim(NamedTuple):
    name: str
    report: Report
    is_only_chosen: bool  # before 5.0, the next line may name a child that was killed in its place


class OomKiller:
    """Finds the victims among lines that it is fed in order, and remembers those of the killer's current run."""

    def __init__(self) -> None:
        self._scope: MemoryScope | None = None
        self._resources = Resources()
        self._pages: int | None = None
        self._mapped: dict[str, int] = {}  # pages, by pid
        self._killed: set[str] = set()  # a whole group's list repeats the first
        self._kills_group = False

    def read(self, line: str) -> Victim | None:
        if "are going to be killed due to memory.oom.group" in line:
            self._kills_group = True
            return None
        kill, usage = _KILL.search(line), _USAGE.search(line)
        scope = next((scope for scope, sign in _SCOPES.items() if sign.search(line)), None)
        is_next = self._killed and (usage or ((kill or scope) and not self._kills_group))
        if is_next or "invoked oom-killer" in line:
            self._forget()
        # A task of a cgroup is killed for the machine too, so only the first word on it counts.
        self._scope = self._scope or scope
        if usage and int(usage[2]) << 10 < _NO_LIMIT:
            self._resources = Resources(container_used=int(usage[1]) << 10, container_limit=int(usage[2]) << 10)
        elif pages := _PAGES.search(line):
            self._pages = int(pages[1])
        elif task := _TASK.search(line):
            self._mapped[task[1]] = int(task[2])
        return self._victim(kill, line) if kill and kill["pid"] not in self._killed else None

    def _forget(self) -> None:
        self._scope, self._resources, self._pages, self._mapped = None, Resources(), None, {}
        self._killed, self._kills_group = set(), False

    def _victim(self, kill: re.Match[str], line: str) -> Victim:
        if kill["verb"] == "Killed":
            self._killed.add(kill["pid"])
        sizes = {name: int(size) << 10 for name, size in _SIZE.findall(line)}
        resident = sum(size for name, size in sizes.items() if name.endswith("rss")) if "file-rss" in sizes else None
        # The lines give no page size, but they give the victim's size both in pages and in KiB.
        ratio = sizes.get("total-vm", 0) / (self._mapped.get(kill["pid"]) or 1)
        page = next((size for size in PAGE_SIZES if abs(ratio - size) < size / 4), None)
        resources = replace(self._resources, memory=self._pages * page if self._pages and page else None)
        evidence = Evidence(resources=resources, oom_kill=OomKill(self._scope, resident))
        crash = Crash(None, "SIGKILL", evidence=evidence)
        report = Report((), crash=crash, warnings=(_LACKS,), source=Source.KERNEL_LOG, pid=int(kill["pid"]))
        return Victim(kill["name"], report, kill["verb"] == "Kill")
