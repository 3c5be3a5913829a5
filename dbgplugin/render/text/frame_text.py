"""The words for one frame. All of them are safe to print."""

from __future__ import annotations

from dbgplugin.model.frames import Frame, Kind, LocalValue, Lock, Site
from dbgplugin.model.jvm import JavaText
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Role, Style

_KIND_WIDTH = len("Java interpreted")
_COMPILERS = {1: "C1", 2: "C1", 3: "C1", 4: "C2"}
_RELATIONS = {"parking": "parked on", "eliminated": "lock eliminated on"}


def name(site: Site) -> str:
    """What a person would call the code."""
    if site.method is not None:
        return printable(f"{site.class_name}.{site.method}")
    if site.kind == Kind.SIGNAL:
        return "<signal handler called>"
    if site.symbol is not None:
        return printable(site.symbol)
    if site.module is not None:
        return printable(site.module) + _offset(site.module_offset)
    return "<unknown code>"


def source(site: Site) -> str:
    if site.kind == Kind.JNI:
        return "Native Method"
    if site.file is None:
        return "" if site.bci is None else f"bci {site.bci}"
    return printable(site.file) + ("" if site.line is None else f":{site.line}")


def describe(frame: Frame, style: Style) -> str:
    """The name, then where it is, then anything unusual or unsure about it."""
    site = frame.site
    words = [style.paint(role(site), name(site)) + (_offset(site.symbol_offset) if _is_named_code(site) else "")]
    if where := source(site):
        words.append(f"({where})")
    if site.module is not None and _is_named_code(site):
        words.append(style.paint(Role.FAINT, f"in {printable(site.module)}{_offset(site.module_offset)}"))
    compiler = _COMPILERS.get(site.tier or 0) if site.kind == Kind.COMPILED else None
    marks = compiler, site.osr and "OSR", site.deoptimized and "deoptimised", site.redefined and "old version"
    if facts := [fact for fact in marks if fact]:
        words.append(style.paint(Role.FAINT, f"[{', '.join(facts)}]"))
    return " ".join(words + [style.paint(Role.DOUBT, doubt) for doubt in doubts(frame)])


def doubts(frame: Frame) -> list[str]:
    marks = ["[approximate]"] if frame.site.approximate else []
    return [*marks, f"[guess: {frame.via}]"] if frame.is_guess else marks


def kind(site: Site) -> str:
    return site.kind if site.method is None else f"Java {site.kind}"


def columns(frame: Frame, style: Style) -> str:
    """A frame's line, without its number."""
    site = frame.site
    pc = style.paint(Role.FAINT, f"{site.pc:#014x}")
    return f"{pc}  {style.paint(role(site), kind(site).ljust(_KIND_WIDTH))}  {describe(frame, style)}"


def contents(frame: Frame, style: Style) -> list[str]:
    """A line for each lock and each local."""
    lines = [style.paint(Role.DOUBT, f"- {_lock(lock)}") for lock in frame.locks]
    return lines + [printable(f"  {local} = {_value(value)}") for local, value in (frame.locals or {}).items()]


def role(site: Site) -> str:
    if site.method is not None:
        return Role.JAVA
    return Role.NATIVE if site.kind == Kind.NATIVE else Role.GENERATED


def _is_named_code(site: Site) -> bool:
    return site.symbol is not None and site.method is None and site.kind != Kind.SIGNAL


def _offset(offset: int | None) -> str:
    return f"+{offset:#x}" if offset else ""


def _lock(lock: Lock) -> str:
    text = f"{_RELATIONS.get(lock.relation) or lock.relation.replace('-', ' ')} {lock.class_name}"
    if lock.mirror_of is not None:
        text += f" for {lock.mirror_of}"
    text += " (scalar replaced)" if lock.address is None else f" at {lock.address:#x}"
    if lock.owner is not None:
        text += f', held by "{lock.owner}"'
    return printable(text)


def _value(value: LocalValue) -> str:
    if value is None:
        return "null"
    if isinstance(value, JavaText):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return str(value).lower() if isinstance(value, bool) else str(value)
