"""What the rest of the package may know about a CPU and its operating system. `arch/` holds the instances."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Arch:
    """Registers go by their DWARF numbers. A pc with no DWARF number gets one that is otherwise unused."""

    name: str  # as in the JSON report: x86_64, aarch64, ppc64le
    os: str  # linux or darwin
    word_size: int
    byte_order: str  # as the struct module spells it: "<" or ">"
    register_names: Mapping[int, str]  # the general registers, as debuggers call them
    pc: int
    sp: int
    fp: int
    link: int | None  # None where a call pushes its return address
    callee_saved: frozenset[int]
    stack_alignment: int  # what sp is a multiple of at every instruction
    code_pointer_mask: int  # clears the signature of a signed return address
