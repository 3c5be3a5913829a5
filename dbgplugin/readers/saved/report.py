"""Reads a saved report from its JSON."""

from __future__ import annotations

from typing import Any

from dbgplugin.model.loading import loaded
from dbgplugin.model.report import Report
from dbgplugin.readers.saved.upgrade import upgraded


def saved_report(document: dict[str, Any]) -> Report:
    """Builds a report from its parsed JSON. Raises ValueError for one that is not whole."""
    return upgraded(loaded(Report, document))
