"""The names, lines and inlined calls in DLLs, against LLVM's tools."""

import shutil
import struct

import pytest

from dbgplugin.formats.demangle import demangle
from dbgplugin.formats.pe.symbols import Exports
from dbgplugin.model.debug_info import KeptFacts
from dbgplugin.model.names import plain_symbol
from dbgplugin.model.options import FileSearch
from dbgplugin.native.unwind.native import NativeUnwinder
from dbgplugin.process.process import Process
from tests.support import dlls, windows
from tests.support.dlls import BASE
from tests.support.programs import SPECIMENS
from tests.support.tools import program, run

RECORDED = r"C:\Program Files\App\frames.dll"


def sites(path, offsets, *arguments, **options):
    process, _ = dlls.loaded(path, *arguments, **options)
    unwinder = NativeUnwinder(process)
    return [unwinder.site(dlls.stopped_at(offset)) for offset in offsets], process.warnings


def rows(site):
    return [(one.symbol, one.file, one.line) for one in (*site.inlines, site)]


def compiled_code(path, suffix=".c"):
    """The instructions that come from the specimen's own C or C++, with llvm-symbolizer's rows for each."""
    offsets = dlls.instructions(path)
    return {at: rows for at, rows in zip(offsets, dlls.symbolized(path, offsets)) if rows[-1][1].endswith(suffix)}


def from_text(folder, name, text):
    (folder / name).write_text(text)
    return (folder / name,)


def test_every_export_of_the_jvm_is_as_llvm_readobj_has_it():
    path = windows.jdk() / "bin/server/jvm.dll"
    file, listed = dlls.opened(path), dlls.exports(path)
    exports = Exports(file.image, file.read_loaded)
    assert "gHotSpotVMStructs" in listed and len(listed) > 300
    assert {name: exports.address_of(name) for name in listed} == listed
    assert all(listed[exports.before(address).name] == address for address in listed.values())
    assert exports.address_of("JVM_Nothing") is None


def test_mingws_names_lines_and_inlined_calls():
    path = dlls.by_mingw("-O2")
    truth = compiled_code(path, "frames.c")
    found, warnings = sites(path, truth)
    assert [rows(site) for site in found] == list(truth.values()) and warnings == []
    assert any(site.inlines for site in found)


def test_mingws_inlined_templates():
    path = dlls.by_mingw("-O2", sources=(SPECIMENS / "inlined.cpp",))
    truth = compiled_code(path, "inlined.cpp")
    found, _ = sites(path, truth)
    assert [[row[1:] for row in rows(site)] for site in found] == [[row[1:] for row in one] for one in truth.values()]
    assert [site.symbol for site in found] == [demangle(one[-1][0]) for one in truth.values()]
    assert max(len(site.inlines) for site in found) > 4


def test_a_pdbs_names_lines_and_inlined_calls():
    path = dlls.by_clang("-O2")
    truth = compiled_code(path)
    found, warnings = sites(path, truth)
    assert [site.symbol for site in found] == [one[-1][0] for one in truth.values()] and warnings == []
    # Of two lines for a function's first instruction, the two tools take different ones.
    assert all(rows(site) == one for site, one in zip(found, truth.values()) if site.symbol_offset)
    assert {inline.symbol for site in found for inline in site.inlines} == {"inlined"}


def test_a_pdb_of_public_names_alone_names_no_static_function():
    """Some JDKs ship such a PDB."""
    path = dlls.by_clang("-O2", "-g0")
    truth = compiled_code(dlls.by_clang("-O2"))
    assert dlls.instructions(path) == dlls.instructions(dlls.by_clang("-O2"))
    public = ("__chkstk", "exported_leaf", "every_frame")  # the first is not exported
    names = [one[-1][0] if one[-1][0] in public else None for one in truth.values()]
    found = [site.symbol for site in sites(path, truth)[0]]
    assert [name and name.lstrip("_") for name in found] == [name and name.lstrip("_") for name in names]


def test_a_slim_dump_keeps_the_names_that_came_from_a_pdb():
    path, facts = dlls.by_clang("-O2", "-g0"), KeptFacts({}, needs_files=False)
    offsets, names = dlls.instructions(path), []
    for recorded in (None, RECORDED):
        target = dlls.Loaded(path, recorded, dlls.as_loaded(path))
        target.kept_facts = facts
        unwinder = NativeUnwinder(Process(target))
        names.append([unwinder.site(dlls.stopped_at(offset)).symbol for offset in offsets])
    assert names[0] == names[1] == [site.symbol for site in sites(path, offsets)[0]] and "far_saves" in names[1]


def test_microsofts_cxx_names_are_alike_from_exports_and_from_a_pdb(tmp_path):
    source = """
        namespace shop { struct __declspec(dllexport) Till { int add(int); }; }
        namespace { template <class T> __attribute__((noinline)) T twice(T a) { return a + a; } }
        int shop::Till::add(int a) { return twice(a) + 1; }
    """
    path = dlls.by_clang("-O0", sources=from_text(tmp_path, "till.cpp", source))
    offsets = dlls.instructions(path)
    with_pdb = {site.symbol for site in sites(path, offsets)[0]}
    assert with_pdb >= {"shop::Till::add", "(anonymous namespace)::twice<int>"}
    alone = {site.symbol for site in sites(shutil.copy(path, tmp_path), offsets)[0]}
    assert alone == {None, *(name for name in with_pdb if "twice" not in name)}


