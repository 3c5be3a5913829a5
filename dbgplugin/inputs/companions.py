"""Finds the other accounts of a death that came with it: in the same text, or in the same folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.inputs.documents import FULLEST_FIRST, Document, Part, documents_in
from dbgplugin.inputs.kinds import APPLE_REPORT, BACKTRACE, KERNEL_LOG, KINDS, LAST_WORDS, LOG_PART
from dbgplugin.inputs.opening import Input
from dbgplugin.model.errors import InputError
from dbgplugin.model.kinds import Source

_KINDS = dict(zip(FULLEST_FIRST, (LOG_PART, APPLE_REPORT, BACKTRACE, KERNEL_LOG)))


def leading(documents: Sequence[Document]) -> list[Document]:
    """Keeps those of the fullest kind. The rest are their companions."""
    best = min(map(_rank, documents))
    return [document for document in documents if _rank(document) == best]


def _rank(document: Document) -> int:
    return FULLEST_FIRST.index(document.source) if document.source else 0


def with_earlier(name: str, documents: Sequence[Document], opened: Input, environment: bool = False) -> Part:
    """Gives the last death in a text. Another file may show that one of the kernel's earlier ones is meant."""
    earlier = documents[:-1] if documents[-1].source is not Source.CRASH_LOG else ()
    reports = tuple(one.report(opened.search, False) for one in earlier)
    return Part(name, documents[-1].report(opened.search, environment), reports)


def companions(opened: Input, chosen: Document) -> Iterator[Part]:
    other_kinds = tuple(kind for source, kind in _KINDS.items() if source is not chosen.source)
    for path in opened.texts:
        if path == chosen.path and chosen.source is None:
            continue
        with suppress(InputError):  # it has been named already, or is about other programs
            found = documents_in(path, other_kinds if path == chosen.path else KINDS)
            if found and found[0].source and (path == chosen.path or _rank(found[0]) > _rank(chosen)):
                own_name = f"the {found[0].source.replace('-', ' ')} in it".replace("apple", "Apple")
                yield with_earlier(own_name if path == chosen.path else path, found, opened)


def deaths_beside(dumps: Sequence[Document], opened: Input) -> Iterator[str]:
    """Warns of last words in the output that holds thread dumps. Nothing ties them to the same process."""
    for path in dict.fromkeys(dump.path for dump in dumps):
        with suppress(InputError):
            for words in documents_in(path, (LAST_WORDS,)):
                crash = diagnose(words.report(opened.search, False)).crash
                if crash and crash.cause:
                    yield f"{path} also tells of a death, maybe of another process: {crash.cause.text}"
