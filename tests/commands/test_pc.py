"""`pc ADDRESS`, on addresses whose meaning the JVM's crash log and thread dump give."""

import re

import pytest

from dbgplugin.commands.pc import describe
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.options import WalkOptions
from dbgplugin.survey.session import Session
from tests.support.cli import jstack_walk
from tests.support.cores import core
from tests.support.oracles import hs_err_fault


@pytest.fixture(scope="module", params=[8, 17, 25])
def crashed(request):
    made = core(request.param)
    with open_core(str(made.path)) as target:
        yield made, Session(target, target.search)


def logged(text, pattern):
    return int(re.search(pattern, text)[1], 16)


def frame_of(session, thread, method):
    (stack,) = session.survey(WalkOptions(thread=thread)).stacks
    return next((at, frame) for at, frame in enumerate(stack.frames) if frame.site.method == method)


def test_a_library_symbol(crashed):
    made, session = crashed
    answer = describe(session, int(hs_err_fault(made.hs_err)["pc"], 16))
    offset, function = re.search(r"# C  \[libzoo.so\+(\w+)\]  (\S+)", made.hs_err).groups()
    assert re.search(rf"is in {re.escape(function)} .*in libzoo.so\+{offset}$", answer)


def test_compiled_code_with_its_inlining_chain(crashed):
    _, session = crashed
    pc = frame_of(session, "zoo-inlined", "inner")[1].site.pc
    lines = describe(session, pc).splitlines()
    assert "in the compiled method Zoo." in lines[0]
    assert lines[1:3] == ["  Zoo.inner (Zoo.java:24)", "  inlined into Zoo.middle (Zoo.java:25)"]
    assert "[approximate]" in describe(session, pc - 1)


def test_other_generated_code(crashed):
    made, session = crashed
    wrapper = logged(made.hs_err, r"J \d+ +Zoo.inC\S+ \(0 bytes\) @ (\w+)")
    assert describe(session, wrapper).endswith("in the wrapper of the native method Zoo.inC")
    interpreted = frame_of(session, "zoo-interpreted", "recurse")[1].site.pc
    assert re.search("in the interpreter: (invoke )?return entry points$", describe(session, interpreted))
    assert re.search("in the stub .*call_stub", describe(session, session.jvm.call_stub_return))


def test_the_part_of_the_code_cache_that_is_only_reserved(crashed):
    made, session = crashed
    heaps = re.findall(r"bounds \[\w+, (\w+), (\w+)\]", made.hs_err)
    reserved = [int(end, 16) - 8 for committed, end in heaps if committed != end]
    assert reserved
    for address in reserved:
        assert describe(session, address).endswith("in a part of the code cache that is not in use")


def test_objects(crashed):
    made, session = crashed
    gate = logged(made.dump, r"parking to wait for  <(\w+)> \(a java.util.concurrent.locks.ReentrantLock")
    assert describe(session, gate).endswith("is a Java object: java.util.concurrent.locks.ReentrantLock$NonfairSync")
    assert describe(session, gate + 4).endswith("in the Java heap, but not at the start of an object")


def test_stacks(crashed):
    _, session = crashed
    at, frame = frame_of(session, "zoo-interpreted", "park")
    assert f'"zoo-interpreted", in frame #{at}: ' in describe(session, frame.registers.sp + 8)
    assert describe(session, frame.registers.sp - 65536).endswith('"zoo-interpreted", beyond its top frame')
    vm_thread = session.survey(WalkOptions(thread="VM Thread")).stacks[0]
    assert '"VM Thread", in frame #2: ' in describe(session, vm_thread.frames[2].registers.sp)


def test_the_jvms_own_structures(crashed):
    made, session = crashed
    assert describe(session, logged(made.dump, r'"zoo-gate" .* tid=(\w+)')).endswith('the JavaThread of "zoo-gate"')
    method = session.jvm.methods.at(frame_of(session, "zoo-interpreted", "recurse")[1].site.origin.method)
    assert describe(session, method.address).endswith("the Method of Zoo.recurse(I)V")
    assert describe(session, method.holder).endswith("the Klass of Zoo")
    assert "such as the C heap" in describe(session, logged(made.dump, r"waiting to lock monitor (\w+)"))


@pytest.mark.parametrize("address", [0, 16, (1 << 64) - 1])
def test_nowhere(crashed, address):
    assert describe(crashed[1], address) == f"{address:#x} is not in any memory that the process is known to have"


def test_from_the_shell():
    made = core(21)
    assert " is in zoo_fault+" in jstack_walk("pc", hs_err_fault(made.hs_err)["pc"], made.path).stdout
