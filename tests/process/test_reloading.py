"""A library that is unloaded, rebuilt and loaded again at the same address, between two stops of a debugger."""

import pytest

from tests.support.debuggers import in_debugger, report_in
from tests.support.matrix import wide
from tests.support.tools import run

LIBRARY = """
#include <signal.h>
static void NAME(void) { raise(SIGUSR1); }
void enter(void) { NAME(); }
"""
PROGRAM = """
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
static void ignore(int number) {}
int main(void) {
  signal(SIGUSR1, ignore);
  for (int round = 0; round < 2; round++) {
    void *library = dlopen("./lib.so", RTLD_NOW);
    ((void (*)(void))dlsym(library, "enter"))();
    dlclose(library);
    rename("rebuilt.so", "lib.so");
  }
}
"""


@pytest.mark.parametrize(("name", "build_id"), [("gdb", "sha1"), *wide(("gdb", "none"), ("lldb", "sha1"))])
def test_the_names_are_those_of_the_new_build(name, build_id, tmp_path):
    for file, function in (("lib.so", "before"), ("rebuilt.so", "after_")):
        flags = "-shared", "-fPIC", f"-DNAME={function}", f"-Wl,--build-id={build_id}"
        run("cc", *flags, "-xc", "-", "-o", tmp_path / file, input=LIBRARY)
    run("cc", "-xc", "-", "-o", tmp_path / "program", "-ldl", input=PROGRAM)
    commands = "run", "WALK --json", "continue", "WALK --json"
    outputs = in_debugger(name, *commands, program=[tmp_path / "program"], cwd=tmp_path)
    stacks = (report_in(output)["threads"][0]["frames"] for output in outputs[1::2])
    first, second = (next(frame for frame in frames if frame["module"] == "lib.so") for frames in stacks)
    assert first["pc"] == second["pc"]
    assert (first["symbol"], second["symbol"]) == ("before", "after_")
