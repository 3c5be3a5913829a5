"""One HotSpot JVM: the readers of its parts, over the same tables and memory."""

from __future__ import annotations

from dbgplugin.hotspot.code.codecache import Blob, CodeCache, code_heaps
from dbgplugin.hotspot.code.interpreter import Interpreter
from dbgplugin.hotspot.code.nmethod import Nmethod
from dbgplugin.hotspot.code.stubs import Stubs
from dbgplugin.hotspot.frames import rules_for
from dbgplugin.hotspot.heap.classes import Classes
from dbgplugin.hotspot.heap.objects import HeapFacts, Objects
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.hotspot.metadata import bytecode as bytecodes
from dbgplugin.hotspot.metadata.methods import Methods
from dbgplugin.hotspot.metadata.names import Names
from dbgplugin.hotspot.threads.java_threads import ThreadHints, Threads
from dbgplugin.model.errors import MissingFieldError, TargetError
from dbgplugin.model.owners import Owner, owner_of
from dbgplugin.process.module import Module
from dbgplugin.process.process import Process

_FIRST_TABLE = "gHotSpotVMStructs"


class NoJvmError(TargetError):
    """There is no JVM to ask, for now or for good."""


class LoadedJvm:
    """What is fixed once a JVM has started, and hints. Lives as long as the process."""

    def __init__(self, library: Module, structs: VmStructs) -> None:
        self.library = library
        self.structs = structs
        self.code_heaps = code_heaps(structs)
        self.interpreter = Interpreter(structs)
        self.stubs = Stubs(structs, library)
        self.frames = rules_for(structs)
        self.heap = HeapFacts(structs)
        self.thread_hints = ThreadHints(structs)


class Jvm:
    """The JVM at one stop. It and all its readers are dropped when the process runs, so they may cache anything."""

    def __init__(self, loaded: LoadedJvm) -> None:
        self.loaded = loaded
        self.library = loaded.library
        self.structs = structs = loaded.structs
        self.memory = structs.memory
        self.interpreter = loaded.interpreter
        self.stubs = loaded.stubs
        self.frames = loaded.frames
        self.call_stub_return = structs.static(vm.CALL_STUB_RETURN)
        self.names = Names(structs)
        self.methods = Methods(structs, self.names)
        self.code = CodeCache(structs, loaded.code_heaps)
        self.objects = Objects(loaded.heap, self.names)
        self.classes = Classes(self.objects)
        self.threads = Threads(self.objects, self.methods, loaded.thread_hints)
        self._nmethods: dict[int, Nmethod] = {}
        self._bytecodes: dict[int, bytecodes.Bytecode] = {}

    def nmethod(self, blob: Blob) -> Nmethod:
        nmethod = self._nmethods.get(blob.address)
        if nmethod is None:
            nmethod = self._nmethods[blob.address] = Nmethod(self.structs, blob)
        return nmethod

    def bytecode(self, address: int) -> bytecodes.Bytecode:
        """Decodes the bytecode of the Method at an address."""
        if address not in self._bytecodes:
            method = self.methods.at(address)
            code = self.memory.read(method.code_start, method.code_size)
            self._bytecodes[address] = bytecodes.Bytecode(code, self.interpreter.bytecode_names)
        return self._bytecodes[address]


def find_jvm(process: Process) -> Jvm:
    """Finds the process's JVM, or raises a TargetError that says why there is none that can be walked."""
    library = _find_library(process)
    structs = VmStructs(process.memory, library.address_of)
    if "Zero VM" in structs.banner:
        raise MissingFieldError(
            "this JVM is Zero, which interprets in C++ and keeps Java frames in a form that jstack-walk does not read",
            "for them, take a thread dump with jcmd, or use the server JVM if this CPU has one",
        )
    # The first thread is listed only once the interpreter is whole.
    jvm = Jvm(LoadedJvm(library, structs)) if structs.static(vm.INTERPRETER_CODE) else None
    if jvm is None or not jvm.threads.addresses():
        raise NoJvmError("the JVM is not yet initialised", "let it run until its main thread has started")
    return jvm


def _find_library(process: Process) -> Module:
    modules = list(process.modules)
    if any(module.name.startswith("libj9vm") for module in modules):
        raise NoJvmError("this JVM is OpenJ9, not HotSpot", "use OpenJ9's jdmpview for its Java frames")
    for module in modules:
        if owner_of(module.name) is Owner.JVM and module.address_of(_FIRST_TABLE):
            return module
    # It may be renamed, or linked into the program.
    for module in modules:
        try:
            if process.arch.os == "windows":  # a dump of stacks alone would otherwise ask for every DLL's file
                process.target.read(module.start, 1)
            if module.address_of(_FIRST_TABLE):
                return module
        except TargetError:
            continue
    if any(module.name == "libjvm.dylib" for module in modules):
        raise NoJvmError("libjvm.dylib has been stripped of its local symbols", "run the program on an unstripped JDK")
    if any(owner_of(module.name) is Owner.LAUNCHER for module in modules):
        raise NoJvmError("the JVM is not yet initialised", "let the launcher run until it has loaded libjvm")
    raise NoJvmError("no HotSpot JVM is loaded in this process", "check that it is the process that runs Java")
