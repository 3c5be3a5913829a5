"""Finds the cores, crash logs and saved reports among files and folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from dbgplugin.inputs.documents import Document, documents_in
from dbgplugin.inputs.kinds import Role, is_compressed, kind_of
from dbgplugin.inputs.logs import LogDocument
from dbgplugin.inputs.opening import STANDARD_INPUT, is_code_archive
from dbgplugin.inputs.reading import chosen_log
from dbgplugin.model.errors import InputError
from dbgplugin.model.kinds import Source
from dbgplugin.model.records import dataclass, field
from dbgplugin.model.report import Failure

_NAMED, _IN_FOLDER, _DEEPER = range(3)
_CORE_NAME = re.compile(r"(^|[._-])core(dump)?([._-]|\d*$)|\.json$", re.IGNORECASE)
_COMPANION_NAME = re.compile(r"\.(class|jar|jsa|jfr|hprof|log|txt|html|debug|[ch]|so[.\d]*)(\.[\d]+)?(\.gz)?$")


@dataclass
class Inputs:
    files: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # what lies beside cores: other logs, libraries, classes
    failed: list[Failure] = field(default_factory=list)
    times: dict[str, str] = field(default_factory=dict)  # at which each log says that it was written

    @property
    def has_any(self) -> bool:
        return any(name == STANDARD_INPUT or os.path.exists(chosen_log(name)[0]) for name in self.files)


def find_inputs(paths: Iterable[str]) -> Inputs:
    """Lists what to read. The further a file is from having been named, the more it must look like an input."""
    inputs = Inputs()
    found: dict[str, tuple[str, int]] = {}

    def unreadable(error: OSError) -> None:
        inputs.failed.append(Failure(error.filename, f"the folder cannot be read: {error.strerror}"))

    for path in paths:
        if not os.path.isdir(path):
            found[os.path.abspath(path)] = path, _NAMED
            continue
        for folder, _, names in os.walk(path, onerror=unreadable):
            for file in (os.path.join(folder, name) for name in names):
                found.setdefault(os.path.abspath(file), (file, _IN_FOLDER if folder == path else _DEEPER))
    full_logs, excerpts, outputs = set(), {}, []
    for path, distance in sorted(found.values()):
        role = kind_of(path).role
        documents = _documents_in(path) if role == Role.TEXT else ()
        names = [f"{path}#{number + 1}" for number in range(len(documents))]
        names = names if documents[1:] and not documents[0].is_reading else [path]
        for name, document in zip(names, documents):
            if isinstance(document, LogDocument):
                log = document.log
                keys = [(os.path.dirname(path), text) for text in (log.heading, log.message) if text]
                if not log.is_excerpt:
                    full_logs.update(keys)
                elif keys:
                    excerpts[name] = keys[0]
                if time := log.line("[Tt]ime:"):
                    inputs.times[name] = time
        if documents and documents[0].source is Source.CONSOLE and distance != _NAMED:
            outputs.append(path)
        is_input = documents or distance == _NAMED or _may_be_input(path, role, distance)
        (inputs.files if is_input else inputs.skipped).extend(names)
    # The console gets the first lines of a log too.
    repeats = {name for name, key in excerpts.items() if key in full_logs}
    # A process's last output names no process, and is most likely that of a core beside it.
    folders = {os.path.dirname(name) for name in set(inputs.files).difference(outputs)}
    repeats.update(path for path in outputs if os.path.dirname(path) in folders)
    inputs.files = [name for name in inputs.files if name not in repeats]
    inputs.skipped = sorted([*inputs.skipped, *repeats])
    return inputs


def is_core_or_report(path: str) -> bool:
    """Recognises anything that may be a user's only record of a crash."""
    role = kind_of(path).role
    if role == Role.TEXT:
        return bool(_documents_in(path))
    return role in (Role.CORE, Role.ARCHIVE, Role.UNSUPPORTED) or is_compressed(path)


def _documents_in(path: str) -> Sequence[Document]:
    with suppress(InputError):
        return documents_in(path)
    return ()


def _may_be_input(path: str, role: Role, distance: int) -> bool:
    name = os.path.basename(path)
    if role == Role.CORE or (role == Role.TEXT and name.startswith("hs_err")):
        return True
    if _COMPANION_NAME.search(name) or is_code_archive(name):
        return False
    if role in (Role.ARCHIVE, Role.UNSUPPORTED) or _CORE_NAME.search(name) or is_compressed(path):
        return True
    # Deeper down may lie a whole JDK or root file system.
    return distance == _IN_FOLDER and role == Role.UNRELATED
