"""Finds the stubs through which the foreign function API calls C, and the methods that may use them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice

from dbgplugin.hotspot.heap.containers import Containers
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.metadata.bytecode import INVOKEVIRTUAL
from dbgplugin.hotspot.metadata.calls import callee_at
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import attempt

MAX_STUBS = 1 << 16

ENTRY_POINT = "jdk.internal.foreign.abi.NativeEntryPoint"
MAKE_STUB, FREE_STUB = "makeDowncallStub", "freeDowncallStub0"  # its native methods
UPCALL_ENTRY = "_ZN12UpcallLinker8on_entryEPN10UpcallStub9FrameDataE"  # of the JVM, and not exported
_SAME_REGISTERS = ("ppc64le", "s390x")  # elsewhere Java's arguments start one register after C's


def is_available(jvm: Jvm) -> bool:
    """Whether the JVM has the API in this form, which came in the same release as virtual threads."""
    return jvm.threads.has_virtual


def target_position(arch: Arch) -> int:
    """Which of C's argument registers holds the function as a stub is entered."""
    return 0 if arch.name in _SAME_REGISTERS else 1


def is_stub(jvm: Jvm, address: int) -> bool:
    blob = jvm.code.blob_at(address)
    return blob is not None and blob.code_start == address and not blob.is_nmethod


def stubs(jvm: Jvm) -> Iterator[int]:
    """Yields the stubs that have been made. There is one for each signature, whichever the function."""
    objects = jvm.objects
    klass = objects.find_class(ENTRY_POINT)
    cache = klass and objects.static(klass, "NEP_CACHE")
    contents = Containers(objects).contents(objects.get(cache, "cache")) if cache else None
    for _, node in islice(contents.items if contents else (), MAX_STUBS):
        reference = objects.get(node, "ref")
        entry = reference and objects.get(reference, "referent")
        if entry and is_stub(jvm, address := _stub_of(jvm, entry)):
            yield address


def _stub_of(jvm: Jvm, entry: int) -> int:
    return jvm.objects.get_optional(entry, "entryPointAddress") or jvm.objects.get(entry, "downcallStubAddress")


def invokes_a_handle(jvm: Jvm, method: Method) -> bool:
    code = attempt(partial(jvm.bytecode, method.address)) if method.code_size else None
    calls = [bci for bci, opcode in code.opcodes.items() if opcode == INVOKEVIRTUAL] if code else []
    callees = filter(None, (attempt(partial(callee_at, jvm, method, bci)) for bci in calls))
    return any(c.class_name == "java.lang.invoke.MethodHandle" and c.name.startswith("invoke") for c in callees)
