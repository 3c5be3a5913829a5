"""The files of a Mach-O image on this machine: the image itself, and its dSYM."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from dbgplugin.arch.darwin import MACH_CPU_TYPES
from dbgplugin.formats.files import File, Read
from dbgplugin.formats.macho.dsym import Dsym
from dbgplugin.formats.macho.headers import Image, slices
from dbgplugin.model.descriptor import Arch
from dbgplugin.model.errors import TargetError
from dbgplugin.model.target import MemoryRange
from dbgplugin.process.locate import Locator


def images_in(files: Iterable[File], arch: Arch) -> Iterator[tuple[str, Read, Image]]:
    """Yields the images for this CPU, each with its file's path. The caller decides whether one is the right build."""
    for file in files:
        with suppress(TargetError):
            for read in slices(file.read, MACH_CPU_TYPES[arch.name]):
                yield file.path, read, Image(read)


def dsyms_for(text: MemoryRange, locator: Locator, arch: Arch) -> Iterator[Dsym]:
    """Finds an image's dSYM bundles, which are looked for wherever the image is."""
    bundled = text._replace(path=f"{text.path}.dSYM/Contents/Resources/DWARF/{os.path.basename(text.path or '')}")
    return (Dsym(*found) for found in images_in(locator.candidates(bundled), arch) if not found[2].has_code)
