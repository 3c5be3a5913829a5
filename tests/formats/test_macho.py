"""The Mach-O and compact-unwind readers against LLVM's tools, for every function of the real macOS JDK."""

import random
import re
import struct
from collections import defaultdict
from contextlib import suppress
from itertools import combinations, permutations

import pytest

from dbgplugin.formats.structures import Section
from dbgplugin.model.errors import CorruptError, TargetError
from dbgplugin.native.unwind.compact import UnwindInfo, compact_unwind
from tests.support.darwin import jdks
from tests.support.darwin.build import link
from tests.support.darwin.jdks import CPUS, llvm, mac_jdk
from tests.support.darwin.targets import SLIDE, loaded
from tests.support.tools import program, run

pytestmark = pytest.mark.parametrize("cpu", CPUS)
NAMES = "nm", "--no-sort"
FUNCTIONS = "objdump", "--macho", "--function-starts", "--exports-trie"
UNWINDING = "objdump", "--unwind-info", "--dwarf=frames"


def libraries(cpu, *questions):
    """All but libsyslookup, which is empty."""
    home = mac_jdk(cpu)
    paths = [home / "bin/java", *sorted(path for path in home.rglob("*.dylib") if path.stem != "libsyslookup")]
    for question in (("objdump", "--macho", "--private-headers"), *questions):
        jdks.ask_about_all(paths, *question)
    return paths


def test_every_function_and_export(cpu):
    count = 0
    for path in libraries(cpu, NAMES, FUNCTIONS):
        _, module = loaded(cpu, path)
        assert module.build_id == jdks.uuid(path)
        names = defaultdict(set)
        for address, name in re.findall(r"^(\w+) [tT] _?(.+)", llvm(*NAMES, path), re.MULTILINE):
            names[int(address, 16) + SLIDE].add(name)
        listing = llvm(*FUNCTIONS, path)
        starts = [int(start, 16) + SLIDE for start in re.findall(r"^\w{16}$", listing, re.MULTILINE)]
        end = sum(jdks.sections(path)["__text"]) + SLIDE
        starts = sorted({*starts, *(address for address in names if starts[0] <= address < end)})
        for start, following in zip(starts, [*starts[1:], end]):
            assert module.function_at(start) == (start, following - start)
            symbol = module.symbol_at(following - 1)
            assert symbol.name in names[start] and symbol.start == start if names[start] else symbol is None
        assert module.symbol_at(end) is None
        for address, name in re.findall(r"^0x(\w+) +_(\S+)", listing, re.MULTILINE):
            assert module.address_of(name) == int(address, 16) + SLIDE
        count += len(starts)
    assert count > 50_000


def test_a_local_variable_is_found_and_an_import_is_not(cpu):
    path = mac_jdk(cpu) / "lib/server/libjvm.dylib"
    _, module = loaded(cpu, path)
    name = "_ZN12StubCodeDesc5_listE"
    assert module.local_address_of(name) == jdks.symbols(path)[f"_{name}"] + SLIDE
    assert (module.address_of("gHotSpotVM"), module.address_of("malloc")) == (None, None)


def test_every_unwind_entry(cpu):
    count = 0
    for path in libraries(cpu, UNWINDING):
        process, module = loaded(cpu, path)
        listing = llvm(*UNWINDING, path)
        rows = re.findall(r"function offset=(\w+), encoding\S*=(\w+)", listing)
        entries = [(int(start, 16), int(encoding, 16)) for start, encoding in rows]
        info, end = UnwindInfo(module.unwind_section("unwind_info")), re.findall(r"offset=(\w+), 2nd", listing)[-1]
        for entry, following in zip(entries, [*(start for start, _ in entries[1:]), int(end, 16)]):
            assert following == entry[0] or info.entry_at(entry[0]) == info.entry_at(following - 1) == entry
        assert (info.entry_at(entries[0][0] - 1), info.entry_at(int(end, 16))) == (None, None)
        table = compact_unwind(module, process.memory)
        for address, base, size, saved in re.findall(r"^  (0x\w+): CFA=reg(\d+)(\+\d+)?(.*)", listing, re.MULTILINE):
            rule = table.rule_at(int(address, 16) + SLIDE)
            offsets = {int(number): int(at) for number, at in re.findall(r"reg(\d+)=\[CFA(-\d+)", saved)}
            assert (rule.cfa_register, rule.cfa_offset, saves(rule)) == (int(base), int(size or 0), offsets)
        count += len(entries)
    assert count > 2000


def saves(rule):
    return {number: place.number for number, place in rule.saved.items()}


