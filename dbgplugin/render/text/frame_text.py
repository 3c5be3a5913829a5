"""The words for one frame. All of them are safe to print."""

from __future__ import annotations

from dbgplugin.model.frames import Kind
from dbgplugin.model.kinds import Relation
from dbgplugin.model.report import Frame, Inline, JavaText, LocalValue, Lock
from dbgplugin.render.escape import printable
from dbgplugin.render.text.style import Role, Style

_KIND_WIDTH = len("Java interpreted")
_RELATIONS: dict[Relation, str] = {Relation.PARKING: "parked on", Relation.ELIMINATED: "lock eliminated on"}


def name(frame: Frame) -> str:
    """What a person would call the code."""
    if frame.method is not None:
        return printable(f"{frame.class_name}.{frame.method}")
    if frame.kind == Kind.SIGNAL:
        return "<signal handler called>"
    if frame.symbol is not None:
        return printable(frame.symbol)
    if frame.module is not None:
        return printable(frame.module) + _offset(frame.module_offset)
    return "<unknown code>"


def source(frame: Frame) -> str:
    if frame.kind == Kind.JNI:
        return "Native Method"
    if frame.file is None and frame.line is not None:  # a crash log has no Java source files
        return f"line {frame.line}"
    if frame.file is None:
        return "" if frame.bci is None else f"bci {frame.bci}"
    return printable(frame.file) + ("" if frame.line is None else f":{frame.line}")


def describe(frame: Frame, style: Style) -> str:
    """The name, then where it is, then anything unusual or unsure about it."""
    words = [style.paint(role(frame), name(frame)) + (_offset(frame.symbol_offset) if _is_named_code(frame) else "")]
    if where := source(frame):
        words.append(f"({where})")
    if frame.module is not None and _is_named_code(frame):
        words.append(style.paint(Role.FAINT, f"in {printable(frame.module)}{_offset(frame.module_offset)}"))
    compiler = frame.jit if frame.kind == Kind.COMPILED else None
    marks = compiler, frame.osr and "OSR", frame.deoptimized and "deoptimised", frame.redefined and "old version"
    if facts := [fact for fact in (*marks, frame.inlines_unread and "line may be inlined") if fact]:
        words.append(style.paint(Role.FAINT, f"[{', '.join(facts)}]"))
    return " ".join(words + [style.paint(Role.DOUBT, doubt) for doubt in doubts(frame)])


def inline_text(inline: Inline, style: Style) -> str:
    where = "" if inline.file is None else f" ({inline.file}:{inline.line})"
    return style.paint(Role.NATIVE, printable(inline.symbol or "<unnamed>")) + printable(where)


def inline_columns(frame: Frame, style: Style) -> list[str]:
    """The lines that go above a frame's own."""
    label = "native inlined" if frame.method is None else "Kotlin inlined"
    start = f"{'':14}  {style.paint(role(frame), label.ljust(_KIND_WIDTH))}  "
    return [start + inline_text(inline, style) for inline in frame.inlines]


def doubts(frame: Frame) -> list[str]:
    marks = ["[approximate]"] if frame.approximate else []
    return [*marks, f"[guess: {frame.via}]"] if frame.guess else marks


def kind(frame: Frame) -> str:
    return frame.kind if frame.method is None else "Java" if frame.kind == Kind.JAVA else f"Java {frame.kind}"


def columns(frame: Frame, style: Style) -> str:
    """A frame's line, without its number."""
    is_unknown = frame.pc == 0 and (frame.kind != Kind.NATIVE or frame.module is not None)  # as in a crash log
    pc = style.paint(Role.FAINT, " " * 14 if is_unknown else f"{frame.pc:#014x}")
    return f"{pc}  {style.paint(role(frame), kind(frame).ljust(_KIND_WIDTH))}  {describe(frame, style)}"


def contents(frame: Frame, style: Style) -> list[str]:
    """A line for each lock and each local."""
    lines = [style.paint(Role.DOUBT, f"- {_lock(lock)}") for lock in frame.locks]
    return lines + [printable(f"  {local} = {_value(value)}") for local, value in (frame.locals or {}).items()]


def role(frame: Frame) -> str:
    if frame.method is not None:
        return Role.JAVA
    return Role.NATIVE if frame.kind == Kind.NATIVE else Role.GENERATED


def _is_named_code(frame: Frame) -> bool:
    return frame.symbol is not None and frame.method is None and frame.kind != Kind.SIGNAL


def _offset(offset: int | None) -> str:
    return f"+{offset:#x}" if offset else ""


def _lock(lock: Lock) -> str:
    text = f"{_RELATIONS.get(lock.relation) or lock.relation.replace('-', ' ')} {lock.class_name}"
    if lock.mirror_of is not None:
        text += f" for {lock.mirror_of}"
    if lock.address is not None:
        text += f" at {lock.address:#x}"
    elif lock.relation is Relation.ELIMINATED:
        text += " (scalar replaced)"
    if lock.owner is not None:
        text += f', held by "{lock.owner}"'
    return printable(text)


def _value(value: LocalValue) -> str:
    if value is None:
        return "null"
    if isinstance(value, JavaText):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return str(value).lower() if isinstance(value, bool) else str(value)
