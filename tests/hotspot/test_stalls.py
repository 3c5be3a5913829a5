"""States that real JVMs show only now and then, built from the frames that they had."""

from types import SimpleNamespace

import pytest

from dbgplugin.hotspot.threads import stall_times, stalls
from dbgplugin.model.frames import Kind, Site, StackFrame


def stack(vm_state, *symbols):
    frames = [StackFrame(Site(Kind.NATIVE, 0, symbol=symbol), None) for symbol in symbols]
    return SimpleNamespace(details=SimpleNamespace(vm_state=vm_state), frames=frames, state="RUNNABLE", wait=None)


@pytest.mark.portable
def test_a_thread_that_has_stopped_in_the_vm_waits_and_one_that_has_not_holds_up(monkeypatch):
    monkeypatch.setattr(stall_times, "spent_synchronizing", lambda jvm, vm_thread: 1.0)
    stopped = stack("in_vm", "SafepointSynchronize::block.part.42", "Monitor::wait", "VMThread::execute")
    running = stack("in_vm", "Monitor::ILock", "VMThread::execute")
    stall = stalls._safepoint(None, [stopped, running], stack(None))
    assert ([one for one, _ in stall.holders], [one for one, _ in stall.waiters]) == ([running], [stopped])
