"""A library as a process would have it loaded, without a process: every page comes from the file."""

from pathlib import Path

from elftools.elf.elffile import ELFFile

from dbgplugin.arch import linux_arches
from dbgplugin.model.errors import ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.process import Process
from tests.support.tools import run

BASE = 0x7F00_0000_0000
_MACHINES = {"EM_X86_64": 62, "EM_AARCH64": 183, "EM_PPC64": 21}


class ImageTarget:
    pid = debug_info = kept_facts = None

    def __init__(self, path):
        with open(path, "rb") as stream:
            image = ELFFile(stream)
            self.arch = next(arch for arch in linux_arches() if arch.elf_machine == _MACHINES[image["e_machine"]])
            end = max(load["p_vaddr"] + load["p_memsz"] for load in image.iter_segments("PT_LOAD"))
        self._mappings = [MemoryRange(BASE, BASE + end + -end % 4096, str(path), 0, True)]

    def read(self, address, size):
        raise ReadError.at(address)

    def mappings(self):
        return self._mappings


def loaded(path, search=None):
    """The Process and the Module, at BASE."""
    process = Process(ImageTarget(path), search)
    (module,) = process.modules
    return process, module


def memory_of(arch, address, data):
    """A Memory that holds just these bytes."""

    def fetch(at, size):
        if not address <= at <= address + len(data) - size:
            raise ReadError.at(at)
        return data[at - address : at - address + size]

    return Memory(arch, fetch)


def system_library(name, compiler="cc"):
    return Path(run(compiler, f"-print-file-name={name}").stdout.strip()).resolve()
