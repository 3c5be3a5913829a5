"""Which threads a user has asked for, by id, name or pattern."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import translate


def is_pattern(word: str) -> bool:
    return any(character in word for character in "*?[")


class ThreadFilter:
    """A word that is some thread's name or id is never read as a pattern."""

    def __init__(self, words: Sequence[str], labels: Collection[str]) -> None:
        self._exact = {word for word in words if word in labels}
        # Names often hold brackets, so those may stand for themselves too.
        self._patterns = {
            word: re.compile(f"{translate(word)}|{translate(word.replace('[', '[[]'))}")
            for word in words
            if word not in self._exact and is_pattern(word)
        }
        self.unmatched = dict.fromkeys(word for word in words if word not in self._exact)

    def takes(self, tid: int | None, names: Iterable[str]) -> bool:
        is_taken = str(tid) in self._exact and tid is not None
        for name in names:
            is_taken |= name in self._exact
            for word, pattern in self._patterns.items():
                if pattern.match(name):
                    self.unmatched.pop(word, None)
                    is_taken = True
        return is_taken