def x86_functions():
    """Each as its code, the register that its frame is found from, the frame's size and where it saves what."""
    numbers = {"rbx": 3, "r12": 12, "r13": 13, "r14": 14, "r15": 15, "rbp": 6}
    for count in range(7):
        for index, pushed in enumerate(permutations(numbers, count)):
            pushes = "".join(f"push %{name}\n" for name in pushed)
            room = (24, 70_000)[index % 3 == 0]
            size = 8 + 8 * count + room
            offsets = {numbers[name]: -16 - 8 * place for place, name in enumerate(pushed)}
            yield f"{pushes}sub ${room}, %rsp\n.cfi_def_cfa_offset {size}\n", 7, size, offsets
            if "rbp" not in pushed:
                prologue = (
                    "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset 6, -16\nmov %rsp, %rbp\n.cfi_def_cfa_register 6\n"
                )
                yield prologue + pushes, 6, 16, {6: -16} | {number: at - 8 for number, at in offsets.items()}


def arm_functions():
    for count in range(6):
        for firsts in combinations(range(19, 29, 2), count):
            saved = [number for first in firsts for number in (first, first + 1)]
            yield ".cfi_def_cfa_offset 4112\n", 31, 4112, {n: -8 - 8 * place for place, n in enumerate(saved)}
            yield ".cfi_def_cfa 29, 16\n", 29, 16, {n: -8 - 8 * place for place, n in enumerate([30, 29, *saved])}


def test_every_encoding_means_the_cfi_that_llvm_made_it_from(cpu, tmp_path):
    functions, source = list(arm_functions() if cpu == "arm64" else x86_functions()), tmp_path / "all.s"
    with source.open("w") as text:
        for index, (code, _, _, offsets) in enumerate(functions):
            order = offsets.items() if cpu == "arm64" else sorted(offsets.items(), key=lambda pair: pair[1])
            notes = "".join(f".cfi_offset {n}, {at}\n" for n, at in order if f".cfi_offset {n}," not in code)
            text.write(f".globl _f{index}\n.p2align 2\n_f{index}:\n.cfi_startproc\n{code}{notes}ret\n.cfi_endproc\n")
        text.write(".subsections_via_symbols\n")
    process, module = loaded(cpu, link(cpu, source, tmp_path / "all.dylib"))
    table, return_address = compact_unwind(module, process.memory), {} if cpu == "arm64" else {16: -8}
    for index, (_, base, size, offsets) in enumerate(functions):
        rule = table.rule_at(module.address_of(f"f{index}"))
        assert (rule.via, rule.cfa_register, rule.cfa_offset) == ("compact-unwind", base, size)
        assert saves(rule) == offsets | return_address


def test_a_regular_page(cpu):
    """Linkers write one only where the compressed kind would hold fewer entries."""
    data = struct.pack("<7I3I3IIHH4I", 1, 28, 0, 28, 0, 28, 2, 16, 52, 0, 64, 0, 0, 2, 8, 2, 16, 0xAA, 48, 0xBB)
    info = UnwindInfo(Section(0, len(data), lambda at, size: data[at : at + size]))
    assert [info.entry_at(at) for at in (15, 16, 47, 48, 64)] == [None, (16, 0xAA), (16, 0xAA), (48, 0xBB), None]
    with pytest.raises(CorruptError, match="outside"):
        UnwindInfo(Section(0, 60, lambda at, size: data[at : at + size])).entry_at(16)


def test_the_export_trie_of_a_library_with_chained_fixups(cpu, tmp_path):
    (tmp_path / "a.c").write_text("int a(void) { return 1; } int ab(void) { return 2; } int (*abc)(void) = a;")
    old, new = link(cpu, tmp_path / "a.c", tmp_path / "old.dylib"), tmp_path / "new.dylib"
    platform = ["-arch", cpu, "-platform_version", "macos", "14.0", "14.0"]
    run(program("ld64.lld"), *platform, "-dylib", "-fixup_chains", f"{old}.o", "-o", new)
    expected = jdks.symbols(new)
    run(program("llvm-strip"), new)
    assert "LC_DYLD_EXPORTS_TRIE" in llvm("objdump", "--macho", "--private-headers", new)
    _, module = loaded(cpu, new)
    assert {f"_{name}": module.address_of(name) - SLIDE for name in ("a", "ab", "abc")} == expected


def test_damage_gives_an_answer_or_a_reason(cpu):
    path, chance, answers = mac_jdk(cpu) / "lib/libzip.dylib", random.Random(5), 0
    clean, (unwind_at, unwind_size) = path.read_bytes(), jdks.sections(path)["__unwind_info"]
    link_edit, inside = jdks.segments(path)[-1][3], jdks.symbols(path)["_inflate_fast"] + SLIDE + 64
    for _ in range(300):
        data = bytearray(clean)
        start, size = chance.choice([(0, 1800), (unwind_at, unwind_size), (link_edit, 4000)])
        for _ in range(12):
            data[start + chance.randrange(size)] = chance.choice([0, 0x80, 0xFF, chance.randrange(256)])
        process, module = loaded(cpu, path, bytes(data))
        module.symbol_at(inside), module.local_address_of("inflate")
        with suppress(TargetError):
            module.address_of("ZIP_Open")
        with suppress(TargetError):
            table = compact_unwind(module, process.memory)
            answers += bool(table and table.rule_at(inside))
    assert 50 < answers < 300
