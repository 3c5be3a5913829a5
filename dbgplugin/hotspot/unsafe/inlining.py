"""Every call of Unsafe that the JIT may have inlined into a compiled method.

Debug records show only the inlined methods that can stop or throw. The others are found by following the bytecode.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice

from dbgplugin.hotspot.code.nmethod import Nmethod, PcRecord
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata import bytecode
from dbgplugin.hotspot.metadata.calls import Callee, callee_at, is_linked
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.errors import CorruptError, attempt
from dbgplugin.model.unsafe import is_unsafe_access
from dbgplugin.native.analysis.decoders import decoder_for
from dbgplugin.native.analysis.instruction import Flow

MAX_CALLS = 50_000
MAX_SUBCLASSES = 200
# Of methods that no record shows. The JIT's own limits are 325 bytes and 15 levels.
_LARGEST_CALLEE, _DEEPEST_CALLEE = 1000, 15
# The rest of the class library uses Unsafe too, but only on fields and arrays of its own.
_STAYS_ON_HEAP = re.compile(r"java\.(?!nio\.|lang\.(invoke|foreign)\.)|\[|jdk\.internal\.(util\.Prec|reflect\.)")
_CALLBACK = re.compile(r"java\.(util\.function\.|lang\.Runnable|util\.concurrent\.Callable)")
_JAVA_CALL_STUB = re.compile("resolve|adapter|vtable")
_CONVERTS_BITS = re.compile(r"(int|long)BitsTo|(float|double)To(Raw)?(Int|Long)Bits")

Position = tuple[tuple[int, int], ...]  # a Method and a bci for each level of inlining, outermost first


class Inlining:
    def __init__(self, jvm: Jvm, nmethod: Nmethod) -> None:
        self.jvm = jvm
        self.nmethod = nmethod
        self.accesses: dict[Position, Callee] = {}  # in the order of the bytecode
        self.bound: dict[Position, int] = {}  # the calls that can reach only one method
        self.searched: set[tuple[Position, int]] = set()  # each method, with the call that it may be inlined at
        self.unfollowed: list[Callee] = []  # the calls that may have been inlined, with no target to be found
        self.converts_bits = False  # between integers and floating point
        self._shown: defaultdict[Position, set[int]] = defaultdict(set)
        self._really_called: set[Position] = set()
        self._implementations: dict[tuple[int, str, str], Method | None] = {}
        self._calls_seen = 0
        for record in nmethod.records():
            position = self.position(record)
            for depth in range(1, len(position)):
                self._shown[position[:depth]].add(position[depth][0])
            if self._follows_java_call(record.pc):
                self._really_called.add(position)
        self._search((), jvm.methods.at(nmethod.method), 0)

    def position(self, record: PcRecord) -> Position:
        return tuple((scope.method, scope.bci) for scope in reversed(self.nmethod.scopes(record.scope)))

    def _follows_java_call(self, pc: int) -> bool:
        decoder = decoder_for(self.jvm.memory.arch.name)
        for size in decoder.CALL_SIZES if decoder else ():
            call = decoder.decode(self.jvm.memory, pc - size) if decoder else None
            if call and call.flow is Flow.CALL and call.size == size and call.target is not None:
                blob = attempt(partial(self.jvm.code.blob_at, call.target))
                is_own_stub = blob is not None and blob.address == self.nmethod.blob.address
                return bool(blob and not is_own_stub and (blob.is_nmethod or _JAVA_CALL_STUB.search(blob.name)))
        return False

    def _search(self, callers: Position, method: Method, unshown_depth: int) -> None:
        if not method.code_size or not is_linked(self.jvm, method):
            return
        self.searched.add((callers, method.address))
        for bci, opcode in self.jvm.bytecode(method.address).opcodes.items():
            if not bytecode.INVOKEVIRTUAL <= opcode <= bytecode.INVOKEDYNAMIC:
                continue
            self._calls_seen += 1
            if self._calls_seen > MAX_CALLS:
                raise CorruptError(f"the compiled method may hold more than {MAX_CALLS:,} calls")
            position = (*callers, (method.address, bci))
            callee = None if opcode == bytecode.INVOKEDYNAMIC else callee_at(self.jvm, method, bci)
            if callee and is_unsafe_access(callee.class_name, callee.name):
                if position not in self._really_called and not _STAYS_ON_HEAP.match(method.class_name):
                    self.accesses[position] = callee
                continue
            self.converts_bits |= bool(callee and _CONVERTS_BITS.match(callee.name))
            shown = self._shown.get(position, set())
            others = self._targets(position, opcode, callee, method) if callee else []
            for address in sorted(shown):
                self._search(position, self.jvm.methods.at(address), 0)
            for target in others if unshown_depth < _DEEPEST_CALLEE else ():
                is_recursion = sum(address == target.address for address, _ in position) > 1
                is_plausible = target.code_size <= _LARGEST_CALLEE and not _STAYS_ON_HEAP.match(target.class_name)
                if is_plausible and target.address not in shown and not is_recursion:
                    self._search(position, target, unshown_depth + 1)

    def _targets(self, position: Position, opcode: int, callee: Callee, caller: Method) -> list[Method]:
        """Lists the methods that a call may reach. A class that the caller never used stands in code that never ran."""
        is_library = bool(_STAYS_ON_HEAP.match(callee.class_name))
        is_virtual = opcode in (bytecode.INVOKEVIRTUAL, bytecode.INVOKEINTERFACE)
        if not callee.klass or (is_library and not is_virtual):
            return []
        receivers = [] if is_library else [callee.klass]
        if opcode == bytecode.INVOKEVIRTUAL and not is_library:
            receivers += self._subclasses(callee.klass)
        if opcode == bytecode.INVOKEINTERFACE or (is_virtual and (is_library or len(receivers) > MAX_SUBCLASSES)):
            receivers += (*self._classes_checked, *self._constants_of(caller.holder))
        possible = (klass for klass in dict.fromkeys(receivers) if callee.klass in self._supertypes(klass))
        found = (self._implementation(klass, callee) for klass in possible)
        targets = list(dict.fromkeys(method for method in found if method and method.code_size))
        if len(targets) == 1 and opcode != bytecode.INVOKEINTERFACE and not is_library:
            if position in self._really_called:
                return []
            self.bound[position] = targets[0].address
        is_accounted_for = targets or position in self._shown or position in self._really_called
        may_be_ours = not is_library or _CALLBACK.match(callee.class_name)
        if opcode == bytecode.INVOKEINTERFACE and may_be_ours and not is_accounted_for:
            self.unfollowed.append(callee)
        return targets

    def _implementation(self, klass: int, callee: Callee) -> Method | None:
        key = klass, callee.name, callee.signature
        if key not in self._implementations:
            lineage = reversed(self.jvm.objects.fields.lineage(klass))
            classes = (ancestor for ancestor in lineage if not _STAYS_ON_HEAP.match(self.jvm.names.klass(ancestor)))
            declared = (method for ancestor in classes for method in self.jvm.methods.of(ancestor))
            self._implementations[key] = next((m for m in declared if (m.name, m.signature) == key[1:]), None)
        return self._implementations[key]

    def _supertypes(self, klass: int) -> tuple[int, ...]:
        fields = self.jvm.objects.fields
        return *fields.lineage(klass), *fields.interfaces(klass)

    def _subclasses(self, klass: int) -> list[int]:
        child, sibling = (self.jvm.structs.field(link) for link in (vm.KLASS_SUBCLASS, vm.KLASS_SIBLING))

        def descendants() -> Iterator[int]:
            pending = [child(klass)]
            while pending:
                if below := pending.pop():
                    yield below
                    pending += child(below), sibling(below)

        return list(islice(descendants(), MAX_SUBCLASSES))

    @cached_property
    def _classes_checked(self) -> list[int]:
        """Lists the classes that receivers may have.

        The code names each class that it tests a receiver for, and each method that it takes for the only one.
        """
        objects, classes = self.jvm.objects, []
        for address in self.nmethod.metadata():
            if method := attempt(partial(self.jvm.methods.at, address)):
                classes.append(method.holder)
            elif objects.is_klass(address):
                classes.append(address)
        return classes

    def _constants_of(self, klass: int) -> list[int]:
        """The classes of what a class keeps in its static fields: a call on a constant needs no test."""
        objects = self.jvm.objects
        fields = (f.name for f in objects.fields.declared(klass).values() if f.is_static and f.signature[0] == "L")
        return [objects.klass_of(oop) for name in fields if (oop := objects.static(klass, name))]
