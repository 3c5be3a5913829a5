"""Symbols against gdb and nm, demangling against c++filt, and lines against addr2line."""

import random
import re
import sys

import pytest

from dbgplugin.formats.demangle import demangle
from dbgplugin.formats.demangler import DEMANGLER, Demangler
from dbgplugin.model.registers import Registers
from dbgplugin.native.unwind.native import NativeUnwinder
from tests.support import rust
from tests.support.cli import COMMAND
from tests.support.cores import core
from tests.support.images import BASE, loaded, system_library
from tests.support.matrix import wide
from tests.support.programs import SPECIMENS
from tests.support.tools import gdb, jdk, program, run


def functions(path, *options):
    """(start, size, name) by nm."""
    rows = (line.split() for line in run(program("nm"), "-S", "--defined-only", *options, path).stdout.splitlines())
    return [(int(row[0], 16), int(row[1], 16), row[3]) for row in rows if len(row) == 4 and row[2] in "tTWi"]


@pytest.fixture(scope="module")
def libjvm():
    path = jdk(17) / "lib/server/libjvm.so"
    return path, functions(path)


def test_a_function_covers_its_own_bytes_and_not_the_padding_after(libjvm):
    path, listed = libjvm
    _, module = loaded(path)
    starts, padded = {start for start, _, _ in listed}, 0
    for start, size, _ in random.Random(1).sample(listed, 500):
        assert module.symbol_at(BASE + start).start == BASE + start
        assert module.symbol_at(BASE + start + size - 1).start == BASE + start
        if (start + size) % 16 and start + size not in starts:
            assert module.symbol_at(BASE + start + size) is None
            padded += 1
    assert padded > 100


def test_a_symbol_is_found_by_name_whether_exported_or_not(libjvm):
    path, listed = libjvm
    _, module = loaded(path)
    for start, _, name in functions(path, "-D", "--without-symbol-versions"):
        assert module.address_of(name) == BASE + start
    hidden = next(start for start, _, name in listed if name == "_ZN10JavaThread3runEv")
    assert module.address_of("_ZN10JavaThread3runEv") is None
    assert module.local_address_of("_ZN10JavaThread3runEv") == BASE + hidden
    assert module.local_address_of("no_such_symbol") is None


@pytest.mark.parametrize("style", ["sysv", "gnu"])
def test_both_hash_tables_serve_a_stripped_library(style, tmp_path):
    library = tmp_path / "lib.so"
    source = "".join(f"int function_number_{n}(void) {{ return {n}; }}\n" for n in range(50))
    run("cc", "-shared", "-s", f"-Wl,--hash-style={style}", "-xc", "-", "-o", library, input=source)
    _, module = loaded(library)
    exported = functions(library, "-D")
    assert len(exported) == 50
    for start, _, name in exported:
        assert module.address_of(name) == BASE + start
        assert module.symbol_at(BASE + start + 1) == (name, BASE + start)


def test_among_aliases_the_name_is_gdbs():
    path = system_library("libc.so.6")
    _, module = loaded(path)
    starts = random.Random(1).sample(sorted({start for start, _, _ in functions(path, "-D")}), 400)
    questions = [word for start in starts for word in ("-ex", f"info symbol {start}")]
    answers = run(gdb(), "-nx", "-batch", "--readnever", path, *questions).stdout.splitlines()
    assert [module.symbol_at(BASE + start).name for start in starts] == [re.split("[ @]", line)[0] for line in answers]


def test_the_jvms_names_are_demangled_as_by_cxxfilt(libjvm):
    names = random.Random(1).sample(sorted({name for _, _, name in libjvm[1] if "." not in name}), 4000)
    expected = run(program("c++filt"), "-p", input="\n".join(names)).stdout.replace("> >", ">>").replace("> >", ">>")
    differing = [(name, want) for name, want in zip(names, expected.splitlines()) if demangle(name) != want]
    # What remains is the spelling of functions as template arguments, and the parameters of thunks.
    assert [pair for pair in differing if not re.search(r"&|thunk", pair[1])] == []
    assert len(differing) < 40


