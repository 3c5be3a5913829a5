"""Feeds arbitrary bytes to our own parsers, which may refuse them but must raise nothing else, and must end.

pip install atheris; python -m tests.fuzz.parsers NAME [LIBFUZZER-OPTIONS], such as: cfi -max_total_time=60
"""

import shutil
import struct
import sys
import tempfile
import zlib
from contextlib import nullcontext, suppress
from pathlib import Path

if __name__ == "__main__":
    import atheris

    import dbgplugin

    del sys.meta_path[0]  # the package's own finder, which would come before the fuzzer's

with atheris.instrument_imports(include=["dbgplugin"]) if __name__ == "__main__" else nullcontext():
    import dbgplugin.inputs.accounts
    import dbgplugin.inputs.dumps
    import dbgplugin.inputs.log_parts
    import dbgplugin.inputs.logs
    import dbgplugin.inputs.series
    import dbgplugin.readers.crashlog.report  # noqa: F401 - likewise
    from dbgplugin.arch import linux_arches
    from dbgplugin.formats.demangle import demangle
    from dbgplugin.formats.dwarf.lines import LineFinder
    from dbgplugin.formats.elf import headers as elf
    from dbgplugin.formats.elf.file import ElfFile
    from dbgplugin.formats.elf.inflate import Inflater
    from dbgplugin.formats.files import from_bytes
    from dbgplugin.formats.structures import Section
    from dbgplugin.hotspot.layout.compressed import CompressedStream
    from dbgplugin.inputs import archives  # noqa: F401 - likewise
    from dbgplugin.inputs.cores import open_core
    from dbgplugin.inputs.reading import report_of
    from dbgplugin.model.errors import JstackWalkError, ReadError
    from dbgplugin.model.memory import Memory
    from dbgplugin.model.options import FileSearch
    from dbgplugin.model.registers import Registers, Via
    from dbgplugin.model.target import MemoryRange
    from dbgplugin.native.unwind.dwarf_tables import FrameSection
    from dbgplugin.native.unwind.expressions import evaluate
    from dbgplugin.native.unwind.native import NativeUnwinder
    from dbgplugin.native.unwind.rules import compile_step
    from dbgplugin.process.process import Process
    from dbgplugin.render.text import explanation
    from dbgplugin.render.text.style import Style
    from dbgplugin.targets.core.notes import CoreNotes

X86_64 = next(linux_arches())
BASE = 0x10000
ANY_MEMORY = Memory(X86_64, lambda address, size: bytes(size))


def registers_at(pc):
    return Registers(pc, BASE, BASE + 64, Via.REGISTERS, dict.fromkeys(range(8), 1), True)


def cfi(data):
    for is_eh_frame in (True, False):
        table = FrameSection(Section(BASE, len(data), from_bytes("table", data)), ANY_MEMORY, 0, is_eh_frame)
        for start in table._index[0][:4]:
            for address in (start, start + 9, start + 200):
                with suppress(JstackWalkError):
                    if rule := table.rule_at(address):
                        compile_step(rule, ANY_MEMORY)(registers_at(address))


def expression(data):
    evaluate(data, ANY_MEMORY, lambda number: BASE + number)


def notes(data):
    parsed = CoreNotes(X86_64, (note for note, _ in elf.parse_notes(data, "<")))
    for thread in parsed.threads():
        parsed.registers(thread.tid)


def lines(data):
    image = ElfFile("lines", from_bytes("lines", b"\x7fELF\2\1".ljust(64, b"\0") + data))
    image.sections = {
        name: elf.SectionHeader(0, 1, 0, 0, 64, len(data), 0, 0) for name in (".debug_line", ".debug_line_str")
    }
    finder = LineFinder(image, image.section(".debug_line"))
    for start, _ in finder._starts[:4]:
        finder.at(start + 40)


def zlib_section(data):
    for offset in (0, 3 << 20):
        Inflater(from_bytes("section", data), 0, len(data)).read(offset, 100)


def scope_stream(data):
    for excluded in (0, 1):
        stream = CompressedStream(Memory(X86_64, from_bytes("scopes", data)), 0, len(data), excluded)
        while stream.position < len(data):
            assert -(1 << 31) <= stream.signed() < 1 << 31


def symbol_name(data):
    assert demangle.__wrapped__(data.decode(errors="replace")) or not data


class _Library:
    """Loaded at BASE, with no file."""

    arch = X86_64
    pid = debug_info = kept_facts = None

    def __init__(self, data):
        self._data = data

    def read(self, address, size):
        if not BASE <= address <= BASE + len(self._data) - size:
            raise ReadError.at(address)
        return self._data[address - BASE : address - BASE + size]

    def mappings(self):
        return [MemoryRange(BASE, BASE + len(self._data), "[vdso]", 0, True)]


def library(data):
    process = Process(_Library(data))
    unwinder = NativeUnwinder(process)
    for pc in range(BASE, BASE + len(data), 256):
        unwinder.site(registers_at(pc))
        with suppress(JstackWalkError):
            unwinder.step(registers_at(pc))
    for module in process.modules:
        module.address_of("realigned")


