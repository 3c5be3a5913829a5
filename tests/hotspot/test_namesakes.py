"""Threads are told apart by identity, whatever they are called."""

from tests.support.cli import core_report, thread_named
from tests.support.cores import core
from tests.support.holdings import frames_of, our_dump
from tests.support.programs import Program

NAMESAKES = Program(("Namesakes.java",))


def namesakes():
    return core(21, "abort", program=NAMESAKES)


def test_the_deadlock_section_shows_each_members_own_stack():
    def section(dump):
        return list(
            filter(None, dump.partition("Found one Java-level")[2].partition("Found 1 deadlock")[0].split("\n"))
        )

    made = namesakes()
    assert "Namesakes.rightThenLeft" in made.dump.partition("Found one Java-level")[2]
    assert section(our_dump(made)) == section(made.dump)


def test_owners_and_deadlocks_have_ids():
    report = core_report(namesakes().path)
    first, second, bystander = (
        next(thread for thread in report["threads"] if frames_of(thread, method))
        for method in ("leftThenRight", "rightThenLeft", "standBy")
    )
    assert report["deadlocks"] == [["worker", "worker"]]
    assert report["deadlock_ids"] == [[first["java_id"], second["java_id"]]]
    for waiter, owner in ((first, second), (second, first), (bystander, thread_named(report, "main"))):
        (alone,) = core_report(namesakes().path, "--thread", str(waiter["tid"]))["threads"]
        for thread in (waiter, alone):
            lock = next(frame["locks"][0] for frame in thread["frames"] if "locks" in frame)
            assert (lock["owner_tid"], lock["owner_id"]) == (owner["tid"], owner["java_id"])
