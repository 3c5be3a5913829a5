"""Names a log's native frames from the libraries at hand, and unwinds on from its registers and top of stack."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from dbgplugin.model.descriptor import LibraryFormat
from dbgplugin.model.errors import TargetError
from dbgplugin.model.frames import Kind
from dbgplugin.model.names import base_name
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.model.owners import is_in_shared_cache, is_jvm, is_system
from dbgplugin.model.records import NamedTuple, replace
from dbgplugin.model.registers import Registers, Via
from dbgplugin.model.report import Frame
from dbgplugin.model.stack import Stack
from dbgplugin.native.unwind.naming import with_inlines
from dbgplugin.process.process import Process
from dbgplugin.readers.crashlog.frames import VIA_LOG
from dbgplugin.readers.crashlog.libraries import Found, LibraryFinder, Match, is_return_address, may_be_interrupted
from dbgplugin.readers.crashlog.machine import Library, Machine
from dbgplugin.readers.crashlog.target import LoggedProcess
from dbgplugin.walk.native_step import NativeStep
from dbgplugin.walk.state import WalkState

MAX_LIBRARIES = 64  # that one stack runs through
_MAX_STEPS = 256  # a log holds 64 words of the stack
_NOWHERE = 0x5A << 40  # where libraries are put whose place the log does not give, only to look up names
_HOW_TO_SUPPLY = "put a copy beside the log, or say where it is with --lib-path or --sysroot"
_EFFECTS = {
    Match.MISSING: f"not found, so native frames may lack names or callers: {{}}; {_HOW_TO_SUPPLY}",
    Match.DIFFERENT: f"found only in a different build than the log's, and not used: {{}}; {_HOW_TO_SUPPLY}",
    Match.UNCHECKED: "used unverified, as the build could not be checked against any bytes in the log: {}",
}


class Unwound(NamedTuple):
    frames: Sequence[Frame] = ()
    java_caller: int | None = None  # the return address into generated code, if the walk got that far


class NativeFrames:
    def __init__(self, machine: Machine, search: FileSearch, logged: Sequence[Frame]) -> None:
        """Takes what a log says of its native frames.

        `logged` is the log's native list. A fault's own frame comes first, and already has its pc.
        """
        self._machine = machine
        self._search = search
        self._has_dlls = machine.arch is not None and machine.arch.library_format is LibraryFormat.PE
        self._mattered: set[str] = set()  # the libraries that gave, or could have given, more than the log
        self._libraries = {base_name(library.path): library for library in reversed(machine.libraries)}
        for first in logged[:1]:
            if first.pc and first.module and first.module_offset is not None:
                # It is also right where two libraries have one name.
                start = first.pc - first.module_offset
                listed = next((library for library in machine.libraries if library.start == start), None)
                self._libraries[first.module] = listed or Library(first.module, start)
        self._placed = set(self._libraries)
        names = dict.fromkeys(frame.module for frame in logged if frame.module)
        for index, name in enumerate(names):
            self._libraries.setdefault(name, Library(name, _NOWHERE + (index << 32)))
        self._logged = [self._with_address(frame) for frame in dict.fromkeys(logged)]
        # The top of the stack may return to these.
        pointed_at = map(self._library_at, dict.fromkeys([*machine.registers.values(), *machine.stack_words]))
        self._wanted = list(islice({**names, **dict.fromkeys(filter(None, pointed_at))}, MAX_LIBRARIES))

    def _library_at(self, address: int) -> str | None:
        return next((name for name, library in self._libraries.items() if library.holds(address)), None)

    def _with_address(self, frame: Frame) -> Frame:
        if frame.module is None or frame.module_offset is None:
            return frame
        return replace(frame, pc=self._libraries[frame.module].start + frame.module_offset)

    @cached_property
    def _found(self) -> dict[str, Found]:
        if self._machine.arch is None:
            return {}
        finder = LibraryFinder(self._machine, self._machine.arch, self._search)
        return {
            name: finder.find(self._libraries[name], [frame for frame in self._logged if frame.module == name])
            for name in self._wanted
        }

    @cached_property
    def _process(self) -> Process | None:
        images = [found.image for found in self._found.values() if found.image]
        arch = self._machine.arch
        return Process(LoggedProcess(self._machine, arch, images), self._search) if arch and images else None

    @cached_property
    def _step(self) -> NativeStep:
        assert self._process
        return NativeStep(self._process)

    def _image_at(self, address: int) -> str | None:
        return next((name for name, found in self._found.items() if found.image and found.image.part_at(address)), None)

    def named(self, frame: Frame) -> Frame | None:
        """Gives one of the log's frames its pc and whatever its library adds; None if that shows it to be false."""
        if frame.module is None:
            return frame
        name, frame = frame.module, self._with_address(frame)
        if frame.symbol is None or frame.approximate:
            self._mattered.add(name)
        if self._process and self._image_at(frame.pc) == name:
            is_call = frame.pc != self._machine.log.pc
            if (
                frame.guess
                and (self._has_dlls or frame.via == VIA_LOG)
                and not is_return_address(self._process, frame.pc)
            ):
                return None
            must_follow_call = self._has_dlls and is_call and not may_be_interrupted(name)
            if must_follow_call and not is_return_address(self._process, frame.pc):
                return replace(frame, guess=True)  # as below assembly with no unwind data, which is taken for a leaf
            ours = self._described(Registers(frame.pc, 0, None, VIA_LOG, interrupted=not is_call))
            ours = replace(ours, via=frame.via, guess=frame.guess, module=name)
            frame = self._better_named(replace(ours, module_offset=frame.module_offset), frame)
        return frame if name in self._placed else replace(frame, pc=0)

    def _described(self, registers: Registers) -> Frame:
        """Makes the frame at these registers.

        As in a walk, the large debug files of the JVM and the system are opened only for a fault in them.
        """
        assert self._process
        site, module = self._step.unwinder.site(registers), self._process.modules.at(registers.lookup_pc)
        is_bystander = (is_jvm(site) or is_system(site)) and self._image_at(site.pc) != self._logged[0].module
        if module and site.kind == Kind.NATIVE and (site.inlines_unread or not site.file) and not is_bystander:
            site = with_inlines(site, module, registers.lookup_pc)
        return site.found(registers.via)

    def _better_named(self, ours: Frame, logged: Frame | None) -> Frame:
        """Picks the better of two names for a frame. The JVM may have had symbols that our copy of the file lacks."""
        if logged and logged.symbol and not ours.file and self._is_named_rightly(logged):
            named = {name: getattr(logged, name) for name in ("symbol", "symbol_offset", "file", "line")}
            return replace(ours, **named) if logged.file or not ours.symbol else ours
        self._mattered.update(filter(None, [ours.module]))
        return ours

    def _is_named_rightly(self, logged: Frame) -> bool:
        """Whether the log's name is the frame's own. Without a PDB, Windows gives the last export before the pc."""
        offset = logged.symbol_offset
        if self._process and self._has_dlls and offset and not logged.file and self._image_at(logged.pc):
            registers = Registers(logged.pc, 0, None, VIA_LOG, interrupted=logged.pc == self._machine.log.pc)
            named, unwinder = Registers(logged.pc - offset, 0, None, VIA_LOG, interrupted=True), self._step.unwinder
            if unwinder.has_rule(registers) or unwinder.has_rule(named):
                return unwinder.function_start(registers) == unwinder.function_start(named)
        return not logged.approximate

    def unwind(self) -> Unwound:
        """Unwinds as far as the libraries at hand and the logged part of the stack allow."""
        machine, first = self._machine, self._logged[0] if self._logged else None
        if not machine.registers or not machine.top_of_stack or first is None or first.kind != Kind.NATIVE:
            return Unwound()
        self._mattered.update([first.module] if first.module and not is_jvm(first) else [])
        if self._process is None or not (self._image_at(first.pc) or machine.is_bad_pc):
            return Unwound()
        registers = Registers.of_interrupted(self._process.arch, machine.registers)
        frames: list[Frame] = []
        state = WalkState(Stack(None, ""), None, WalkOptions())
        for _ in range(_MAX_STEPS):
            try:
                caller = self._step.step(registers, state)
            except TargetError:
                caller = None
            frames += [self._as_logged(self._described(frame.registers)) for frame in state.frames[len(frames) :]]
            # A guess adds nothing, since HotSpot has made the same one.
            if caller is None or caller.via == Via.FRAME_POINTER or caller.sp < registers.sp:
                break
            if (caller.sp, caller.pc) == (registers.sp, registers.pc):
                break
            if self._image_at(caller.lookup_pc) is None:
                return self._ended_at(frames, caller)
            if not caller.interrupted and not is_return_address(self._process, caller.code_pointer):
                break
            registers = caller
        return Unwound(frames)

    def _as_logged(self, frame: Frame) -> Frame:
        """Gives a frame its library's name in the process, which a copy need not have."""
        name = self._image_at(frame.pc)
        if name is None:
            return frame
        self._mattered.add(name)
        logged = next((logged for logged in self._logged if logged.pc == frame.pc), None)
        return self._better_named(replace(frame, module=name), logged)

    def _ended_at(self, frames: list[Frame], caller: Registers) -> Unwound:
        """Ends the unwinding at a caller that is in no file that we have."""
        if name := self._library_at(caller.pc):
            offset, is_guess = caller.pc - self._libraries[name].start, caller.via in Via.GUESSES
            frame = Frame(Kind.NATIVE, caller.pc, caller.via, is_guess, module=name, module_offset=offset)
            self._mattered.add(name)
            logged = next((logged for logged in self._logged if logged.pc == frame.pc), None)
            return Unwound([*frames, self._better_named(frame, logged)])
        return Unwound(frames, caller.pc if self._machine.is_generated(caller.pc) else None)

    def warnings(self) -> list[str]:
        """Lists the warnings about the libraries used so far, so call it last."""
        if self._machine.arch is None:
            log = self._machine.log
            platform = f"{log.os or 'an unknown system'} on {log.cpu or 'an unknown CPU'}"
            warning = f"native frames are as the log has them: no library is read for {platform}"
            return [warning] if self._mattered else []
        is_mac = self._machine.arch.os == "darwin"
        mattered = {
            name: found.match
            for name, found in self._found.items()
            if name in self._mattered
            and not (is_mac and found.match is Match.MISSING and is_in_shared_cache(self._libraries[name].path))
        }
        warnings = [
            effect.format(", ".join(names))
            for match, effect in _EFFECTS.items()
            if (names := [name for name in mattered if mattered[name] is match])
        ]
        warnings += (f"{self._found[name].cause}; {_HOW_TO_SUPPLY}" for name in mattered if self._found[name].cause)
        return warnings + (self._process.warnings if self._process else [])