@pytest.mark.parametrize("scheme", ["v0", *wide("legacy")])
def test_rusts_names_are_demangled_as_by_llvm_and_gnu(scheme):
    library = rust.built(SPECIMENS / "inlined.rs", *rust.MANGLING[scheme])
    prefix, oracle = ("_R", ["llvm-cxxfilt"]) if scheme == "v0" else ("_ZN", ["c++filt", "-i"])
    names = sorted({name.partition(".llvm.")[0] for _, _, name in functions(library) if name.startswith(prefix)})
    names = [name for name in names if "3lib" in name or "7inlined" in name] + names[::20]
    expected = run(program(oracle[0]), *oracle[1:], input="\n".join(names)).stdout.splitlines()
    assert any("inlined::tally" in name for name in expected)
    assert [demangle(name) for name in names] == [re.sub(r" \(\..*\)$", "", name) for name in expected]


def test_names_are_said_to_be_mangled_where_the_demangler_cannot_run(monkeypatch, tmp_path):
    name = "_RNvCs1234_7unusual4name"
    run("cc", "-shared", "-xc", "-", "-o", tmp_path / "lib.so", input=f"void {name}(void) {{}}")
    for attribute, value in {**vars(Demangler()), "find_python": lambda package: None}.items():
        monkeypatch.setattr(DEMANGLER, attribute, value)
    process, module = loaded(tmp_path / "lib.so")
    assert NativeUnwinder(process).site(Registers(module.address_of(name) + 1, 0, None, "cfi")).symbol == name
    assert "names are left mangled" in process.warnings[-1]


# Adopts the orphans of the command in its arguments, as a container's first process does, and prints if it has any.
ADOPTER = """
import ctypes, os, subprocess, sys
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0  # PR_SET_CHILD_SUBREAPER
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
try:
    print("orphan", os.wait())
except ChildProcessError:
    print("none")
"""


@pytest.mark.parametrize("words", [["core"], ["explain"], ["slim", "-o", "slim"], *wide(["triage"])], ids=str)
def test_the_demangler_is_left_to_no_other_process_to_reap(words, tmp_path):
    assert run(sys.executable, "-c", ADOPTER, COMMAND, *words, core(25).path, cwd=tmp_path).stdout == "none\n"


def test_without_the_library_the_systems_runtime_demangles_alike(libjvm, monkeypatch, tmp_path):
    names = random.Random(1).sample(sorted({name for _, _, name in libjvm[1] if name.startswith("_ZN")}), 1000)
    expected = list(map(demangle, names))
    monkeypatch.setattr("dbgplugin.formats.demangler.installing_python", lambda: (sys.executable, str(tmp_path)))
    monkeypatch.setattr("dbgplugin.formats.demangle.DEMANGLER", spare := Demangler())
    differing = [(want, got) for name, want in zip(names, expected) if (got := demangle.__wrapped__(name)) != want]
    assert [pair for pair in differing if "&" not in pair[1]] == [] and not spare.has_failed
    assert demangle.__wrapped__(name := "_RNvCs1234_7unusual4name") == name and spare.has_failed


