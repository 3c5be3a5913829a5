"""A log's lines of frames, and the inlined methods that its listings of compiled code give away."""

from __future__ import annotations

import re
from bisect import bisect_left

from dbgplugin.formats.demangle import demangle, without_signature
from dbgplugin.hotspot.code.stubs import plain_stub_name
from dbgplugin.model.frames import Kind
from dbgplugin.model.names import CUT, base_name
from dbgplugin.model.owners import is_jvm
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Frame
from dbgplugin.readers.crashlog.log import HEX, CrashLog

VIA_LOG = "crash-log"
MAX_LINE = 1 << 14
MAX_FRAMES = 1_000_000
_LONG_FUNCTION, _LONG_IN_JVM = 1 << 12, 1 << 15

_NATIVE = re.compile(rf"[CV] +(?:\[([^\]]+)\+{HEX}\](?: +(.*))?|{HEX}\b.*)")
_SYMBOL = re.compile(rf"(.*?)\+{HEX}(?: +\((?:(.{{1,1000}}):(\d{{1,9}})|no source info available)\))?")
_METHOD = r"(?P<class>[^ (]+)\.(?P<method>[^.(]+)(?P<signature>\([^ )]*\)\[*(?:L[^;]+;|[A-Z]))"
_INTERPRETED = re.compile(rf"j +{_METHOD}\+(?P<bci>\d{{1,5}})\b")
_COMPILED = re.compile(
    rf"[JA] +(?:\d+(?P<osr>%)? +)?(?:(?P<compiler>[cC][12]|jvmci|JVMCI|aot|shark) +)?{_METHOD}"
    r"(?: \S+)??(?: \((?P<size>\d+) bytes\) @ 0x(?P<pc>[0-9a-f]{1,16}) \[|$)"
)
_STUB = re.compile(rf"v +(?:~(?:\w+::)?(.+?)|blob)(?: {HEX})?")
_CUT_METHOD = re.compile(r"([jJ]) +(?:\S+ +){0,2}?([^ (]+)\.([^ .(]+)\(")
_LIKE_A_FRAME = re.compile(r"[CVjJvA] {1,2}(?!\s|[a-z]+ )|\.\.\.<more frames>|\[(error|timeout) occurred")
_CLONE = re.compile(r" \[clone (\.[\w.]+)\]")

_CODE_LINE = re.compile(rf"{HEX}: *(;)?")
_SCOPE = re.compile(r"; - (\S+)::([^@]+)@(-?\d{1,5})(?: \(line (\d{1,9})\))?$")
_LISTING = re.compile(
    rf"^Compiled method \(c1\) +\d+ +\d+[ %s!bn]+([123]) .*\ntotal in heap +\[{HEX},{HEX}\]", re.MULTILINE
)
_UNDECODED_UNIT = 4  # without a disassembler, each comment is on the next so many bytes


def frames_in(text: str) -> list[Frame | None]:
    """Parses a list of frames.

    None stands for frames that are missing or cannot be read. A pc is 0 where its line does not give it.
    """
    *lines, unfinished = text.split("\n", MAX_FRAMES)
    known = {line: _frame_of(line) for line in set(lines) if _LIKE_A_FRAME.match(line)}
    frames = [known[line] for line in lines if line in known]
    if "\n" in unfinished:
        frames.append(None)
    elif (last := _frame_of(unfinished)) and (last.module or last.method):  # its last number may have lost digits
        frames.append(replace(last, symbol_offset=None, bci=None))
    return frames


