"""One HotSpot JVM: the readers of its parts, over the same tables and memory."""

from __future__ import annotations

from dbgplugin.hotspot.code.codecache import Blob, CodeCache
from dbgplugin.hotspot.code.interpreter import Interpreter
from dbgplugin.hotspot.code.nmethod import Nmethod
from dbgplugin.hotspot.code.stubs import Stubs
from dbgplugin.hotspot.frames import rules_for
from dbgplugin.hotspot.heap.classes import Classes
from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata.methods import Methods
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.hotspot.threads.java_threads import Threads
from dbgplugin.model.errors import MissingFieldError, TargetError
from dbgplugin.process.module import Module
from dbgplugin.process.process import Process

_FIRST_TABLE = "gHotSpotVMStructs"


class NoJvmError(TargetError):
    """There is no JVM to ask, for now or for good."""


class Jvm:
    """Lives as long as the process."""

    def __init__(self, library: Module, structs: VmStructs) -> None:
        self.library = library
        self.structs = structs
        self.memory = structs.memory
        self.names = Names(structs)
        self.methods = Methods(structs, self.names)
        self.code = CodeCache(structs)
        self.interpreter = Interpreter(structs)
        self.stubs = Stubs(structs, library)
        self.frames = rules_for(structs)
        self.objects = Objects(structs, self.names)
        self.classes = Classes(self.objects)
        self.threads = Threads(structs, self.objects)
        self._nmethods: dict[int, Nmethod] = {}  # per stop

    def resumed(self) -> None:
        self._nmethods.clear()
        for part in (self.names, self.methods, self.code, self.stubs, self.objects, self.classes, self.threads):
            part.resumed()

    def nmethod(self, blob: Blob) -> Nmethod:
        nmethod = self._nmethods.get(blob.address)
        if nmethod is None:
            nmethod = self._nmethods[blob.address] = Nmethod(self.structs, blob)
        return nmethod


def find_jvm(process: Process) -> Jvm:
    """Raises a TargetError that says why there is none that can be walked."""
    library = _find_library(process)
    structs = VmStructs(process.memory, library.address_of)
    description = structs.static("Abstract_VM_Version::_s_internal_vm_info_string")
    if description and "Zero VM" in process.memory.c_string(description):
        raise MissingFieldError("this JVM is Zero, whose frames cannot be walked", "run the program with -server")
    # The first thread is listed only once the interpreter is whole.
    jvm = Jvm(library, structs) if structs.static("AbstractInterpreter::_code") else None
    if jvm is None or not jvm.threads.addresses():
        raise NoJvmError("the JVM is not yet initialised", "let it run until its main thread has started")
    return jvm


def _find_library(process: Process) -> Module:
    modules = list(process.modules)
    if any(module.name.startswith("libj9vm") for module in modules):
        raise NoJvmError("this JVM is OpenJ9, not HotSpot", "use OpenJ9's jdmpview for its Java frames")
    for module in modules:
        if module.name.startswith("libjvm.") and module.address_of(_FIRST_TABLE):
            return module
    # It may be renamed, or linked into the program.
    for module in modules:
        try:
            if module.address_of(_FIRST_TABLE):
                return module
        except TargetError:
            continue
    if any(module.name == "libjvm.dylib" for module in modules):
        raise NoJvmError("libjvm.dylib has been stripped of its local symbols", "run the program on an unstripped JDK")
    if any(module.name.startswith("libjli.") for module in modules):
        raise NoJvmError("the JVM is not yet initialised", "let the launcher run until it has loaded libjvm")
    raise NoJvmError("no HotSpot JVM is loaded in this process", "check that it is the process that runs Java")
