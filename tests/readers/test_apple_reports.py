"""Both forms of Apple's crash report give the same facts."""

import pytest

from tests.support.accounts import ABORT, CODEC, HANDLER, apple_json, apple_text
from tests.support.deaths import blamed

FREE = [("libsystem_malloc.dylib", 0x100, "malloc_vreport", 900), ("libsystem_malloc.dylib", 0x200, "free", 40)]
AT_0X18 = {"exception": "EXC_BAD_ACCESS (SIGABRT)", "subtype": "KERN_INVALID_ADDRESS at 0x0000000000000018"}
DEATHS = {
    "null-pointer": ([*ABORT, *HANDLER, *CODEC], AT_0X18),
    "bad-access": ([*ABORT, *HANDLER, *CODEC], {}),
    # The address is that of an earlier fault, which the JVM handled.
    "abort": ([*ABORT, *CODEC], AT_0X18),
    "heap-corruption": ([*ABORT, *FREE, *CODEC], {"said": ["*** error for object 0x6000: pointer being freed"]}),
    "uncaught-exception": ([*ABORT, *CODEC], {"said": ["terminating due to uncaught exception of type std::bad_cast"]}),
    "illegal-instruction": (CODEC, {"exception": "EXC_BREAKPOINT (SIGTRAP)"}),
}


@pytest.mark.parametrize("cause", DEATHS)
def test_each_death_in_each_form(cause, read):
    frames, facts = DEATHS[cause]
    text, ips = apple_text(frames, **facts), apple_json(frames, **facts)
    report = read(text)
    assert (report.source, report.pid, report.jvm, report.crash.cause.kind) == ("apple-report", 977, None, cause)
    assert (blamed(report).symbol, blamed(report).module_offset) == ("codec::decode", 0x3F24)
    assert (report.crashed_thread.name, report.crash.component.name) == ("main", "libcodec.dylib")
    assert blamed(report).guess == (HANDLER[0] in frames)
    assert read(ips) == report
    assert read(f"{text}\n-----------\nFull Report\n-----------\n\n{ips}") == report


def test_a_fault_in_java_code_blames_no_native_frame(read):
    crash = read(apple_text([*ABORT, *HANDLER, *CODEC[2:]], **AT_0X18)).crash
    assert (crash.cause.kind, crash.blame, crash.component) == ("null-pointer", None, None)


def test_rosetta_is_named(read):
    facts = {"exception": "EXC_BAD_INSTRUCTION (SIGILL)"}
    assert [r.kind for r in read(apple_json(CODEC, cpu="X86-64 (Translated)", **facts)).crash.reasons] == ["emulation"]
    assert read(apple_json(CODEC, cpu="X86-64 (Native)", **facts)).crash.reasons == ()


def test_a_signal_from_another_process(read):
    text = apple_text(CODEC).replace("Terminating Process:   java [977]", "Terminating Process:   zsh [900]")
    assert read(text).crash.cause.text == "The process was killed by a SIGABRT sent from process 900"


@pytest.mark.parametrize("form", [apple_text, apple_json])
def test_a_report_that_is_cut_short_keeps_its_cause(form, read):
    text = form([*ABORT, *HANDLER, *CODEC], **AT_0X18)
    report = read(text[: text.rindex("Images")])
    assert (report.crash.cause.kind, blamed(report).symbol) == ("null-pointer", "codec::decode")
    assert "cut short" in report.warnings[0]
