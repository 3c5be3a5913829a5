"""The real lines of a Kotlin method, and the inline functions that it is in the midst of."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

from dbgplugin.formats import smap
from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata import variables
from dbgplugin.hotspot.metadata.methods import Method
from dbgplugin.model.records import NamedTuple
from dbgplugin.model.report import Inline

MAX_SOURCE_MAP_BYTES = 4 << 20
SUFFIXES = (".kt", ".kts")

_UTF8_TAG = 1
_SHORTEST_MAP = 40
# The compiler declares a variable for the extent of each inlined function, and of each lambda passed to one.
_FUNCTION, _LAMBDA = "$i$f$", "$i$a$"
_NO_REAL_CODE = "kotlin/jvm/internal/FakeKt"


class KotlinLines(NamedTuple):
    own: smap.SourcePosition | None  # in the method itself
    inlined: smap.SourcePosition | None
    functions: list[str]  # innermost first

    @property
    def inlines(self) -> tuple[Inline, ...]:
        """The inline functions, innermost first. The map has no lines for the calls between the two ends."""
        if self.inlined is None:
            return ()
        innermost, *others = self.functions or ["lambda"]
        return Inline(innermost, self.inlined.file, self.inlined.line), *map(Inline, others)


def kotlin_lines(jvm: Jvm, method: Method, bci: int | None, line: int | None) -> KotlinLines | None:
    """Maps a line through Kotlin's source map; None where the class file's own line is the real one."""
    if line is None or not (method.file or "").endswith(SUFFIXES):
        return None
    return jvm.memory.or_lose("the lines of Kotlin's inline functions", partial(_mapped, jvm, method, bci, line))


def _mapped(jvm: Jvm, method: Method, bci: int | None, line: int) -> KotlinLines | None:
    lines = jvm.memory.now.keep((smap, method.constant_pool), lambda: smap.SourceMap(_text(jvm, method)))
    written, call = lines.written_at(line), lines.called_at(line)
    if written is None or (call is None and (written.file, written.line) == (method.file, line)):
        return None
    if written.owner == _NO_REAL_CODE:
        return KotlinLines(call, None, [])
    if call is None:
        return KotlinLines(written, None, [])
    names = [variable.name for variable in reversed(variables.variables_at(jvm, method, bci))]
    inside = takewhile(lambda name: not name.startswith(_LAMBDA), names)
    functions = [name.removeprefix(_FUNCTION).partition("\\")[0] for name in inside if name.startswith(_FUNCTION)]
    return KotlinLines(call, written, functions)


def _text(jvm: Jvm, method: Method) -> str:
    """Reads the source map of a method's class.

    The JVM keeps the attribute only for a debugging agent. From Kotlin 1.8 an annotation's constants repeat it.
    """
    structs, memory, pool = jvm.structs, jvm.memory, method.constant_pool
    if not jvm.methods.is_redefined(method) and (kept := structs.field(vm.KLASS_SOURCE_MAP)(method.holder)):
        return memory.c_string(kept, MAX_SOURCE_MAP_BYTES)
    count = structs.field(vm.POOL_LENGTH)(pool) & 0xFFFF
    tags = memory.read(structs.field(vm.POOL_TAGS)(pool) + structs.offset(vm.BYTE_ARRAY_DATA), count)
    entries = memory.words(pool + structs.size_of(vm.POOL), count)
    symbols = [entry & ~1 for entry, tag in zip(entries, tags) if tag == _UTF8_TAG]
    length, body, start = structs.field(vm.SYMBOL_LENGTH), structs.offset(vm.SYMBOL_BODY), smap.START.encode()
    for at in reversed(range(len(symbols))):
        if length(symbols[at]) >= _SHORTEST_MAP and memory.read(symbols[at] + body, len(start)) == start:
            text = ""
            for piece in symbols[at:]:  # a constant holds 64 KiB at most
                text += jvm.names.symbol(piece)
                if text.endswith(smap.END) or len(text) > MAX_SOURCE_MAP_BYTES:
                    return text
    return ""
