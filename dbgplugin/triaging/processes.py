"""Tells which inputs record the same crash, so that they count as one: a core, its log, its report, a copy."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from dbgplugin.inputs.identity import Identity

_COMPARED = 10  # of the inputs that a crash already has


def same_crashes(inputs: Iterable[tuple[str, Identity, Hashable]]) -> list[list[str]]:
    """Sorts inputs into one list for each crash, keeping their order. Each has a path, an identity and its file."""
    crashes: list[list[tuple[str, Identity]]] = []
    by_key: dict[Hashable, list[int]] = {}
    by_file: dict[Hashable, int] = {}
    for path, identity, file in inputs:
        # Only addresses set a process apart, but a log may have none in common with its cut core.
        keys = identity.addresses
        candidates = (at for key in (*keys, (identity.pid, not identity.is_log)) for at in by_key.get(key, ()))
        agreeing = (at for at in candidates if all(identity.agrees_with(other) for _, other in crashes[at][:_COMPARED]))
        at = by_file[file] = by_file[file] if file in by_file else next(agreeing, len(crashes))
        if at == len(crashes):
            crashes.append([])
            for key in (*keys, (identity.pid, identity.is_log)):
                by_key.setdefault(key, []).append(at)
        crashes[at].append((path, identity))
    return [[path for path, _ in crash] for crash in crashes]
