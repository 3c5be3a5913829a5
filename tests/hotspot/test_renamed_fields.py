"""Whichever entry of the table a JDK renames, the report is the same, or it names the entry and what is missing."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import pytest

from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.hotspot.layout.entries import ENTRIES, Member, Type
from dbgplugin.hotspot.layout.vmstructs import VmStructs
from dbgplugin.inputs.cores import open_core
from dbgplugin.model.options import WalkOptions
from dbgplugin.survey.session import Session
from tests.support.cores import core
from tests.support.holdings import ZGC, fibers, holdings
from tests.support.matrix import wide
from tests.support.new_jdks import new_jdk
from tests.support.programs import MODERN
from tests.support.tools import LTS_JDKS

CORES = {
    "zoo-25": partial(core, 25),
    **{f"unsafe-{version}": partial(core, version, "unsafe") for version in LTS_JDKS},
    **{f"locks-{version}": partial(holdings, version) for version in LTS_JDKS},
    **{f"zgc-{version}": partial(holdings, version, ZGC, "move") for version in LTS_JDKS[1:]},
    **{f"registers-{version}": partial(holdings, version, (), "dump") for version in (8, 25)},
    **{f"virtual-{version}": partial(fibers, version) for version in (21, 25)},
    "upcall-25": partial(core, 25, "abort", (), MODERN),
    "locks-28": lambda: holdings(new_jdk(28)),
}


def rows_of(structs, entry):
    """The entry's rows in the JVM's tables, as (table, name). A field may be listed under an ancestor of its type."""
    if isinstance(entry, Member):
        found = structs._find(entry)
        return {("Struct", name) for name, row in structs._fields.items() if row is found}
    tables = ("Type",) if isinstance(entry, Type) else ("IntConstant", "LongConstant")
    return {(table, name) for table in tables for name in entry.names if structs.exports(entry)}


class Renamer:
    """Stands in for the reading of the tables. A name whose pointer moves on by one has lost its first letter."""

    def __init__(self):
        self._read, self._tables, self.renamed = VmStructs._rows, {}, set()

    def rows(self, structs, table, **columns):
        at = table == "Struct"
        if table not in self._tables:
            rows = self._read(structs, table, **columns)
            self._tables[table] = [("::".join(map(structs._text, row[: at + 1])), row) for row in rows]
        for name, row in self._tables[table]:
            yield [*row[:at], row[at] + 1, *row[at + 1 :]] if (table, name) in self.renamed else row


@pytest.mark.parametrize(("name", "stride"), [("zoo-25", 3), *wide(*((name, 1) for name in CORES))])
def test_no_renamed_entry_changes_a_report_in_silence(name, stride):
    renamer, silent, changed = Renamer(), [], 0
    with (
        open_core(str(CORES[name]().path)) as target,
        patch.object(VmStructs, "_rows", lambda *table, **columns: renamer.rows(*table, **columns)),
    ):
        session = Session(target, target.search)

        def walked():
            session.process.memory.forget()
            session._loaded = None  # as a new session, but with what is known of the libraries
            return diagnosed(session.survey(WalkOptions(locals=True, virtual=name.startswith("virtual"))))

        intact, structs = walked(), session.jvm.structs
        # A field that the walk never looked up cannot change it.
        used = [entry for entry in ENTRIES if not isinstance(entry, Member) or entry in structs._found]
        rows = {entry: rows_of(structs, entry) for entry in used}
        for entry, renamer.renamed in list(rows.items())[::stride]:
            if not renamer.renamed or replace(report := walked(), warnings=intact.warnings) == intact:
                continue
            changed += 1
            names = [str(other) for other in used if rows[other] == rows[entry]]
            names += [f"field {name}::" for name in entry.names if isinstance(entry, Type)]
            if not any(name in text for name in names for text in report.warnings):
                silent.append((entry, report.warnings))
    assert not silent, "\n".join(map(str, silent))
    assert changed > 90 // stride


def test_a_warning_says_what_is_missing_and_why():
    renamer = Renamer()
    renamer.renamed = {("Struct", "ObjectMonitor::_owner")}
    with (
        open_core(str(core(25).path)) as target,
        patch.object(VmStructs, "_rows", lambda *table, **columns: renamer.rows(*table, **columns)),
    ):
        walk = diagnosed(Session(target, target.search).survey(WalkOptions()))
    assert walk.deadlocks == ()
    (warning,) = walk.warnings
    assert warning.startswith("what threads wait for, lock owners and deadlocks may be missing: ")
    assert "lack the field ObjectMonitor::_owner" in warning
