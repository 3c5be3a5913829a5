"""Reads the JVM's own books on memory outside the heap. VMStructs has neither, so they need libjvm's symbols."""

from __future__ import annotations

from dbgplugin.hotspot.counters import read_counters
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.model.errors import CorruptError, MissingFieldError, attempt
from dbgplugin.model.footprint import Tracked

_MOST_CATEGORIES = 64
_LAST_CATEGORY, _CHUNKS = "Unknown", "Arena Chunk"
_SUMMARY = 2
# For each design of metaspace: the symbols of its counts of used words, and which words of them, or behind them.
_USED_WORDS = (
    (("_ZN12MetaspaceAux11_used_wordsE",), 2),
    (("_ZN14MetaspaceUtils11_used_wordsE",), 2),
    (
        (
            "_ZN9metaspace15RunningCounters19_used_class_counterE",
            "_ZN9metaspace15RunningCounters22_used_nonclass_counterE",
        ),
        1,
    ),
)
_CONTEXTS = (
    "_ZN9metaspace16MetaspaceContext20_class_space_contextE",
    "_ZN9metaspace16MetaspaceContext23_nonclass_space_contextE",
)
_USED_IN_CONTEXT = 3


def tracked_memory(jvm: Jvm) -> tuple[Tracked, ...]:
    """Gives what `jcmd VM.native_memory` would, or nothing if native memory tracking is off."""
    memory, find = jvm.memory, jvm.library.local_address_of
    if not any(flag.startswith("-XX:NativeMemoryTracking") for flag in jvm.objects.flags.set_by_user()):
        return ()
    level = find("_ZN10MemTracker15_tracking_levelE")
    mallocs, maps = find("_ZN19MallocMemorySummary9_snapshotE"), find("_ZN20VirtualMemorySummary9_snapshotE")
    if not (level and mallocs and maps):
        raise MissingFieldError("libjvm has no symbols", "install the JDK's debug symbols")
    if memory.u32(level) < _SUMMARY:
        return ()
    names = _categories(jvm)
    # Later releases add peaks to each record. The heap takes nothing from malloc, and Thread, the third, maps nothing.
    malloc_words, map_words = 4 if memory.words(mallocs, 5)[4] else 8, 2 if memory.words(maps, 7)[6] else 3
    taken, mapped = memory.words(mallocs, len(names) * malloc_words), memory.words(maps, len(names) * map_words)
    arenas = taken[malloc_words // 2 + 1 :: malloc_words]
    rows = zip(names, taken[1::malloc_words], arenas, mapped[::map_words], mapped[1::map_words])
    tracked = []
    for name, blocks, arena, reserved, committed in rows:
        malloc = max(blocks - sum(arenas), 0) if name == _CHUNKS else blocks + arena  # arenas are made of chunks
        if reserved + malloc:
            tracked.append(Tracked(name, reserved + malloc, committed + malloc, malloc))
    return tuple(tracked)


def _categories(jvm: Jvm) -> list[str]:
    memory, find, names = jvm.memory, jvm.library.local_address_of, []
    pairs = find("_ZN7NMTUtil8_stringsE")
    table = pairs + memory.word_size if pairs else find("_ZN7NMTUtil18_memory_type_namesE")
    for index in range(_MOST_CATEGORIES) if table else ():
        names.append(memory.c_string(memory.word((table or 0) + index * memory.word_size * (2 if pairs else 1)), 64))
        if names[-1] == _LAST_CATEGORY:
            return names
    raise CorruptError("its categories are not laid out as expected")


def metaspace_usage(jvm: Jvm) -> tuple[int | None, int | None]:
    """Gives the bytes in use, and those committed. Without symbols they are those of the last collection."""
    memory, find = jvm.memory, jvm.library.local_address_of
    counters = attempt(lambda: read_counters(jvm.structs)) or {}
    used, committed = (counters.get(f"sun.gc.metaspace.{name}") or None for name in ("used", "capacity"))
    if words := attempt(lambda: _used_words(jvm)):
        used = words * memory.word_size
    if limiter := find("_ZN9metaspaceL16g_global_limiterE"):
        committed = memory.word(limiter) * memory.word_size
    return used, committed if committed and committed >= (used or 0) else None


def _used_words(jvm: Jvm) -> int:
    memory, find = jvm.memory, jvm.library.local_address_of
    for symbols, count in _USED_WORDS:
        if addresses := list(filter(None, map(find, symbols))):
            return sum(sum(memory.words(address, count)) for address in addresses)
    contexts = filter(None, map(memory.word, filter(None, map(find, _CONTEXTS))))
    return sum(memory.word(context + _USED_IN_CONTEXT * memory.word_size) for context in contexts)