def core_file(data):
    """Plain or compressed."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        with open_core(file.name, progress=False) as core:
            for mapping in core.mappings()[:4]:
                core.read(mapping.start, 16)


def crash_log(data):
    """Plain, compressed or in an archive."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log").write_bytes(data)
        report = report_of([f"{folder}/log"], FileSearch(), environment=True)
    assert "".join(explanation.render(report, Style()))


def thread_dump(data):
    """Alone, and as two readings."""
    crash_log(data)
    crash_log(data + data.replace(b"elapsed=", b"elapsed=1"))


PARSERS = {
    p.__name__: p
    for p in (
        crash_log,
        thread_dump,
        cfi,
        expression,
        notes,
        lines,
        zlib_section,
        scope_stream,
        symbol_name,
        library,
        core_file,
    )
}


# These differ only in their samples.
PARSERS.update(dict.fromkeys(("backtrace", "apple_report", "kernel_log", "log_part"), crash_log))


def feed(name, data):
    """Whether the parser took it."""
    try:
        PARSERS[name](data)
    except JstackWalkError:
        return False
    return True


def samples(folder):
    """Sound inputs for each parser, to be mutated."""
    from tests.support import accounts, shapes
    from tests.support.crash_logs import MADE_UP
    from tests.support.crash_logs import crash_log as real_log
    from tests.support.dumps import excerpts
    from tests.support.programs import SPECIMENS
    from tests.support.tools import program, run

    built = folder / "lib.so"
    source = [SPECIMENS / "plain.c", "-O2", "-g", "-shared", "-fPIC", "-Wl,-z,noseparate-code"]
    run("cc", *source, "-o", built)
    image = ElfFile("lib.so", from_bytes("lib.so", built.read_bytes()))
    loaded = bytearray()
    for load in (segment for segment in image.segments if segment.type == elf.PT_LOAD):
        loaded = loaded.ljust(load.address, b"\0") + image.read(load.offset, load.file_size)
    files = struct.pack("<5Q", 1, 4096, BASE, BASE + 4096, 0) + b"/a\0\0"
    held = [(1, b"\0" * 12 + b"\6".ljust(324, b"\1")), (0x53494749, b"\6".ljust(128, b"\0")), (0x46494C45, files)]
    note_bytes = b"".join(struct.pack("<3I8s", 5, len(data), kind, b"CORE") + data for kind, data in held)
    header = struct.pack("<6s10xHH12xQ16xH6x", b"\x7fELF\2\1", elf.ET_CORE, 62, 64, 2)
    segments = struct.pack("<IIQ16xQ16x", elf.PT_NOTE, 0, 176, len(note_bytes))
    segments += struct.pack("<IIQQ8xQQ8x", elf.PT_LOAD, 5, 0, BASE, 64, 4096)
    core = header + segments + note_bytes
    (folder / "core").write_bytes(core)
    for tool in ("zstd", "lz4", "xz", "gzip"):
        run("sh", "-c", '"$0" < core > "core.$1"', program(tool), tool, cwd=folder)
    logs = [text.encode() for text in (*MADE_UP, real_log(25, "null").read_text()[:12_000])]
    part = "free(): invalid pointer\n" + MADE_UP[3].replace("tid=", "").partition("P R O")[0]
    (folder / "hs_err.log").write_bytes(logs[0])
    packed = [Path(shutil.make_archive(folder / kind, kind, folder, "hs_err.log")) for kind in ("tar", "gztar", "zip")]
    return {
        "crash_log": [*logs, *map(Path.read_bytes, packed)],
        "backtrace": [accounts.backtrace(name, "null").read_bytes() for name in ("gdb", "lldb")],
        "apple_report": [
            form(accounts.HANDLER + accounts.CODEC).encode() for form in (accounts.apple_text, accounts.apple_json)
        ],
        "kernel_log": [text.encode() for text in (accounts.CONTAINER_OOM, accounts.MACHINE_OOM, accounts.SEGFAULT)],
        "log_part": [shape(part).encode() for shape in (*shapes.WHOLE.values(), lambda text: shapes.wrapped(text, 72))],
        "thread_dump": [text.encode() for text in excerpts()],
        "cfi": [image.contents(".eh_frame")],
        "expression": [
            bytes.fromhex("7708 8000 3f1a 3b2a 3324 22"),
            bytes.fromhex("30 35 16 2302 16 31 1c 12 28f6ff 13"),
        ],
        "notes": [note_bytes],
        "lines": [image.contents(".debug_line")],
        "zlib_section": [zlib.compress(bytes(4 << 20))],
        "scope_stream": [bytes(range(255, 0, -1))],
        "symbol_name": [b"_ZNSt6vectorIiSaIiEE9push_backERKi", b"_ZN3FooILb1ES_IlEED2Ev.cold", b"_RNvCs1_1a1b"],
        "library": [bytes(loaded)],
        "core_file": [path.read_bytes() for path in sorted(folder.glob("core*"))],
    }


def main(name, *options):
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for number, sample in enumerate(samples(Path(scratch))[name]):
            (corpus / str(number)).write_bytes(sample)
        atheris.Setup([sys.argv[0], str(corpus), "-timeout=20", *options], lambda data: feed(name, data))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
