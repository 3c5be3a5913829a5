"""Exceptions as clang describes them for Microsoft's ABI, read from the DLL's own pages."""

import random
import re
from contextlib import suppress

import pytest

from dbgplugin.arch import by_name
from dbgplugin.formats.files import File
from dbgplugin.formats.pe.file import PeFile
from dbgplugin.model.errors import ReadError, TargetError
from dbgplugin.model.memory import Memory
from dbgplugin.native.runtime.msvc import thrown_exception
from tests.support.programs import SPECIMENS
from tests.support.tools import program, run

BASE, MAGIC = 0x180000000, 0x19930520
# By object: the end of its ThrowInfo's symbol, its type and its text.
THROWN = {
    "number": ("1H", "int", "-42"),
    "literal": ("PEAD", "char const*", "a literal"),
    "plain": ("Plain@@", "Plain", None),
    "second": ("Second@@", "Second", "in the second base"),
    "fixed": ("Fixed@@", "Fixed", "a constant"),
    "silent": ("Silent@@", "Silent", None),
    "full": ("store@@", "store::Full<Plain>", "no room"),
    "short_text": ("std@@", "std::string", "short"),
    "long_text": ("std@@", "std::string", "too long to lie inside"),
}


@pytest.fixture(scope="module")
def dll(tmp_path_factory):
    """Its pages, and its symbols by the linker's map."""
    folder = tmp_path_factory.mktemp("thrown")
    options = "--target=x86_64-pc-windows-msvc", "-std=c++20", "-O2", "-fexceptions", "-fcxx-exceptions"
    run(program("clang"), *options, "-c", SPECIMENS / "thrown.cpp", "-o", folder / "thrown.obj")
    run(program("lld-link"), "/dll", "/noentry", "/force:unresolved", "/map", "thrown.obj", cwd=folder)
    listed = re.findall(r"^ \w{4}:\w{8} +(\S+) +(\w{16}) ", (folder / "thrown.map").read_text(), re.MULTILINE)
    file = PeFile("thrown.dll", File(str(folder / "thrown.dll")).read)
    pages = bytearray(file.image.size)
    for section in file.image.sections:
        pages[section.start : section.start + section.size] = file.read_relocated(section.start, section.size, BASE)
    return bytes(pages), {name: int(address, 16) for name, address in listed}


def read(pages, symbols, name, magic=MAGIC):
    def read_pages(address, size):
        if not 0 <= address - BASE <= len(pages) - size:
            raise ReadError.at(address, "it is outside the DLL")
        return bytes(pages[address - BASE : address - BASE + size])

    (info,) = (at for symbol, at in symbols.items() if symbol.startswith("_TI") and symbol.endswith(THROWN[name][0]))
    return thrown_exception(Memory(by_name("x86_64", "windows"), read_pages), (magic, symbols[name], info, BASE))


@pytest.mark.parametrize("name", THROWN)
def test_type_and_text(dll, name):
    found = read(*dll, name)
    assert (found.exception, found.message) == THROWN[name][1:]


def test_the_code_alone_does_not_make_an_exception_of_cxx(dll):
    assert read(*dll, "second", magic=7) is None


def test_damaged_descriptions_give_a_read_error_at_worst(dll):
    pages, symbols = dll
    chance, used, types = random.Random(25), [at for at, byte in enumerate(pages) if byte], set()
    for _ in range(300):
        damaged = bytearray(pages)
        for at in chance.sample(used, 30):
            damaged[at] = chance.choice((0, 0xFF, chance.randrange(256)))
        with suppress(TargetError):
            found = read(damaged, symbols, chance.choice(list(THROWN)))
            types.add(found and found.exception)
    assert {None, "Second"} <= types