@pytest.mark.parametrize(
    ("mangled", "plain"),
    [
        ("?f@?A0x1234abcd@@YAXXZ", "f"),
        ("??_GFoo@@UEAAPEAXI@Z", "Foo::`scalar deleting destructor'"),
        ("??$max@H@std@@YAAEBHAEBH0@Z", "std::max"),
    ],
)
def test_microsofts_names_keep_their_words_in_a_signature(mangled, plain):
    assert plain_symbol(demangle(mangled)) == plain


@pytest.mark.parametrize("compiler", [dlls.by_mingw, dlls.by_clang])
def test_an_export_names_its_own_function_and_no_other(compiler):
    """Clang's leaves have no entry in the function table, and one that is not exported follows one that is."""
    path = compiler("-O2")
    truth, exported = compiled_code(path, "frames.c"), dlls.exports(path)
    found, _ = sites(path, truth, RECORDED, memory=dlls.as_loaded(path))
    names = [one[-1][0] for one in truth.values()]
    assert [site.symbol for site in found] == [name if name in exported else None for name in names]
    assert {"exported_leaf", "leaf", "every_frame"} <= set(names)


def test_the_chained_parts_of_a_function_have_its_name():
    path = dlls.by_clang("-O2")
    _, module = dlls.loaded(path, RECORDED, memory=dlls.as_loaded(path))
    start, functions = dlls.exports(path)["shrink_wrapped"], module.functions
    entries = [entry for entry in map(functions.entry, range(functions.count)) if entry.start >= start]
    names = [symbol and symbol.name for symbol in (module.symbol_at(BASE + entry.end - 1) for entry in entries)]
    assert names == [*["shrink_wrapped"] * 4, None, None, None, "shrink_wrapped", "machine_frame"]


@pytest.mark.parametrize(("padding", "names"), [(5, ["first", "second"]), (0, [None, None])])
def test_an_incremental_links_exports_name_what_they_jump_to(tmp_path, padding, names):
    """Without the table's padding, the same jumps are functions that end in a tail call."""
    source = f"""
        .text; .globl first, second; .fill {padding}, 1, 0xcc
        first: .byte 0xe9; .long one - . - 4
        second: .byte 0xe9; .long two - . - 4
        .p2align 4, 0xcc; .seh_proc one; one: push %rbx; .seh_pushreg %rbx; .seh_endprologue; ud2; .seh_endproc
        .p2align 4, 0xcc; .seh_proc two; two: push %rbx; .seh_pushreg %rbx; .seh_endprologue; ud2; .seh_endproc
        .section .drectve; .ascii "-export:first -export:second"
    """
    path = dlls.by_clang(sources=from_text(tmp_path, "jumps.s", source))
    found, _ = sites(path, [0x1011, 0x1021], RECORDED, memory=dlls.as_loaded(path))
    assert [site.symbol for site in found] == names


def test_a_forwarded_export_has_no_address():
    _, module = dlls.loaded(dlls.of_wine("kernel32.dll"))
    assert module.address_of("HeapAlloc") is None  # it is ntdll's RtlAllocateHeap
    assert module.symbol_at(module.address_of("BaseThreadInitThunk") + 1).name == "BaseThreadInitThunk"


def test_a_variable_is_found_by_name_and_named_only_at_its_start():
    _, module = dlls.loaded(dlls.by_mingw("-O2"))
    listed = run(windows.mingw("nm"), dlls.by_mingw("-O2")).stdout
    address = module.local_address_of("sink")
    assert f"{address - module.bias:016x} b sink" in listed
    assert (module.symbol_at(address).name, module.symbol_at(address + 1)) == ("sink", None)


@pytest.mark.parametrize("way", ["compressed", "split"])
def test_dwarf_that_objcopy_has_worked_on(tmp_path, way):
    whole, path, objcopy = dlls.by_mingw("-O2"), tmp_path / "frames.dll", windows.mingw("objcopy")
    if way == "split":
        run(objcopy, "--only-keep-debug", whole, tmp_path / "frames.debug")
        run(objcopy, "--strip-all", "--add-gnu-debuglink=frames.debug", whole, path, cwd=tmp_path)
    else:
        run(objcopy, "--compress-debug-sections", whole, path)
        assert ".zdebug_info" in run(program("llvm-readobj"), "--sections", path).stdout
    truth = compiled_code(whole, "frames.c")
    assert [rows(site) for site in sites(path, truth)[0]] == list(truth.values())
    if way == "split":
        run(objcopy, "--only-keep-debug", dlls.by_mingw("-O0"), tmp_path / "frames.debug")
        found, warnings = sites(path, truth)
        assert not any(site.line for site in found) and "debug information of a different build" in warnings[0]


def test_a_file_stands_in_for_constants_with_their_pointers_moved_but_not_for_variables(tmp_path):
    source = "int f(void) { return 1; } __declspec(dllexport) int (*const fixed)(void) = f, (*changing)(void) = f;"
    path = dlls.by_clang(sources=from_text(tmp_path, "pointers.c", source))
    process, module = dlls.loaded(path, search=FileSearch())
    fixed = module.address_of("fixed")
    assert module.symbol_at(process.memory.word(fixed)).name == "f"
    assert module.read_from_file(fixed + 3, 4, False) == struct.pack("<Q", process.memory.word(fixed))[3:7]
    assert module.read_from_file(module.address_of("changing"), 8, False) is None
