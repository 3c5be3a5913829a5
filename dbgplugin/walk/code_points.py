"""What a return address in generated code says of the frame that it belongs to."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto

from dbgplugin.hotspot.code.codecache import Blob
from dbgplugin.hotspot.code.sites import compiled_sites, interpreted_site, method_site
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.threads import continuations
from dbgplugin.model.errors import CorruptError
from dbgplugin.model.frames import Site


class Role(Enum):
    # A call returns to these only with the frame whole.
    INTERPRETED = auto()
    COMPILED = auto()
    DEOPTIMIZED = auto()
    CALL_STUB = auto()
    RETURN_BARRIER = auto()
    # For these, it takes the anchor or a Java callee to say that the frame is whole.
    IN_INTERPRETER = auto()
    NATIVE_WRAPPER = auto()
    CONTINUATION_ENTRY = auto()
    UPCALL = auto()
    # Anything else.
    IN_COMPILED = auto()
    STUB = auto()


JAVA_RETURNS = frozenset(Role) - {Role.IN_INTERPRETER, Role.NATIVE_WRAPPER, Role.IN_COMPILED, Role.STUB}


class CodePoint:
    __slots__ = ("blob", "interpreted", "pc", "role", "sites")

    def __init__(self, pc: int, role: Role, blob: Blob, sites: Sequence[Site] = ()) -> None:
        self.pc = pc
        self.role = role
        self.blob = blob
        self.sites = sites  # where the pc alone decides them
        self.interpreted: dict[tuple[int, int], Site] = {}  # by Method and bcp


class CodePoints:
    """Describes return addresses in generated code, and caches them for one stop."""

    def __init__(self, jvm: Jvm) -> None:
        self.jvm = jvm
        self.known: dict[int, CodePoint] = {}
        self._deoptimized: dict[tuple[int, int], Sequence[Site]] = {}

    def at(self, pc: int) -> CodePoint | None:
        """Describes the code at a pc; None outside the code cache."""
        point = self.known.get(pc)
        if point is None and (blob := self.jvm.code.blob_at(pc)) and pc >= blob.code_start:
            point = self.known[pc] = self._classify(blob, pc)
        return point

    def interpreted_site(self, point: CodePoint, method: int, bcp: int) -> Site:
        site = point.interpreted.get((method, bcp))
        if site is None:
            site = point.interpreted[method, bcp] = interpreted_site(self.jvm, point.pc, method, bcp)
        return site

    def deoptimized_sites(self, point: CodePoint, sp: int) -> Sequence[Site]:
        nmethod = self.jvm.nmethod(point.blob)
        original = nmethod.original_pc(sp)
        if (point.pc, original) not in self._deoptimized:
            record = nmethod.record_at(original)
            if record is None:
                raise CorruptError(f"a deoptimised frame's original pc {original:#x} is not a call in its method")
            self._deoptimized[point.pc, original] = compiled_sites(
                self.jvm, nmethod, point.pc, record, deoptimized=True
            )
        return self._deoptimized[point.pc, original]

    def _classify(self, blob: Blob, pc: int) -> CodePoint:
        jvm = self.jvm
        if jvm.interpreter.contains(pc):
            whole = jvm.interpreter.codelet_at(pc).is_return_entry
            return CodePoint(pc, Role.INTERPRETED if whole else Role.IN_INTERPRETER, blob)
        if pc == jvm.call_stub_return:
            return CodePoint(pc, Role.CALL_STUB, blob)
        if continuations.entry_field_of_barrier(jvm, blob, pc) is not None:
            return CodePoint(pc, Role.RETURN_BARRIER, blob)
        if not blob.is_nmethod:
            return CodePoint(pc, Role.UPCALL if blob.name.lower().startswith("upcall") else Role.STUB, blob)
        nmethod = jvm.nmethod(blob)
        method = jvm.methods.at(nmethod.method)
        if blob.name == "native nmethod":
            role = Role.CONTINUATION_ENTRY if continuations.is_entry(method) else Role.NATIVE_WRAPPER
            return CodePoint(pc, role, blob, (method_site(jvm, nmethod, pc, has_frame=True),))
        if record := nmethod.record_at(pc):
            return CodePoint(pc, Role.COMPILED, blob, compiled_sites(jvm, nmethod, pc, record))
        return CodePoint(pc, Role.DEOPTIMIZED if nmethod.is_deopt_handler(pc) else Role.IN_COMPILED, blob)
