"""Keeps pauses out of the collector's own, in which objects are half moved and some cannot be read."""

from __future__ import annotations

import time

from dbgplugin.hotspot.layout import vm
from dbgplugin.model.errors import attempt
from dbgplugin.survey.session import Session
from dbgplugin.targets.live.running import RunningProcess
from dbgplugin.targets.live.snapshot import Snapshot

_PATIENCE_SECONDS = 2.0
_MAX_SPOILT = 8


class CollectorWatch:
    """Watches for collections during one reading. One that outlasts its patience may be what the user wants to see."""

    def __init__(self, session: Session, process: RunningProcess) -> None:
        self._process = process
        jvm = session.jvm
        self._flag = attempt(lambda: jvm.structs.static(vm.HEAP) + jvm.structs.offset(vm.HEAP_IN_GC)) if jvm else None
        self._patience = _PATIENCE_SECONDS
        self._spoilt = 0

    def wait(self) -> None:
        """Waits until no collection is under way."""
        deadline = time.monotonic() + self._patience
        while self._flag and self._patience > 0 and self._process.is_set(self._flag):
            time.sleep(0.0005)
            self._patience = deadline - time.monotonic()

    def spoils(self, snapshot: Snapshot) -> bool:
        """Whether one began before the last thread stopped, and it is worth another pause."""
        is_spoilt = bool(self._flag and snapshot.is_paused and self._process.is_set(self._flag))
        self._spoilt += is_spoilt
        return is_spoilt and self._patience > 0 and self._spoilt <= _MAX_SPOILT
