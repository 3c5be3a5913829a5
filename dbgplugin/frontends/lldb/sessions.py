"""Keeps a session on whatever process or core an lldb has."""

from __future__ import annotations

import os
import re

import lldb

from dbgplugin.commands.session_cache import SessionCache
from dbgplugin.commands.source_path import SourcePath
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import InputError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.records import replace
from dbgplugin.survey.session import Session
from dbgplugin.targets.lldb.common import core_path_of
from dbgplugin.targets.lldb.target import LldbTarget, target_of


class LldbSessions:
    def __init__(self, debugger: lldb.SBDebugger) -> None:
        self.debugger = debugger
        self.context = lldb.SBExecutionContext()
        self.cache: SessionCache[LldbTarget] = SessionCache()
        self._search = FileSearch()  # the last that the user gave
        self._mapped: list[str] = []
        self.source_path = SourcePath(lambda: [*self._mapped, os.curdir])

    def session(self) -> Session:
        return self.session_of(self.context.GetProcess())

    def session_of(self, process: lldb.SBProcess) -> Session:
        """Gives the session on a process. It asks for no thread or frame, so lldb's callbacks may use it."""
        search = self._search
        core = core_path_of(process)
        exe = process.GetTarget().GetExecutable().fullpath
        if core and not search.exe and exe and os.path.isfile(exe):
            search = replace(search, exe=exe)
        identity = process.GetUniqueID(), exe
        return self.cache.session(identity, search, core, process.GetProcessID(), lambda: target_of(process))

    def read_source_map(self) -> None:
        """Reads the source map ahead of need, since lldb aborts if its provider of frames reads a setting."""
        pairs = lldb.SBDebugger.GetInternalVariableValue("target.source-map", self.debugger.GetInstanceName())
        self._mapped = re.findall(r'-> "(.*)"$', "\n".join(pairs), re.MULTILINE)

    def turn_to(self, context: lldb.SBExecutionContext) -> None:
        # A command run from a script is given the context in which that script began, perhaps before the process did.
        if not context.GetProcess().IsValid() and (process := self.debugger.GetSelectedTarget().GetProcess()).IsValid():
            frame = process.GetSelectedThread().GetSelectedFrame()
            context = lldb.SBExecutionContext(frame if frame.IsValid() else process)
        self.context = context
        self.read_source_map()

    def execute(self, command: str) -> str:
        """Runs one of lldb's commands and gives its output, or raises InputError."""
        result = lldb.SBCommandReturnObject()
        self.debugger.GetCommandInterpreter().HandleCommand(command, result)
        if not result.Succeeded():
            raise InputError((result.GetError() or f"'{command}' failed").strip().removeprefix("error: "))
        return str(result.GetOutput() or "")


def registers_of(arch: Arch, frame: lldb.SBFrame) -> dict[int, int]:
    registers = {number: frame.FindRegister(name) for number, name in arch.register_names.items()}
    return {number: value.GetValueAsUnsigned() for number, value in registers.items() if value.GetError().Success()}
