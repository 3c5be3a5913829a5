"""Lists what keeps objects alive from outside the heap: static fields, threads, frames and JNI's references."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dbgplugin.hotspot.heap.objects import Objects
from dbgplugin.hotspot.jni.references import References
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.threads.java_threads import JavaThread
from dbgplugin.hotspot.values.frame_roots import FrameRoots
from dbgplugin.memory.arrays import Array
from dbgplugin.memory.classes import Classes, JavaClass, is_reference
from dbgplugin.memory.pointers import Pointers
from dbgplugin.model.footprint import Root, RootKind
from dbgplugin.model.frames import StackFrame
from dbgplugin.model.records import NamedTuple

TOP, SOFT, FINALIZER, JNI_GLOBALS, BUILT_IN_LOADERS, VM_GLOBALS = range(6)  # the roots that every JVM has


class HeldByFrame(NamedTuple):
    oop: int
    frame: int | None  # an index among the thread's Java frames; None for a JNI local


class WalkedThread(NamedTuple):
    name: str
    oop: int
    frames: Sequence[StackFrame]  # its Java frames
    held: list[HeldByFrame]


class Roots:
    """Roots are numbered as the first nodes of the heap's graph."""

    def __init__(self, objects: Objects, classes: Classes) -> None:
        """Starts with what the classes hold."""
        self._objects, self._memory = objects, objects.structs.memory
        self.all = [
            Root(RootKind.SHARED, "all roots"),
            Root(RootKind.SOFT, "soft references"),
            Root(RootKind.FINALIZER, "java.lang.ref.Finalizer"),
            Root(RootKind.JNI_GLOBAL, "JNI global references"),
            Root(RootKind.CLASS_LOADER, "the JDK's set of class loaders"),
            Root(RootKind.JVM, "the JVM itself"),
        ]
        self.holds: list[tuple[int, int]] = []  # a root, and an object that it holds
        self.anchors: list[tuple[int, int]] = []  # the same, where the object could not be freed whoever else held it
        self.owners: dict[int, int] = {}  # for the static field of a class that can be unloaded, that class's mirror
        self.links: list[tuple[int, int]] = []  # from one object to another, by way of the JVM's own records
        self.constants: list[int] = []  # the arrays of classes' resolved constants
        self.threads: list[WalkedThread] = []
        self.jni_globals = self.vm_globals = np.empty(0, np.int64)
        for one in classes.all:
            if one.mirror:
                self._memory.or_lose("some static fields", partial(self._add_class, one))

    def add_globals(self, jvm: Jvm, pointers: Pointers) -> None:
        references = References(jvm, lambda _: ())
        self.jni_globals = self._globals(pointers, "some JNI global references", references.global_slots())
        self.vm_globals = self._globals(pointers, "some of the JVM's own objects", references.vm_slots())

    def add_thread_object(self, name: str, oop: int) -> None:
        self.anchors.append((self._new(Root(RootKind.THREAD, name, name)), oop))

    def add_thread(self, jvm: Jvm, frame_roots: FrameRoots, java: JavaThread, frames: Sequence[StackFrame]) -> None:
        name = java.name or f"thread {java.tid}"
        walked = WalkedThread(name, java.thread_object, [frame for frame in frames if frame.is_java], [])
        self.threads.append(walked)
        if walked.oop:
            self.add_thread_object(name, walked.oop)
        if java.mounted:
            name = java.mounted.name
            self.add_thread_object(name, java.mounted.oop)
        depths = {id(frame): depth for depth, frame in enumerate(walked.frames)}
        seen: set[tuple[int, object]] = set()
        for index, oop, variable in frame_roots.of_stack(frames, java.address):
            site = frames[index].site
            walked.held.append(HeldByFrame(oop, depths.get(id(frames[index]))))
            if (oop, site) not in seen:  # a recursion has the same in every frame
                seen.add((oop, site))
                label = f'{variable or "a temporary"} in {site.name} of thread "{name}"'
                self.holds.append((self._new(Root(RootKind.LOCAL, label, name, site.name, variable)), oop))
        handles = jvm.memory.or_lose("JNI locals", lambda: list(References(jvm, lambda _: frames).objects_of(java)))
        pending = java.details.pending_exception
        if held := [*(handles or ()), *([pending.address] if pending and pending.address else ())]:
            root = self._new(Root(RootKind.LOCAL, f'a JNI local of thread "{name}"', name))
            self.holds += ((root, oop) for oop in held)
            walked.held.extend(HeldByFrame(oop, None) for oop in held)

    def _new(self, root: Root) -> int:
        self.all.append(root)
        return len(self.all) - 1

    def _add_class(self, one: JavaClass) -> None:
        objects = self._objects
        if one.is_permanent:
            self.anchors += ((BUILT_IN_LOADERS, oop) for oop in (one.mirror, one.loader) if oop)
        else:
            self.links.append((one.loader, one.mirror))
        for field in one.own_fields:
            if field.is_static and is_reference(field) and (oop := objects.load(one.mirror + field.offset)):
                root = self._new(Root(RootKind.STATIC, f"{one.name}.{field.name}"))
                self.holds.append((root, oop))
                if not one.is_permanent:
                    self.owners[root] = one.mirror
        if not one.is_array and (constants := self._constants(one.address)):
            self.links.append((one.mirror, constants))
            self.constants.append(constants)

    def _constants(self, klass: int) -> int:
        structs = self._objects.structs
        holder = structs.field(vm.KLASS_POOL)(klass)
        if structs.has(vm.POOL_KLASSES):
            holder = structs.field(vm.POOL_CACHE)(holder)
        return holder and self._objects.root(holder, vm.RESOLVED_REFERENCES)

    def _globals(self, pointers: Pointers, what: str, slots: Iterator[range]) -> Array:
        memory, blocks = self._memory, list[bytes]()
        memory.or_lose(what, lambda: blocks.extend(memory.read(some.start, some.stop - some.start) for some in slots))
        raw = np.frombuffer(b"".join(blocks), memory.arch.byte_order + pointers.word).astype(np.int64)
        oops, heap = pointers.resolve(raw[raw != 0]), self._objects.layout.heap
        found: Array = oops[(oops >= heap.start) & (oops < heap.stop) & (oops & 1 == 0)]  # a free slot may hold a link
        return found
