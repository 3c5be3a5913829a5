"""Whose code a frame is."""

import pytest

from dbgplugin.model.owners import is_generated_class, own_function
from dbgplugin.model.report import Frame, Inline

pytestmark = pytest.mark.portable


@pytest.mark.parametrize(
    ("name", "is_generated"),
    [
        ("jdk.proxy1.$Proxy12", True),
        ("Shop$$Lambda/0x0000000022040c00", True),
        ("com.shop.Gateway$ProxyHandler", False),
        ("com.shop.Lambda", False),
    ],
)
def test_a_generated_class_is_told_from_a_written_one(name, is_generated):
    assert is_generated_class(name) == is_generated


@pytest.mark.parametrize(
    ("symbol", "own"),
    [("std::thread::_State_impl<T>::_M_run", ("serve::operator()", 66)), ("serve", ("serve", 210))],
)
def test_a_runtimes_frame_stands_for_the_function_inlined_into_it(symbol, own):
    calls = ("__gthread_mutex_lock", 749), ("serve::operator()", 66), ("std::__invoke<T>", 96)
    frame = Frame("native", 1, symbol=symbol, line=210, inlines=tuple(Inline(name, "f", line) for name, line in calls))
    assert (own_function(frame).symbol, own_function(frame).line) == own
