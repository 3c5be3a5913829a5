"""Our cheap `dataclass` and `NamedTuple`, held against the standard library's."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import pickle
import sys
import tracemalloc
import typing

import pytest

import dbgplugin
from dbgplugin.model import records
from dbgplugin.model.report import Thread
from tests.support.cli import COMMAND
from tests.support.cores import core
from tests.support.tools import run


def declared(library, **settings):
    @library.dataclass(**settings)
    class Base:
        name: str
        kind: typing.Any = library.field(metadata={"key": 1})

    @library.dataclass(**settings)
    class Sample(Base):
        size: int = 3
        notes: list = library.field(default_factory=list, hash=False)
        origin: int = library.field(default=0, repr=False, compare=False)

    return Sample


def outcome(action, *arguments):
    try:
        return action(*arguments)
    except Exception as error:
        return type(error)


@pytest.mark.portable
@pytest.mark.parametrize("settings", [{}, {"frozen": True}, {"frozen": True, "eq": False}], ids=str)
@pytest.mark.parametrize(
    "action",
    [
        lambda cls, library: repr(cls("a", 1, notes=[2])),
        lambda cls, library: cls("a"),
        lambda cls, library: (cls.size, cls.origin, hasattr(cls, "notes"), hasattr(cls, "kind")),
        lambda cls, library: cls("a", 1).notes is cls("a", 1).notes,
        lambda cls, library: [cls("a", 1) == other for other in (cls("a", 1, origin=1), cls("a", 2), ("a", 1))],
        lambda cls, library: len({cls("a", 1), cls("a", 1, origin=1), cls("a", 1, notes=[1])}),
        lambda cls, library: setattr(cls("a", 1), "size", 4),
        lambda cls, library: delattr(cls("a", 1), "name"),
        lambda cls, library: dataclasses.asdict(library.replace(cls("a", 1), size=4)),
        lambda cls, library: library.replace(cls("a", 1), unknown=4),
        lambda cls, library: dataclasses.astuple(dataclasses.replace(copy.deepcopy(cls("a", 1)), name="b")),
        lambda cls, library: [(one.name, one.type, one.default, one.metadata) for one in dataclasses.fields(cls)],
        lambda cls, library: (repr(cls.__dataclass_params__), list(inspect.signature(cls).parameters)),
    ],
)
def test_a_dataclass_behaves_as_the_librarys(action, settings):
    ours, theirs = (outcome(action, declared(library, **settings), library) for library in (records, dataclasses))
    assert ours == theirs


@pytest.mark.portable
def test_a_public_record_can_be_pickled_and_extended():
    @dataclasses.dataclass(frozen=True)
    class Noted(dbgplugin.Frame):
        note: str = ""

    frame = dbgplugin.Frame("native", 16)
    assert pickle.loads(pickle.dumps(frame)) == frame
    assert dataclasses.asdict(Noted("native", 16, note="x")) == {**dataclasses.asdict(frame), "note": "x"}


@pytest.mark.portable
def test_a_named_tuple_behaves_as_the_librarys():
    def observed(library):
        class Range(library.NamedTuple):
            """Its own."""

            start: int
            end: int = 9

            @property
            def size(self):
                return self.end - self.start

        one = copy.deepcopy(Range._make([2, 9])._replace(start=3))
        assert one == Range(3) == Range(end=9, start=3) and one._asdict() == {"start": 3, "end": 9}
        assert type(one) is Range and outcome(Range) is TypeError
        return one, repr(one), one.size, Range.__doc__, Range.__module__, Range.__qualname__, Range._field_defaults

    assert observed(records) == observed(typing)


def test_a_plain_walk_imports_nothing_slow():
    said = run(sys.executable, "-X", "importtime", COMMAND, "core", core(21).path).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "dbgplugin.survey.session" in imported
    assert imported.isdisjoint({"dataclasses", "inspect", "elftools", "tabulate", "tqdm", "capstone"})


def test_a_record_with_many_fields_stays_small_and_whole():
    tracemalloc.start()
    threads = [Thread(tid=None, name="worker", complete=True, frames=(), state="WAITING") for _ in range(1000)]
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size < 700 * len(threads)
    fields = dataclasses.asdict(threads[0])
    assert list(fields) == list(Thread.__match_args__) and (fields["state"], fields["wait"]) == ("WAITING", None)
    assert pickle.loads(pickle.dumps(threads[0])) == threads[0] != dataclasses.replace(threads[0], state=None)
