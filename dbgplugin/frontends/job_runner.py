"""The debugger's side of a job that the shell has started it for."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from dbgplugin.commands.debugger import Debugger
from dbgplugin.commands.parser import function_of, shell_parser
from dbgplugin.commands.sources.debugger import DebuggerSource
from dbgplugin.frontends.shell.jobs import ANSWER, FOLDER_VARIABLE, REQUEST, TEXT
from dbgplugin.model import garbage
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.render.text.style import Style
from dbgplugin.targets.live import access, tasks

_TO_ATTACH_ON_A_MAC = (
    "a notarised JDK must be signed again, as 'jstack-walk doctor' shows; "
    "without a desktop session, also run 'sudo DevToolsSecurity -enable'"
)


class Driver(Protocol):
    @property
    def debugger(self) -> Debugger: ...

    def attached(self, pid: int, with_symbols: bool) -> AbstractContextManager[None]: ...

    def open_core(self, core: str, exe: str | None, sysroot: str | None, folders: Sequence[str]) -> None: ...


def serve(driver: Driver) -> None:
    folder = Path(os.environ[FOLDER_VARIABLE])
    request = json.loads((folder / REQUEST).read_text())
    try:
        answer = _backtraces(driver, request) if "core" in request else _run(driver, request, folder)
    except (JstackWalkError, ModuleNotFoundError, OSError) as error:
        answer = {"error": str(error)}
    (folder / ANSWER).write_text(json.dumps(answer))


def refusal(pid: int, why: str) -> InputError:
    why = why.strip().rstrip(".")
    if sys.platform == "linux":
        return access.refusal(pid, why)
    return InputError(f"cannot attach to process {pid}: {why}", _TO_ATTACH_ON_A_MAC)


def _backtraces(driver: Driver, request: dict[str, Any]) -> dict[str, object]:
    driver.open_core(request["core"], request["exe"], request["sysroot"], request["folders"])
    return {"stacks": list(driver.debugger.backtraces(dict(request["limits"])).items())}


def _run(driver: Driver, request: dict[str, Any], folder: Path) -> dict[str, object]:
    call = shell_parser(request["words"]).call(request["words"])
    pid, source = call.pid, DebuggerSource(driver.debugger, call.search, interactive=False)
    assert pid and call.command
    function_of(call.command)  # imports it while the process still runs
    driver.debugger.cache.prefetch(pid, call.search)
    death = access.died(pid)
    with garbage.collection(on=False), _kept_stopped(pid), driver.attached(pid, with_symbols=call.view.compare):
        try:
            output = call.run(source=source, style=Style(request["terminal"]))
        except Exception:
            if _has_ended(pid):  # each debugger has errors of its own for that
                raise death from None
            raise
        has_died = _has_ended(pid)
    with open(folder / TEXT, "w", encoding="utf-8", errors="surrogatepass", newline="") as text:
        text.writelines(output.text)
    return {"status": output.status, **({"died": str(death)} if has_died else {})}


def _has_ended(pid: int) -> bool:
    if sys.platform == "linux":
        return tasks.living_thread(pid) is None
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@contextmanager
def _kept_stopped(pid: int) -> Iterator[None]:
    """Stops a process again if it was stopped before, since lldb sends SIGCONT as it detaches."""
    was_stopped = tasks.is_stopped(pid)
    try:
        yield
    finally:
        if was_stopped and not tasks.is_stopped(pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
