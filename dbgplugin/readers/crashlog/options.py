"""How the JVM was started. Text that its user wrote may hold secrets, so only names and numbers are taken from it."""

from __future__ import annotations

import re

from dbgplugin.model.names import base_name
from dbgplugin.model.records import replace
from dbgplugin.model.report import Jvm, Report
from dbgplugin.readers.crashlog.log import CrashLog

_LONGEST_COMMAND = 1 << 21
_FLAG_ROW = re.compile(r"^(\w+) (\w+) +:?= (\S*).*\{(?:command line|environment|config file|management|attach)", re.M)
_FLAG = re.compile(r"(?<!\S)-XX:(?:([+-])(\w+)|(\w+)=(\S*))(?!\S)")
_SIZE = re.compile(r"(?<!\S)-X(mx|ms|mn|ss)(\d{1,20}[kKmMgGtT]?)(?!\S)")
_SIZE_FLAGS = {"mx": "MaxHeapSize", "ms": "InitialHeapSize", "mn": "MaxNewSize", "ss": "ThreadStackSize"}
_NUMBER = re.compile(r"(-?\d{1,20})([kmgt]?)|-?\d{1,20}\.\d{1,20}", re.IGNORECASE)
_TEXT_FLAG = re.compile(r"File|Path|Error$|Command|Dir|Name|Options|Recording")
_AGENT = re.compile(
    r"(?<!\S)-(?:agentlib:|Xrun)([\w.-]{1,100})|(?<!\S)-(?:javaagent|agentpath):((?:(?! -\S)[^=]){1,1000})"
)
_LISTED_AGENT = re.compile(r"^(\S.{0,1000}?) path:.{0,1000}?, (?:not )?loaded, ", re.MULTILINE)
_COLLECTORS = {
    "G1": r"\bg1 gc\b|garbage-first heap",
    "ZGC": r"\bz gc\b|ZHeap",
    "Shenandoah": r"\bshenandoah gc\b|Shenandoah Heap",
    "Epsilon": r"\bepsilon gc\b|Epsilon Heap",
    "CMS": r"concurrent mark[ -]sweep g",
    "Parallel": r"\bparallel gc\b|PSYoungGen",
    "Serial": r"\bserial gc\b|tenured generation",
}


def arguments(log: CrashLog) -> str:
    return (log.line("jvm_args:") or log.line("Command Line:") or "")[:_LONGEST_COMMAND]


def jvm_of(log: CrashLog) -> Jvm:
    state = log.section("VM state").lstrip()
    about = f"{log.line('#? ?Java VM:')} {log.section('Heap')[:2000]}"
    return Jvm(
        version=log.build.version,
        arch=log.cpu or "unknown",
        name=log.build.name,
        collector=next((name for name, sign in _COLLECTORS.items() if re.search(sign, about)), None),
        flags=_flags(log),
        at_safepoint=not state.startswith("not at") if "\n" in state else None,
        build=log.build.release,
    )


def _flags(log: CrashLog) -> tuple[str, ...]:
    """Lists the JVM's flags, spelled as a core's are: sizes in bytes, and no text."""
    values: dict[str, str] = {}
    if log.has_all_of("[Global flags]"):
        for kind, name, value in _FLAG_ROW.findall(re.sub(" +", " ", log.section("[Global flags]")[:_LONGEST_COMMAND])):
            values[name] = {"true": "+", "false": "-"}.get(value, "") if kind == "bool" else _number(kind, value)
    else:
        for short, size in _SIZE.findall(arguments(log)):
            number = _number("", size)
            values[_SIZE_FLAGS[short]] = str(int(number) >> 10) if short == "ss" else number
        for switch, switched, name, value in _FLAG.findall(arguments(log)):
            values[switched or name] = switch or _number("ccstr" if _TEXT_FLAG.search(name) else "", value)
    return tuple(
        f"-XX:{value}{name}" if value in ("+", "-") else f"-XX:{name}={value}" for name, value in sorted(values.items())
    )


def _number(kind: str, text: str) -> str:
    found = None if kind.startswith("ccstr") else _NUMBER.fullmatch(text)
    if found is None:
        return "..."
    return str(int(found[1]) << 10 * " kmgt".index(found[2].lower() or " ")) if found[1] else str(float(text))


def agents(log: CrashLog) -> list[str]:
    """Lists the agents by their files' names, without options. Newer JDKs also list those attached later."""
    given = (name or base_name(path.strip()) for name, path in _AGENT.findall(arguments(log)))
    # Without options, only a known ending tells a path from the words that follow it.
    names = (re.sub(r"(\.(?:jar|so|dll|dylib)) .*", r"\1", name).split(" ")[0] for name in given)
    listed = map(base_name, _LISTED_AGENT.findall(log.section("JVMTI agents").partition("\n")[2][: 1 << 16]))
    return list(dict.fromkeys([*names, *listed]))


def main_class(log: CrashLog) -> str | None:
    """Gives the class that the JVM was started with; a jar's path names none."""
    found = re.match(r"(?:[\w.]+/)?([\w.$]{1,300})(?: |$)", log.line("java_command:") or "")
    return found[1] if found and not found[1].endswith((".jar", ".war", ".java")) else None


def class_path(log: CrashLog) -> list[str]:
    written = (log.line(r"java_class_path \(initial\):") or "")[:_LONGEST_COMMAND]
    return written.split(";" if log.os == "windows" else ":")


def with_private_details(report: Report, log: CrashLog) -> Report:
    """Adds the host, the command line and the environment, which are shown only when asked for."""
    command = " ".join(filter(None, [log.line("jvm_args:"), log.line("java_command:")])) or log.line("Command Line:")
    variables = re.findall(r"^([A-Za-z_]\w*)=(.*)\n", log.section("Environment Variables"), re.MULTILINE)
    return replace(report, host=log.line("Host:"), command_line=command, environment=dict(variables) or None)
