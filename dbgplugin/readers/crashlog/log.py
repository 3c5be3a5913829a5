"""One crash log, split into its sections, and what its first lines say.

The order of the sections differs between JDKs, any may be missing, and other output may lie between the lines. So a
section runs to the next known heading, and a line counts only if it has just the shape that HotSpot gives it.
"""

from __future__ import annotations

import re
from functools import cached_property

from dbgplugin.arch.windows_exceptions import code_of, is_exception, signal_of
from dbgplugin.model.names import CUT
from dbgplugin.model.records import NamedTuple
from dbgplugin.readers.crashlog.text import ERROR_LINE, INTERNAL_ERROR, NO_MEMORY, OUT_OF_MEMORY, OWN_ERRORS

MAX_MESSAGE = 2000
_COMPARED = 400  # characters, of a part that does not name its process
MAX_TID = 1 << 22  # on Linux; a pthread_t is an address
HEX = "0x([0-9a-f]{1,16})"

HEADING = re.compile(
    r"^(Native frames:|Java frames:|JavaThread(?= 0x\w+ \(nid)|Registers:|Register to memory mapping:|Top of Stack:"
    r"|Instructions:|Stack slot to memory mapping:|Stack:|siginfo:|Current CompileTask:|Java Threads:|Other Threads:"
    r"|Threads with active compile tasks:|VM state:|Heap:|Dynamic libraries:|JVMTI agents:|VM Arguments:|Logging:"
    r"|\[Global flags\]|Environment Variables:|Active Locale:|Signal Handlers:|Lock stack of|END\.$"
    r"|General Purpose Registers:|dbghelp:|symbol engine:|-{5,} +[A-Z] [A-Z] [A-Z])",
    re.MULTILINE,
)
_FAILED_ALLOCATION = "Native memory allocation ("
_SECOND_TRY = "Retrying call stack printing without source information...\n"
_ERROR = re.compile(ERROR_LINE)
# The same, where its end was cut off or blacked out.
_CUT_ERROR = re.compile(
    r"(?P<error>SIG[A-Z]{3,4}|EXCEPTION_[A-Z_]{1,40}|Internal Error|Out of Memory Error) \((?P<where>[^\n()]{1,400})\)?"
    r"(?: at pc=0x(?P<pc>[0-9a-f]{8,16})\b(?: \((?P<sent>sent by [a-z ]{1,40})\))?)?(?:, pid=(?P<pid>\d{1,10}),)?"
    r"(?P<tid>(?!))?"
)
_SIGNAL = re.compile(r" ?(?:si_signo[:=] ?\d+ \(|si_signo=)?(SIG[A-Z]+(?=[):])|EXCEPTION_[A-Z_]+(?= ))")
_EXCEPTION_CODE = re.compile(r" ?(?:ExceptionCode=|EXCEPTION_[A-Z_?2]{1,40} \()0x([0-9a-f]{1,8})[,)\n]")
_ON_WINDOWS = re.compile(r"\b[A-Za-z]:\\.*hs_err|\(os_windows\.cpp:|\(DOS error/errno=")
_SYSTEMS = {"dll": "windows", "dylib": "bsd", "so": "linux"}
_END_OF_MESSAGE = re.compile(r"#$|#? ?(JRE version:|Possible reasons:|An error report file|Can not save log)")
_THREAD = re.compile(
    rf'(?:=>|Current thread \()?{HEX}(?:\):)? +(?:\(exited\) )?(?P<kind>\w+)(?: "(?P<name>.*)")?(?P<daemon> +daemon)? +'
    r"\[(?:_thread_(?P<state>\w+), |stack: [\w,]+\] \[)?id=(?P<tid>\d{1,19})[,\]]"
)
_CUT_THREAD = re.compile(rf'{HEX}\): +\w+ "(.*)"(?:( +daemon)? +\[_thread_(\w+),)?')
_LONGEST_THREAD_LINE = 2000
_PLATFORM = re.compile(r"\b(linux|bsd|windows|solaris|aix)-(\w+)")
_CPUS = {"amd64": "x86_64", "x86": "i386", "aarch32": "arm", "s390": "s390x"}
_FIRST_REGISTERS = {"RAX": "x86_64", "x0": "aarch64", "R0": "aarch64"}
_VM = re.compile(r"(.{0,80}? VM)\b.{0,200}\((?:(?:fast|slow)debug )?(\d[^ ,()]{0,100})[ ,][^()]{0,300}\)")
_VM_AT_END = re.compile(r"(.{0,80}? VM) \((?:(?:fast|slow)debug )?(\d[^ ()]{0,100})\) for ")


class LoggedThread(NamedTuple):
    tid: int | None
    name: str  # empty if the log lacks it
    address: int | None = None
    daemon: bool | None = None
    vm_state: str | None = None  # only a Java thread has one

    @property
    def has_system_id(self) -> bool:
        return 0 < (self.tid or 0) <= MAX_TID


