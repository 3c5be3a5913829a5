"""Small DLLs from MinGW and from clang, a process that has loaded one, and what LLVM's tools say of it."""

import json
import re

from dbgplugin.arch.windows import WINDOWS_X86_64
from dbgplugin.formats.files import File
from dbgplugin.formats.pe.file import PeFile
from dbgplugin.model.errors import ReadError
from dbgplugin.model.options import FileSearch
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.target import ImageBuild, MemoryRange
from dbgplugin.process.process import Process
from tests.support.cache import cached, digest
from tests.support.programs import SPECIMENS
from tests.support.tools import program, run
from tests.support.windows import boot, linux_path, mingw, windows_path

BASE = 0x7FF8_1234_0000  # no linker's choice, so everything is relocated
FRAMES = (SPECIMENS / "frames.c", SPECIMENS / "frames.s")


def by_mingw(*flags, sources=FRAMES):
    """A cached frames.dll, with DWARF and COFF symbols unless the flags say otherwise."""
    compiler = mingw("g++" if sources[0].suffix == ".cpp" else "gcc")

    def make(folder):
        run(compiler, "-shared", "-g", *flags, *sources, "-o", folder / "frames.dll")

    return cached(f"windows/dlls/{digest('mingw', flags, *sources)}", make) / "frames.dll"


def by_clang(*flags, sources=FRAMES):
    """A cached frames.dll for Microsoft's ABI, with frames.pdb beside it."""

    def make(folder):
        objects = [folder / f"{source.name}.obj" for source in sources]
        for source, output in zip(sources, objects):
            options = ("-g", "-gcodeview", *flags) if source.suffix != ".s" else ()
            run(program("clang"), "--target=x86_64-pc-windows-msvc", "-c", *options, source, "-o", output)
        linking = "/dll", "/noentry", "/nodefaultlib", "/debug", r"/pdbaltpath:D:\build\frames.pdb"
        run(program("lld-link"), *linking, f"/out:{folder}/frames.dll", *objects)

    return cached(f"windows/dlls/{digest('clang', 'pdb', flags, *sources)}", make) / "frames.dll"


def of_wine(name):
    boot()
    return linux_path(rf"C:\windows\system32\{name}")


def opened(path):
    return PeFile(str(path), File(str(path)).read)


def as_loaded(path):
    """The image's bytes in memory, but for relocation."""
    data, image = path.read_bytes(), opened(path).image
    memory = bytearray(data[: image.headers_size].ljust(image.size, b"\0"))
    for section in image.sections:
        memory[section.start : section.start + section.file_size] = data[section.offset :][: section.file_size]
    return bytes(memory)


class Loaded:
    """A target with one DLL at BASE. Like a dump of stacks alone, it holds none of it unless given `memory`."""

    arch = WINDOWS_X86_64
    pid = debug_info = kept_facts = None

    def __init__(self, path, recorded=None, memory=b"", **changes):
        image = opened(path).image
        build = ImageBuild(image.size, image.timestamp, image.checksum)._replace(**changes)
        self._mapping = MemoryRange(BASE, BASE + image.size, recorded or windows_path(path), build=build)
        self._memory = memory

    def read(self, address, size):
        if not BASE <= address <= BASE + len(self._memory) - size:
            raise ReadError.at(address)
        return self._memory[address - BASE : address - BASE + size]

    def threads(self):
        return []

    def mappings(self):
        return [self._mapping]


def loaded(path, *arguments, search=None, **options):
    """The process and its one module."""
    process = Process(Loaded(path, *arguments, **options), search or FileSearch())
    return process, process.modules.at(BASE)


def stopped_at(offset):
    return Registers(BASE + offset, 0, None, Via.REGISTERS, interrupted=True)


def exports(path):
    """RVAs by name."""
    text = run(program("llvm-readobj"), "--coff-exports", path).stdout
    return {name: int(rva, 16) for name, rva in re.findall(r"Name: (\S+)\n +RVA: (\w+)", text)}


def instructions(path):
    """The RVA of each instruction that is no padding."""
    text, base = run(program("llvm-objdump"), "-d", "--no-show-raw-insn", path).stdout, opened(path).image.base
    rows = re.findall(r"^ *([0-9a-f]+):\s+(\S+)", text, re.MULTILINE)
    return [int(address, 16) - base for address, name in rows if not name.startswith(("nop", "int3"))]


def symbolized(path, offsets):
    """For each RVA, llvm-symbolizer's function, file and line, from the innermost function."""
    asked = "".join(f"{offset:#x}\n" for offset in offsets)
    options = "--output-style=JSON", "--relative-address", "--no-demangle", "--basenames", f"--obj={path}"
    answers = map(json.loads, run(program("llvm-symbolizer"), *options, input=asked).stdout.splitlines())
    return [
        [(row["FunctionName"], re.split(r"[\\/]", row["FileName"])[-1], row["Line"]) for row in answer["Symbol"]]
        for answer in answers
    ]
