"""Inlined calls against `addr2line -i`, at every row of a library's line table."""

import json
import random
import shutil

import pytest
from elftools.elf.elffile import ELFFile

from dbgplugin.formats.demangle import demangle
from dbgplugin.model.options import FileSearch
from tests.support import rust
from tests.support.cache import cached, digest
from tests.support.images import BASE, loaded, system_library
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS
from tests.support.tools import program, run

SOURCES = SPECIMENS / "inlined.cpp", SPECIMENS / "shapes.cpp"


def built(command):
    compiler, *flags = command.split()

    def make(folder):
        run(program(compiler), "-xc++", "-O2", "-g", "-shared", "-fPIC", *flags, *SOURCES, "-o", folder / "lib.so")

    return cached(f"builds/inlined-{digest(command, *SOURCES)}", make) / "lib.so"


def instructions(library):
    rows = run(program("objdump"), "-d", "--no-show-raw-insn", "-j", ".text", library).stdout.splitlines()
    return [int(row.partition(":")[0], 16) for row in rows if row.startswith(" ") and "nop" not in row]


def addr2line(library, addresses):
    """For each address, the name, file and line of each function there, innermost first."""
    words = "-i", "-f", "-s", "--output-style=JSON", "-e", library
    answers = run(program("llvm-addr2line"), *words, input="\n".join(map(hex, addresses))).stdout.splitlines()
    return [[(row["FunctionName"], row["FileName"], row["Line"]) for row in json.loads(a)["Symbol"]] for a in answers]


def losses(process):
    return [warning for warning in process.warnings if "is used unverified" not in warning]


def assert_as_addr2line(library, oracle=None, search=None, most=1500):
    """`oracle` is the same library before it was stripped or packed. Gives the names that were met."""
    process, module = loaded(library, search)
    addresses = instructions(oracle or library)
    addresses = sorted(random.Random(1).sample(addresses, min(most, len(addresses))))
    names, nested = set(), 0
    for address, expected in zip(addresses, addr2line(oracle or library, addresses), strict=True):
        calls = module.inlines_at(BASE + address)
        places = [module.line_at(BASE + address), *(call.called_at for call in calls)]
        assert places == [(file, line) if line else None for _, file, line in expected], hex(address)
        for call, (name, _, _) in zip(calls, expected):
            assert call.name == name or call.name.endswith(f"::{name}"), hex(address)  # it leaves scopes out
            names.add(call.name)
        nested += len(calls) > 1
    assert nested > len(addresses) / 30
    assert losses(process) == []
    return names


def test_a_cpp_library():
    assert_as_addr2line(built("c++ -gdwarf-5"), most=800)


@pytest.mark.wide
@pytest.mark.parametrize(
    "command",
    [
        "c++ -gdwarf-5",
        "clang -gdwarf-5",
        "c++ -flto",
        "c++ -gdwarf-4 -ffunction-sections -Wl,--gc-sections",
        "c++ -gdwarf-3 -O3",
        "c++ -gdwarf-5 -gdwarf64 -fdebug-types-section",
        "c++ -gdwarf-4 -flto",
        "c++ -g1",
        "clang -gdwarf-4",
        "clang -ffunction-sections -Wl,--gc-sections",
        "clang -flto -fuse-ld=lld",
        "clang -gline-tables-only",
    ],
)
def test_a_whole_cpp_library(command):
    assert_as_addr2line(built(command), most=10**6)


@pytest.mark.parametrize(
    ("flags", "most"),
    [
        (rust.MANGLING["v0"], 300),
        *wide((rust.MANGLING["legacy"], 30_000), (("-Clto=fat", "-Cdwarf-version=5"), 30_000)),
    ],
)
def test_a_rust_library(flags, most):
    assert_as_addr2line(rust.built(SPECIMENS / "inlined.rs", *flags), most=most)


@pytest.mark.wide
def test_libc_through_its_separate_compressed_debug_file():
    assert_as_addr2line(system_library("libc.so.6"), most=400)


@pytest.mark.parametrize("command", ["c++ -gdwarf-5", *wide("clang -gdwarf-5", "c++ -flto")])
def test_private_functions_are_named_with_their_scopes(command):
    library = built(command)
    _, module = loaded(library)
    start = module.address_of("_ZN5store8null_rowEPKPNS_3RowE")
    found = {tuple(demangle(call.name) for call in module.inlines_at(at)) for at in range(start, start + 8)}
    assert ("store::size_of", "store::first_size") in found