class Build(NamedTuple):
    name: str | None
    release: str | None
    version: str


class CrashLog:
    def __init__(self, text: str, before: str = "") -> None:
        """Takes a log's text.

        `text` has no blank line, and nothing before or after a line's own text. `before` is the output up to it.
        """
        self.text = text
        self.before = before
        self._sections: dict[str, tuple[int, int]] = {}
        headings = list(HEADING.finditer(text))
        for heading, end in zip(headings, [*(heading.start() for heading in headings[1:]), len(text)]):
            if text.endswith(_SECOND_TRY, 0, heading.start()):
                self._sections.pop("Native frames", None)
            self._sections.setdefault(heading[1].rstrip(":"), (heading.end(), end))
        for name in ("Dynamic libraries", "[Global flags]"):
            if CUT in self.section(name):  # a mapping would pass for anonymous, and a flag for one that was not set
                del self._sections[name]
        self._header = text[: min(headings[0].start() if headings else len(text), 1 << 15)]
        self._error_line = error = _ERROR.search(self._header) or _CUT_ERROR.search(self._header)
        self.where = error["where"] if error else ""  # a file and line, or the signal's number
        # A signal, an exception of Windows, or one of the JVM's own two.
        self.error = OWN_ERRORS.get(self.where, error["error"]) if error else self._error_elsewhere()
        self.exception_code = self._exception_code()  # of Windows
        if self.exception_code is not None:
            self.error = signal_of(self.exception_code).name
        self.pc = int(error["pc"], 16) if error and error["pc"] and self.where not in OWN_ERRORS else None
        has_fault = not error or self.exception_code is not None
        if self.pc is None and has_fault and (found := re.match(rf" \(pc={HEX}\)", self.section("Instructions"))):
            self.pc = int(found[1], 16)
        self.sent = error["sent"] if error else None
        self.pid = int(error["pid"]) if error and error["pid"] else None
        if self.pc == 0 and " Zero VM " in self._header:  # it has no way to read a pc
            self.pc = None
        platform = _PLATFORM.search(self.line("#? ?Java VM:") or self.line("vm_info:") or "")
        self.os = platform[1] if platform else self._os_elsewhere()
        self.cpu = _CPUS.get(platform[2], platform[2]) if platform else None
        if platform is None:
            self.cpu = _FIRST_REGISTERS.get(self.section("Registers")[:20].partition("=")[0].strip())

    def _exception_code(self) -> int | None:
        """Reads the code of a Windows exception. HotSpot calls one that it has no name for an internal error."""
        if self.where in OWN_ERRORS or self.error == OUT_OF_MEMORY:
            return None
        if re.fullmatch("0x[0-9a-f]{3,8}", self.where):  # no signal's number is so long
            return int(self.where, 16)
        found = None if self.error == INTERNAL_ERROR else _EXCEPTION_CODE.match(self.section("siginfo"))
        return int(found[1], 16) if found else code_of(self.error)

    def _error_elsewhere(self) -> str:
        """Names the error of a log that lacks its line. Empty stands for one that is not known."""
        if NO_MEMORY in self._header or _FAILED_ALLOCATION in self._header:
            return OUT_OF_MEMORY
        found = _SIGNAL.match(self.section("siginfo"))
        return found[1] if found else ""

    def _os_elsewhere(self) -> str | None:
        found = re.search(r"\.(dll|dylib|so)[.\d]*\+0x", self.problematic_frame + self.section("Native frames")[:2000])
        is_windows = is_exception(self.error) or _ON_WINDOWS.search(self.before[-2000:] + self._header[:2000])
        return "windows" if is_windows else found and _SYSTEMS[found[1]]

    def section(self, heading: str) -> str:
        start, end = self._sections.get(heading, (0, 0))
        return self.text[start:end]

    def pointees(self, of: str) -> str:
        """Gives the section that says what each "Register" or "Stack slot" points at."""
        return self.section(f"{of} to memory mapping")[: 1 << 18]

    def has(self, heading: str) -> bool:
        return heading in self._sections

    def has_all_of(self, heading: str) -> bool:
        """Whether another section follows, so that this one was not cut."""
        return self.has(heading) and self._sections[heading][1] < len(self.text)

    def line(self, start: str) -> str | None:
        """The rest of the first whole line that starts with this pattern."""
        found = re.search(rf"\n(?:{start})(.*)(?:\n|(?<=[)\]])$)", self.text)
        return found[1].strip() if found else None

    @cached_property
    def message(self) -> str | None:
        """The JVM's own words on an internal error or a failed allocation."""
        if self.error == OUT_OF_MEMORY and NO_MEMORY in self._header:
            start = self._header.index(NO_MEMORY)
        elif self.error == OUT_OF_MEMORY and _FAILED_ALLOCATION in self._header:
            start = self._header.rfind("\n", 0, self._header.index(_FAILED_ALLOCATION))
        elif self.error == INTERNAL_ERROR and self._error_line:
            start = self._error_line.end()
        else:
            return None
        lines = self._header[start:].split("\n")[1:20]
        # Without the line that ends it, there is no telling the message's further lines from other text.
        count = next((index for index, line in enumerate(lines) if _END_OF_MESSAGE.match(line)), len(lines) > 1)
        return "\n".join(line.lstrip("# ") for line in lines[:count])[:MAX_MESSAGE] or None

    @property
    def problematic_frame(self) -> str:
        """The line of the problematic frame, with its end unless it was cut."""
        return "".join(self._header.partition("Problematic frame:\n")[2].partition("\n")[:2]).lstrip("# ")

    @property
    def top_frame(self) -> str:
        """The line of the innermost frame, even in a part that lacks the log's first lines."""
        return self.problematic_frame or "".join(self.section("Native frames").split("\n", 2)[1:2])

    @property
    def heading(self) -> str:
        """The line that names the error and the process. The console gets it too."""
        return self._error_line[0] if self._error_line else ""

    @cached_property
    def thread(self) -> LoggedThread:
        """The thread that crashed. JDK 8's first lines give its pthread_t, which stands in if nothing gives its id."""
        line = (self.line(r"Current thread \(") or "")[:_LONGEST_THREAD_LINE]
        if thread := _thread(f"Current thread ({line}"):
            return thread
        written = (self._error_line and self._error_line["tid"]) or "0"
        tid = int(written, 16 if written.startswith("0x") else 10) or None
        if found := _CUT_THREAD.match(line):
            return LoggedThread(tid, found[2], int(found[1], 16), bool(found[3]) if found[4] else None, found[4])
        return LoggedThread(tid, "")

    @cached_property
    def processed_thread(self) -> LoggedThread | None:
        """The thread whose stack a collector was working on."""
        found = re.match(rf" {HEX} \(nid = (\d{{1,19}})\)", self.section("JavaThread"))
        return found and LoggedThread(int(found[2]), f"thread {found[2]}", int(found[1], 16))

    @property
    def operation(self) -> str:
        """The name of the one that the VM thread was running, if any."""
        found = re.match(r"\w{1,100}", self.line(r"VM_Operation \(0x\w+\):") or "")
        return found[0] if found else ""

    @cached_property
    def other_threads(self) -> list[LoggedThread]:
        lines = (self.section("Java Threads") + self.section("Other Threads")).split("\n")
        threads = {thread.tid: thread for thread in (self.processed_thread, *map(_thread, lines)) if thread}
        return [thread for tid, thread in threads.items() if tid and tid != self.thread.tid]

    @cached_property
    def build(self) -> Build:
        found = _VM.match(self.line("#? ?Java VM:") or "") or _VM_AT_END.match(self.line("vm_info:") or "")
        name, release = found.groups() if found else (None, None)
        # HotSpot once had numbers of its own: 25.412 is the JVM of 1.8.0_412.
        runtime = (self.line("#? ?JRE version:") or self.line("vm_info:") or "")[:400]
        if old := re.search(r"(?:^|\()(?:1\.)?([678]\.0)(_\d+)?[-)]", runtime):
            return Build(name, release, f"1.{old[1]}{old[2] or ''}")
        number = re.match(r"\d+(\.\d+)*", release or "") or re.search(r"(?<=build )\d+(\.\d+)*", runtime)
        return Build(name, release, number[0] if number else "unknown")

    @property
    def is_whole(self) -> bool:
        return self.has("END.") or "\nvm_info: " in self.text

    @property
    def is_excerpt(self) -> bool:
        """Whether the log has only its first lines, as the console gets them."""
        return not self._sections

    def is_part_of(self, other: CrashLog) -> bool:
        """Whether that is of the same crash, and has at least as much. In a container, every JVM may have one pid."""
        if self.heading and self.heading != other.heading:
            return False
        if not self.heading and self.error != OUT_OF_MEMORY:
            return self.text[:_COMPARED].strip().removeprefix("Native frames:") in other.text
        if self.is_excerpt:
            return self.message == other.message and (not other.is_excerpt or self.pc is not None)
        same_run = all(self.line(start) in (None, other.line(start)) for start in ("Current thread", "[Tt]ime:"))
        return same_run and self._sections.keys() <= other._sections.keys()


def _thread(line: str) -> LoggedThread | None:
    found = _THREAD.match(line[:_LONGEST_THREAD_LINE])
    if found is None:
        return None
    name = found["name"] or ("VM Thread" if found["kind"] == "VMThread" else found["kind"])
    daemon = bool(found["daemon"]) if found["state"] else None
    return LoggedThread(int(found["tid"]), name, int(found[1], 16), daemon, found["state"])
