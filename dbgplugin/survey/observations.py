"""Holds what `explain` reads beside the stacks. A slim core keeps these facts, and not the memory they came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model import loading
from dbgplugin.model.errors import InputError
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.report import Channel, Gauge, Vitals
from dbgplugin.model.stack import Stack
from dbgplugin.model.target import Target
from dbgplugin.survey.channels import channels_in_objects
from dbgplugin.survey.report import Survey
from dbgplugin.survey.vitals import read_vitals


class Observations(NamedTuple):
    vitals: Vitals | None = None
    channels: Mapping[int, Channel] = {}  # by tid

    def added_to(self, survey: Survey) -> Survey:
        channels = self.channels
        threads = (replace(t, channel=one) if (one := channels.get(t.tid or 0)) else t for t in survey.report.threads)
        return survey.having(vitals=self.vitals, threads=tuple(threads))

    def encoded(self) -> dict[str, Any]:
        from dataclasses import asdict

        channels = {str(tid): asdict(channel) for tid, channel in self.channels.items()}
        return {"vitals": self.vitals and asdict(self.vitals), "channels": channels}

    @classmethod
    def decoded(cls, kept: Mapping[str, Any]) -> Observations:
        """Reads what a slim core has kept, or raises ValueError if that is damaged."""
        vitals, channels = kept.get("vitals"), kept.get("channels", {})
        if not isinstance(channels, dict):
            raise ValueError("its channels are no table")
        by_tid = {int(tid): loading.loaded(Channel, channel) for tid, channel in channels.items()}
        return cls(None if vitals is None else loading.loaded(Vitals, vitals), by_tid)


def observe(target: Target, jvm: Jvm | None, survey: Survey, walk: Callable[[int], Stack]) -> Observations:
    """Reads them from a core or a debugger's process, or takes those that a slim core has kept."""
    kept, report = target.kept_facts, survey.report
    if kept:
        try:
            return Observations.decoded(kept.observations or {})
        except ValueError:
            raise InputError("this is a slim core whose note is damaged", "copy it again") from None
    if jvm is None:
        return Observations()
    vitals = replace(
        read_vitals(jvm, report.jvm.collector if report.jvm else None), threads=Gauge(len(target.threads()))
    )
    return Observations(vitals, channels_in_objects(jvm, survey.stacks, walk))
