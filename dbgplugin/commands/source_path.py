"""Where a Java frame's source is: where the user said, near its class, or in the JDK."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePath
from urllib.parse import unquote

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import JstackWalkError, attempt
from dbgplugin.model.frames import Site
from dbgplugin.model.owners import is_jdk_class
from dbgplugin.process.elf_module import ElfModule
from dbgplugin.process.java_sources import JavaSources, SourceFile, with_archives

_PROJECT_DEPTH = 4  # from build/classes/java/main to the project
_HOME_DEPTH = 5  # from jre/lib/amd64/server/libjvm.so to the JDK
# Other libraries have classes in these packages too, so a frame of one is not taken for the JDK's.
_ALSO_IN_THE_JDK = ("javax.", "com.sun.", "org.w3c.", "org.xml.", "org.ietf.")


class SourcePath:
    """Finds source files, and remembers them for as long as the debugger lives."""

    def __init__(self, debuggers_path: Callable[[], list[str]]) -> None:
        self.given: Sequence[str] = ()  # with --source-path
        self._debuggers_path = debuggers_path
        self._files = JavaSources()
        self._paths: dict[object, str | None] = {}

    @property
    def search_path(self) -> list[str]:
        return list(dict.fromkeys(os.path.abspath(place) for place in (*self.given, *self._debuggers_path())))

    def find(self, jvm: Jvm, site: Site, owner: str, file: str, problems: list[str]) -> SourceFile | None:
        """Finds a source file, from which the class `owner` was compiled."""
        places = [*with_archives(self.search_path), *_near_class(jvm, site), *_in_jdk(jvm, owner)]
        return self._files.find(places, owner.rpartition(".")[0], file, problems)

    def full_path(self, jvm: Jvm | None, site: Site, unpack: bool) -> str | None:
        """Gives the path of a frame's source, for a debugger's stack. Without `unpack`, archives are left closed."""
        if jvm is None or site.class_name is None or site.file is None:
            return None
        path = self.search_path
        key = jvm.loaded, site.class_name, site.file, unpack, *path
        if key not in self._paths:
            self._paths[key] = None
            with suppress(JstackWalkError, OSError):  # `list` says why
                if unpack:
                    found = self.find(jvm, site, site.class_name, site.file, [])
                else:
                    folders = filter(os.path.isdir, (*path, *_near_class(jvm, site)))
                    found = self._files.find(folders, site.class_name.rpartition(".")[0], site.file, [])
                self._paths[key] = found.on_disk() if found else None
        return self._paths[key]


def _near_class(jvm: Jvm, site: Site) -> list[str]:
    """Lists the sources jar beside a class's jar, then the project that it was built in."""
    location = attempt(lambda: _location(jvm, site))
    if not location or not os.path.isabs(location) or "\0" in location:
        return []
    folders = [str(folder) for folder in PurePath(location).parents][:_PROJECT_DEPTH]
    return [f"{location[:-4]}-sources.jar" if location.endswith(".jar") else location, *folders]


def _location(jvm: Jvm, site: Site) -> str | None:
    """Gives the folder or the jar that a frame's class was loaded from."""
    objects = jvm.objects
    if site.origin is None:
        return None
    mirror = objects.mirror(jvm.methods.at(site.origin.method).holder)
    held = objects.get_optional(mirror, "protectionDomain") or objects.get_optional(mirror, "protection_domain")
    for name in ("codesource", "location", "path"):
        held = held and objects.get(held, name)
    return unquote(objects.string(held)) if held else None


def _in_jdk(jvm: Jvm, owner: str) -> list[str]:
    """Lists where the JVM's own src.zip may be. Another build's lines would differ."""
    library, path = jvm.library, jvm.library.path
    if not is_jdk_class(owner) and not owner.startswith(_ALSO_IN_THE_JDK):
        return []
    if isinstance(library, ElfModule):
        if library.file is None:
            return []
        path = library.file.path
        with suppress(OSError):
            path = library.path if os.path.samefile(path, library.path) else path
    return [str(folder / "src.zip") for folder in list(PurePath(path).parents)[1:_HOME_DEPTH]]
