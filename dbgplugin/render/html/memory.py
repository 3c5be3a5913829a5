"""What holds the memory as one HTML file. Names travel as JSON, and memory.js puts them only into text nodes."""

from __future__ import annotations

from typing import Any

from dbgplugin.diagnose.memory import type_name
from dbgplugin.memory.branches import Branch
from dbgplugin.model.footprint import MemoryReport
from dbgplugin.model.names import amount
from dbgplugin.render.escape import printable
from dbgplugin.render.html.template import filled
from dbgplugin.render.text.memory import answer, tables

_CLASSES_SHOWN = 200


def render(report: MemoryReport, heap: Branch) -> str:
    data = {
        "answer": [(label, printable(text)) for label, text in answer(report)],
        "heap": _branch(heap),
        "tables": list(tables(report, _CLASSES_SHOWN)),
    }
    return filled("memory", data)


def _branch(branch: Branch) -> dict[str, Any]:
    count = f"{branch.objects:,} " if branch.objects else ""
    return {
        "name": printable(count + type_name(branch.name)),
        "bytes": branch.bytes,
        "size": amount(branch.bytes),
        "isRoot": not branch.objects,
        "branches": [_branch(one) for one in branch.branches],
    }
