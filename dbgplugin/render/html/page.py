"""The result of triage as one HTML file. Names travel as JSON, and page.js puts them only into text nodes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dbgplugin.model.report import Group, Triage
from dbgplugin.render.escape import printable
from dbgplugin.render.html.template import filled
from dbgplugin.render.text import triage_table as table
from dbgplugin.triaging.census import Call, Census, colour_of
from dbgplugin.triaging.signature import Location


def render(triage: Triage, censuses: Mapping[str, Census]) -> str:
    numbers: dict[Call, int] = {}
    groups = [_group(group, censuses[group.signature], numbers) for group in triage.groups]
    data = {
        "summary": table.summary(triage),
        "groups": groups,
        "calls": [(printable(call.name), call.kind) for call in numbers],
        "failed": [(printable(failure.path), printable(failure.error)) for failure in triage.failed],
    }
    return filled("page", data)


def _group(group: Group, census: Census, numbers: dict[Call, int]) -> dict[str, Any]:
    return {
        "signature": printable(group.signature),
        "cause": [printable(text) for text in table.cause(group)],
        "blame": table.blamed(group),
        "location": Location.TITLES[group.location],
        "evidence": printable(group.evidence),
        "jdks": printable(table.jdks(group)),
        "inputs": printable(table.inputs(group)),
        "cores": [printable(core) for core in group.cores],
        "representative": printable(group.representative),
        "stack": [
            (printable(frame.name), colour_of(frame), printable(frame.kind), printable(table.source(frame)))
            for frame in group.stack
        ],
        "threads": [
            {
                "count": count,
                "idle": stack not in census.at_work,
                "names": [printable(name) for name in sorted(census.names[stack])],
                "calls": [numbers.setdefault(call, len(numbers)) for call in stack],
            }
            for stack, count in sorted(census.counts.items())
        ],
    }
