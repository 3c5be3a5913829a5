"""What a module needs of its process."""

from __future__ import annotations

from collections.abc import Callable

from dbgplugin.formats.files import Read
from dbgplugin.model.memory import Memory
from dbgplugin.model.records import NamedTuple
from dbgplugin.process.locate import Locator


class ModuleContext(NamedTuple):
    read_target: Read  # what the target itself holds
    memory: Memory  # that, and what files can add
    locator: Locator
    warn: Callable[[str], None]