@pytest.mark.portable
@pytest.mark.parametrize(
    "symbol",
    ["_ZN1Acv" + "T_I" * 40 + "i" + "E" * 41 + "v", "?f@@YAX" + "P6AX" * 4000 + "@Z"],
    ids=["backtracking", "deep"],
)
def test_a_hostile_name_costs_only_itself(symbol, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    demangler = Demangler()
    assert demangler.ask(symbol) in (None, symbol)  # it overruns its time, or overflows its stack
    assert demangler.ask("_ZN4next4nameEv") == "next::name"
    assert not any(tmp_path.iterdir())  # no core of the child's


@pytest.mark.portable
@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("Java_Zoo_inC", "Java_Zoo_inC"),
        ("_ZN2os5abortEbPvPKv.cold", "os::abort.cold"),
        ("_ZN12_GLOBAL__N_15GuardD2Ev", "(anonymous namespace)::Guard::~Guard"),
        ("_ZNKSt6vectorIiSaIiEE4sizeEv", "std::vector<int, std::allocator<int>>::size"),
        ("_ZN4core3fmt9Formatter3pad17h9b2b3a0e5b4d1b31E", "core::fmt::Formatter::pad"),
        (
            "_ZN40_$LT$str$u20$as$u20$core..fmt..Debug$GT$3fmt28_$u7b$$u7b$closure$u7d$$u7d$17h9b2b3a0e5b4d1b31E.llvm.7",
            "<str as core::fmt::Debug>::fmt::{{closure}}",
        ),
        ("_ZZ1fiENKUliE_clEi", "f(int)::{lambda(int)#1}::operator()"),
        ("_ZThn8_N12LIRGenerator8block_doEP10BlockBegin", "non-virtual thunk to LIRGenerator::block_do"),
        ("_ZN12FormatBufferILm80EEC2EPKcz", "FormatBuffer<80ul>::FormatBuffer"),
        ("_ZN4PassI4UnitJEE5clearEv", "Pass<Unit>::clear"),
        ("_ZNSi3getEv", "std::istream::get"),
        ("?abort@os@@SAX_NPEAXPEBX@Z", "os::abort"),
        ("__pl__FRC9CRelAngleRC9CRelAngle", "__pl__FRC9CRelAngleRC9CRelAngle"),  # a C name that g++ 2 could have made
        ("_Z", "_Z"),
        ("_ZN99shortE", "_ZN99shortE"),
        ("_Z1fI" + "P" * 5000 + "iEv", "_Z1fI" + "P" * 5000 + "iEv"),
    ],
    ids=lambda text: text[:30],
)
def test_demangling(symbol, name):
    assert demangle(symbol) == name


@pytest.mark.parametrize(
    "flags", ["-gdwarf-5", "-gdwarf-4 -ffunction-sections -Wl,--gc-sections", "-gdwarf-3 -O0", "-g -gz -gdwarf64"]
)
def test_lines_are_addr2lines(flags, tmp_path):
    library = tmp_path / "lib.so"
    (tmp_path / "other.c").write_text("int other(int n) {\n  return n *\n    3;\n}\n")
    sources = [SPECIMENS / "shapes.cpp", tmp_path / "other.c"]
    run("c++", "-O2", "-shared", "-fPIC", *flags.split(), *sources, "-o", library)
    _, module = loaded(library)
    addresses = [address for start, size, _ in functions(library) for address in range(start, start + size, 19)]
    answers = run(program("llvm-addr2line"), "-s", "-e", library, input="\n".join(map(hex, addresses))).stdout
    assert len(addresses) > 150
    assert ["{}:{}".format(*module.line_at(BASE + address) or ("??", 0)) for address in addresses] == [
        line.split()[0] for line in answers.splitlines()
    ]


def test_an_address_with_two_rows_is_not_taken_for_the_end_of_a_sequence(tmp_path):
    """Together they are the same three bytes. gcc's assembler sets the address anew at aligned labels."""
    header = r'.short 3; .long 2f-1f; 1: .byte 1,1,-5,14,13, 0,1,1,1,1,0,0,0,1,0,0,1, 0; .ascii "a.c\0\0\0\0\0"; 2:'
    rows = "".join(f".byte 0,9,2; .quad .Lf+{n}; .byte 1,1;" for n in range(9))
    source = f".globl f; f: .Lf: .zero 9; .section .debug_line; .long 3f-0f; 0: {header} .byte 3,6; {rows}"
    run("cc", "-shared", "-xassembler", "-", "-o", tmp_path / "lib.so", input=f"{source} .byte 2,1, 0,1,1; 3:\n")
    _, module = loaded(tmp_path / "lib.so")
    assert {module.line_at(module.address_of("f") + n) for n in range(9)} == {("a.c", 7)}
