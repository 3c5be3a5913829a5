"""A Mach-O file as a process would hold it, with no emulator."""

from dbgplugin import arch as arches
from dbgplugin.binaries.process import Process
from dbgplugin.model.errors import ReadError
from dbgplugin.model.target import MemoryRange
from tests.support.darwin import jdks

SLIDE = 0x4_0000_0000


class FileTarget:
    pid = None

    def __init__(self, cpu, path, data=None):
        self.arch = arches.by_name({"arm64": "aarch64"}.get(cpu, cpu), "darwin")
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
