"""What an access violation's address lay in. A minidump's map is made after the fault, and may lack permissions."""

from types import SimpleNamespace

import pytest

from dbgplugin.arch.windows_exceptions import signal_of
from dbgplugin.model.report import Evidence
from dbgplugin.model.target import MemoryRange
from dbgplugin.survey.fault_facts import FaultState, with_fault_facts

pytestmark = pytest.mark.portable
READ, WRITE, EXECUTE = 0, 1, 8


@pytest.mark.parametrize(
    ("access", "address", "permissions", "is_whole", "kind"),
    [
        (WRITE, 0x500000, "r--", True, "anonymous"),
        (EXECUTE, 0x500000, "rw-", True, "anonymous"),
        (READ, 0x500000, "rw-", True, None),
        (READ, 0x500000, None, True, None),
        (READ, 0x900000, "rw-", True, "unmapped"),
        (READ, 0x900000, "rw-", False, None),
    ],
)
def test_only_a_map_that_explains_the_fault_is_believed(access, address, permissions, is_whole, kind):
    mappings, nothing = [MemoryRange(0x500000, 0x510000, permissions=permissions)], {}.get
    space = SimpleNamespace(os="windows", mappings=mappings, has_whole_map=is_whole, use_of=nothing, library_at=nothing)
    fault = FaultState(signal_of(0xC0000005, (access, address)), space, None, None, None, None)
    region = with_fault_facts(Evidence(), fault).region
    assert (region and region.kind) == kind