@pytest.mark.parametrize("method", ["zlib", *wide("zlib-gnu", "zstd")])
def test_a_compressed_debug_file_that_lies_loose_under_any_name(method, tmp_path):
    whole, folder = built("c++ -gdwarf-5"), tmp_path / "symbols"
    folder.mkdir()
    run(program("objcopy"), "--only-keep-debug", f"--compress-debug-sections={method}", whole, folder / "z 17")
    run(program("objcopy"), "--strip-all", whole, tmp_path / "lib.so")
    shutil.copy(tmp_path / "lib.so", folder / "a stripped copy")
    assert_as_addr2line(tmp_path / "lib.so", whole, FileSearch(lib_paths=(str(folder),)), most=100)


@pytest.mark.parametrize("flags", ["", *wide("-5")], ids=["GNU", "DWARF 5"])
def test_what_dwz_has_moved_to_a_shared_file(flags, tmp_path):
    whole, folder = built("c++ -gdwarf-5"), tmp_path / "symbols"
    folder.mkdir()
    library, twin = (shutil.copy(whole, tmp_path / name) for name in ("lib.so", "twin.so"))
    run(program("dwz"), *flags.split(), "-m", tmp_path / "shared", library, twin)
    names = assert_as_addr2line(library, whole, most=200)
    assert names == assert_as_addr2line(whole, most=200)

    (tmp_path / "shared").rename(folder / ("shared" if flags else "another name"))
    assert_as_addr2line(library, whole, FileSearch(lib_paths=(str(folder),)), most=60)
    process, module = loaded(library)
    assert module.inlines_at(BASE + instructions(whole)[200]) is None
    assert "shared, which holds part of its debug information, was not found" in losses(process)[0]


def test_split_dwarf_is_said_to_be_unread(tmp_path):
    source = "static int twice(int *n) { return *n * 2; }\nint f(int *n) { return twice(n) + 1; }"
    run("cc", "-O2", "-g", "-gsplit-dwarf", "-shared", "-xc", "-", "-o", "lib.so", input=source, cwd=tmp_path)
    process, module = loaded(tmp_path / "lib.so")
    assert module.inlines_at(module.address_of("f")) is None
    assert "inlined functions of lib.so are missing: they are in a .dwo file" in losses(process)[0]


def section_of(library, name):
    with library.open("rb") as stream:
        return ELFFile(stream).get_section_by_name(name).header


@pytest.mark.parametrize(("name", "lost"), [(".debug_line", "source lines"), (".debug_info", "inlined functions")])
def test_a_damaged_unit_costs_only_itself_and_is_reported(name, lost, tmp_path):
    whole = built("c++ -gdwarf-5")
    data, start = bytearray(whole.read_bytes()), section_of(whole, name).sh_offset
    at = start + (4 if name == ".debug_line" else 200)  # the version, or some entries
    data[at : at + (2 if name == ".debug_line" else 200)] = b"\xee" * (2 if name == ".debug_line" else 200)
    (tmp_path / "lib.so").write_bytes(data)
    process, module = loaded(tmp_path / "lib.so")
    ask = module.line_at if name == ".debug_line" else module.inlines_at
    assert ask(module.address_of("_ZN5store8null_rowEPKPNS_3RowE")) is None
    assert f"{lost} of lib.so are missing" in losses(process)[0]
    assert any(ask(BASE + address) for address in instructions(whole)[::-40])


@pytest.mark.parametrize("seed", [1, *wide(*range(2, 30))])
def test_any_damage_gives_an_answer_or_a_warning(seed, tmp_path):
    whole, chance = built("c++ -gdwarf-5"), random.Random(seed)
    data = bytearray(whole.read_bytes())
    for name in (".debug_info", ".debug_abbrev", ".debug_rnglists"):
        section = section_of(whole, name)
        for _ in range(chance.randrange(1, 20)):
            data[section.sh_offset + chance.randrange(section.sh_size)] = chance.choice([0, 0x80, 0xFF])
    (tmp_path / "lib.so").write_bytes(data)
    process, module = loaded(tmp_path / "lib.so")
    for address in chance.sample(instructions(whole), 20):
        assert module.inlines_at(BASE + address) is not None or losses(process)
