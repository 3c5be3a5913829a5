"""Makes one report of several: of the files about one death, or of the readings of one JVM."""

from __future__ import annotations

from collections.abc import Sequence

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.inputs import one_death, series
from dbgplugin.inputs.documents import Part
from dbgplugin.model.report import Report


def combined(parts: Sequence[Part]) -> Report:
    """Gives one diagnosed report. The parts are in the order in which they were named."""
    if not parts[1:]:
        return diagnose(parts[0].report)
    if any(part.report.crash for part in parts):
        return one_death.one_death(parts)
    return series.series_of([(part.name, part.report) for part in parts])
