"""Targets that need no debugger. As a program, it prints the JSON report of a snapshot."""

import sys
from pathlib import Path

from dbgplugin import arch as arches
from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.model.errors import ReadError
from dbgplugin.model.options import WalkOptions
from dbgplugin.model.target import MemoryRange, OsThread, Target
from dbgplugin.process.process import Process
from dbgplugin.render.json import json_report
from dbgplugin.survey.session import Session
from tests.support.darwin import jdks
from tests.support.darwin.snapshot import Snapshot

SLIDE = 0x4_0000_0000


def darwin_arch(cpu):
    return arches.by_name({"arm64": "aarch64"}.get(cpu, cpu), "darwin")


class SnapshotTarget(Target):
    def __init__(self, snapshot):
        self._snapshot = snapshot
        self.arch = darwin_arch(snapshot.cpu)

    def read(self, address, size):
        if len(data := self._snapshot.read(address, size)) < size:
            raise ReadError.at(address)
        return data

    def threads(self):
        return list(map(OsThread, self._snapshot.threads))

    def registers(self, tid):
        return {number: self._snapshot.threads[tid][name] for number, name in self.arch.register_names.items()}

    def mappings(self):
        return sorted(
            MemoryRange(at, at + size, image["path"], at - image["start"], name == "__TEXT")
            for image in self._snapshot.images
            for name, at, size in image["segments"]
        )


class FileTarget:
    """A Mach-O file as a process would hold it."""

    pid = debug_info = kept_facts = None

    def __init__(self, cpu, path, data=None):
        self.arch = darwin_arch(cpu)
        data, self._segments = data or path.read_bytes(), []
        for name, address, size, offset, file_size, _ in jdks.segments(path):
            mapping = MemoryRange(
                SLIDE + address, SLIDE + address + size, f"/gone/{path.name}", offset, name == "__TEXT"
            )
            self._segments.append((mapping, data[offset : offset + file_size].ljust(size, b"\0")))

    def read(self, address, size):
        for mapping, data in self._segments:
            if mapping.start <= address <= mapping.end - size:
                return data[address - mapping.start : address - mapping.start + size]
        raise ReadError.at(address)

    def mappings(self):
        return [mapping for mapping, _ in self._segments]


def loaded(cpu, path, data=None):
    """The process and its one module."""
    process = Process(FileTarget(cpu, path, data))
    (module,) = process.modules
    return process, module


if __name__ == "__main__":
    session = Session(SnapshotTarget(Snapshot(Path(sys.argv[1]))))
    sys.stdout.writelines(json_report.render(diagnosed(session.survey(WalkOptions()))))
