"""The source maps of JSR 45, in which Kotlin says what the lines past the end of a file stand for."""

from __future__ import annotations

from dbgplugin.model.patterns import lazy_pattern
from dbgplugin.model.records import NamedTuple

START, END = "SMAP\n", "*E\n"
_FILE = lazy_pattern(r"(\+ )?(\d{1,9}) (.+)")
_LINES = lazy_pattern(r"(\d{1,9})(?:#(\d{1,9}))?(?:,(\d{1,9}))?:(\d{1,9})(?:,(\d{1,9}))?")


class SourcePosition(NamedTuple):
    file: str
    line: int
    owner: str  # a class that was compiled from the file, as in kotlin/collections/MapsKt


class _Run(NamedTuple):
    first: SourcePosition
    output: range
    step: int  # output lines to each input line


class SourceMap:
    def __init__(self, text: str) -> None:
        self._strata: dict[str, list[_Run]] = {}
        runs: list[_Run] = []
        files: dict[str, tuple[str, str]] = {}
        section, number = "", "0"
        lines = iter(text.splitlines())
        for line in lines:
            if line.startswith("*"):
                section = line[:2]
                if section == "*S":
                    runs, files = self._strata.setdefault(line[2:].strip(), []), {}
            elif section == "*F" and (found := _FILE.fullmatch(line)):
                files[found[2]] = found[3], next(lines, "") if found[1] else ""
            elif section == "*L" and (found := _LINES.fullmatch(line)):
                number = found[2] or number
                count, start, step = int(found[3] or 1), int(found[4]), int(found[5] or 1)
                if number in files:
                    file, owner = files[number]
                    runs.append(
                        _Run(SourcePosition(file, int(found[1]), owner), range(start, start + count * step), step)
                    )

    def written_at(self, line: int) -> SourcePosition | None:
        """Where the code is that the class file gives this line."""
        run = self._run("Kotlin", line)
        return run and run.first._replace(line=run.first.line + (line - run.output.start) // run.step)

    def called_at(self, line: int) -> SourcePosition | None:
        """Finds the outermost call of inlined code. A run is one call, however a compiler spells it."""
        run = self._run("KotlinDebug", line)
        return run and run.first

    def _run(self, stratum: str, line: int) -> _Run | None:
        return next((run for run in self._strata.get(stratum, ()) if line in run.output), None)
