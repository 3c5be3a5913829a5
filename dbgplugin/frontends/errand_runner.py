"""The debugger's side of a job that the shell has started it for."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from dbgplugin.commands.debugger import Debugger, examine
from dbgplugin.commands.parser import file_search, shell_parser
from dbgplugin.frontends.shell.errands import ANSWER, FOLDER_VARIABLE, REQUEST, TEXT
from dbgplugin.model.errors import InputError, JstackWalkError
from dbgplugin.render.text.style import Style

_TO_ATTACH = "use sudo, or in a container add the SYS_PTRACE capability"
_TO_ATTACH_ON_A_MAC = "macOS lets a debugger into a notarised JDK only once it is signed again, as docs/macos.md shows"


class Driver(Protocol):
    @property
    def debugger(self) -> Debugger: ...

    def attached(self, pid: int, with_symbols: bool) -> AbstractContextManager[None]: ...

    def open_core(self, core: str, exe: str | None, sysroot: str | None, folders: Sequence[str]) -> None: ...


def serve(driver: Driver) -> None:
    folder = Path(os.environ[FOLDER_VARIABLE])
    request = json.loads((folder / REQUEST).read_text())
    try:
        answer = _backtraces(driver, request) if "core" in request else _walk(driver, request, folder)
    except (JstackWalkError, ModuleNotFoundError, OSError) as error:
        answer = {"error": str(error)}
    (folder / ANSWER).write_text(json.dumps(answer))


def refusal(pid: int, why: str) -> InputError:
    return InputError(
        f"cannot attach to process {pid}: {why.strip().rstrip('.')}",
        _TO_ATTACH_ON_A_MAC if sys.platform == "darwin" else _TO_ATTACH,
    )


def _backtraces(driver: Driver, request: dict[str, Any]) -> dict[str, object]:
    driver.open_core(request["core"], request["exe"], request["sysroot"], request["folders"])
    return {"stacks": list(driver.debugger.backtraces(dict(request["limits"])).items())}


def _walk(driver: Driver, request: dict[str, Any], folder: Path) -> dict[str, object]:
    arguments = shell_parser(request["words"]).parse_args(request["words"])
    driver.debugger.attachment.rehearse(arguments.pid, file_search(arguments))
    with driver.attached(arguments.pid, with_symbols=arguments.compare):
        output = examine(driver.debugger, arguments, Style(request["terminal"]), interactive=False)
    with open(folder / TEXT, "w", encoding="utf-8", errors="surrogatepass", newline="") as text:
        text.writelines(output.text)
    return {"status": output.status}