def _frame_of(line: str) -> Frame | None:
    if len(line) > MAX_LINE:
        return None
    if found := _NATIVE.fullmatch(line):
        module, offset, rest, pc = found.groups()
        if module is None:
            return Frame(Kind.NATIVE, int(pc, 16), VIA_LOG)
        if line.startswith("V") and module.lower().endswith(".dll"):
            module = "jvm.dll"  # early releases of JDK 8 print the name of whichever DLL they last looked for
        frame = Frame(Kind.NATIVE, 0, VIA_LOG, module=base_name(module) or module, module_offset=int(offset, 16))
        if named := _SYMBOL.fullmatch(rest or ""):
            frame = replace(frame, symbol=function_name(named[1]), symbol_offset=int(named[2], 16))
            return replace(frame, file=base_name(named[3]), line=int(named[4])) if named[3] else frame
        if name := re.match(r"[\w:~]+(?=[(+])", rest or "") if line.endswith(CUT) else None:
            return replace(frame, symbol=demangle(name[0]))
        return frame
    if found := _INTERPRETED.match(line):
        return replace(_java(Kind.INTERPRETED, found), bci=int(found["bci"]))
    if found := _COMPILED.match(line):
        compiler = (found["compiler"] or "").lower()
        frame = _java(Kind.JNI if found["size"] == "0" else Kind.COMPILED, found)
        tier = 4 if compiler in ("c2", "jvmci") and frame.kind == Kind.COMPILED else None
        frame = replace(frame, compiler="Graal") if compiler == "jvmci" else frame
        return replace(frame, pc=int(found["pc"] or "0", 16), tier=tier, osr=bool(found["osr"]))
    if found := _STUB.fullmatch(line):
        return Frame(Kind.STUB, int(found[2] or "0", 16), VIA_LOG, symbol=found[1] and plain_stub_name(found[1]))
    if found := _CUT_METHOD.match(line) if line.endswith(CUT) else None:
        kind = Kind.INTERPRETED if found[1] == "j" else Kind.COMPILED
        return Frame(kind, 0, VIA_LOG, class_name=_class_name(found[2]), method=found[3])
    return None


def is_far_from_symbol(frame: Frame) -> bool:
    """Whether a name that is only the nearest exported one is likely to be another function's."""
    return (frame.symbol_offset or 0) >= (_LONG_IN_JVM if is_jvm(frame) else _LONG_FUNCTION)


def _java(kind: str, found: re.Match[str]) -> Frame:
    class_name = _class_name(found["class"])
    return Frame(kind, 0, VIA_LOG, class_name=class_name, method=found["method"], signature=found["signature"])


def _class_name(written: str) -> str:
    """A hidden class as Class.getName spells it."""
    return re.sub(r"[+.](?=0x[0-9a-f]+$)", "/", written)


def function_name(written: str) -> str:
    """Spells a function as our own symbols are spelled: without a return type or parameters."""
    name, clones = _CLONE.sub("", written), "".join(_CLONE.findall(written))
    return (without_signature(name) or demangle(name)) + clones


class _Scope(NamedTuple):
    class_name: str
    method: str
    bci: int
    line: int | None


class _Record(NamedTuple):
    """A debug record of compiled code. Its pc is above `start`, and at most `end`."""

    end: int
    start: int
    scopes: list[_Scope]


class Listings:
    """The JIT's debug records, which since JDK 17 are comments in a log's listings of the first few compiled frames."""

    def __init__(self, log: CrashLog) -> None:
        self._tiers = [
            (range(int(start, 16), int(end, 16)), int(tier)) for tier, start, end in _LISTING.findall(log.text)[:100]
        ]
        self._records: list[_Record] = []
        address, is_undecoded = 0, False
        scopes: list[_Scope] = []
        for line in log.text.split("\n") if "\n; - " in log.text else ():
            if (found := _CODE_LINE.match(line)) and (following := int(found[1], 16)) != address:
                if scopes:
                    end = address + _UNDECODED_UNIT if is_undecoded else min(following, address + 16)
                    self._records.append(_Record(end, address, scopes))
                address, is_undecoded, scopes = following, bool(found[2]), []
            elif found := _SCOPE.match(line[:MAX_LINE]):
                number = int(found[4]) if found[4] else None
                scopes.append(_Scope(_class_name(found[1]), found[2], int(found[3]), number))
        self._records.sort(key=lambda record: record.end)
        self._ends = [record.end for record in self._records]

    def frames_at(self, frame: Frame, is_call: bool) -> list[Frame]:
        """A compiled frame, after those inlined in it. Only a call is sure to have a record of its own."""
        frame = replace(frame, tier=next((tier for code, tier in self._tiers if frame.pc in code), frame.tier))
        index = bisect_left(self._ends, frame.pc)
        if not is_call or index == len(self._ends) or self._records[index].start >= frame.pc:
            return [frame]
        *inlined, own = self._records[index].scopes
        if (own.class_name, own.method) != (frame.class_name, frame.method) or own.bci < 0:
            return [frame]
        inner = Frame(Kind.INLINED, frame.pc, frame.via, frame.guess, tier=frame.tier, compiler=frame.compiler)
        return [
            *(replace(inner, **scope._asdict()) for scope in inlined),
            replace(frame, bci=own.bci, line=own.line),
        ]
