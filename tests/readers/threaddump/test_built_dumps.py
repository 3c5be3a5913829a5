"""Small dumps in the shapes of JVMs and tools that the tests cannot run, and their look-alikes."""

import pytest

import dbgplugin
from tests.support.cli import jstack_walk

OLD_BANNER = "2012-03-04 05:06:07\nFull thread dump Java HotSpot(TM) 64-Bit Server VM (24.80-b11 mixed mode):\n\n"
OLD_END = (
    '"Reference Handler" daemon prio=10 tid=0x0000f000 nid=0x2 runnable [0x0]\n\n'
    '"VM Thread" prio=10 tid=0x0000f100 nid=0x1 runnable \n\nJNI global references: 7\n\n'
)
WAIT = "at java.lang.Object.wait(Native Method)"


def old_thread(name, nid, condition, state, *lines, root="java.lang.Thread.run(Thread.java:745)"):
    heading = f'"{name}" prio=10 tid=0x0000{nid:x}00 nid={nid:#x} {condition} [0x00007f00]\n'
    body = "".join(f"\t{line}\n" for line in (*lines, f"at {root}"))
    return f"{heading}   java.lang.Thread.State: {state}\n{body}\n"


def blocked(name, nid, *lines, **root):
    return old_thread(name, nid, "waiting for monitor entry", "BLOCKED (on object monitor)", *lines, **root)


def waiting(name, nid, *lines):
    return old_thread(name, nid, "in Object.wait()", "WAITING (on object monitor)", WAIT, *lines)


def locked(address, verb="locked", name="java.lang.Object"):
    return f"- {verb} <0x{address:08x}> (a {name})"


@pytest.fixture
def explained(tmp_path):
    def explain(*parts):
        (tmp_path / "dump").write_text("".join(parts))
        return dbgplugin.explain(tmp_path / "dump")

    return explain


def owners(report):
    return {thread.name: thread.wait.owner for thread in report.threads if thread.wait}


def test_jdk_7_has_hexadecimal_ids_and_no_java_ids(explained):
    one = blocked("one", 16, "at p.A.f(A.java:1)", locked(2, "waiting to lock"), locked(1))
    two = blocked("two", 17, "at p.A.g(A.java:2)", locked(1, "waiting to lock"), locked(2))
    report = explained(OLD_BANNER, one, two, OLD_END)
    assert (report.jvm.version, report.time, report.warnings) == ("1.7.0_80", "2012-03-04T05:06:07", ())
    assert [(finding.kind, finding.tids) for finding in report.findings] == [("deadlock", (16, 17))]


@pytest.mark.parametrize("line", [[], ["- waiting on <no object reference available>"], [locked(1, "waiting on")]])
@pytest.mark.parametrize("verb", ["locked", "waiting to re-lock in wait()"])
def test_a_thread_in_wait_holds_its_other_monitors_but_not_that_one(line, verb, explained):
    sleeper = waiting("sleeper", 18, *line, "at p.A.f(A.java:1)", locked(1, verb), "at p.A.g(A.java:2)", locked(2))
    first = blocked("first", 16, "at p.A.h(A.java:3)", locked(1, "waiting to lock"))
    second = blocked("second", 17, "at p.A.h(A.java:4)", locked(2, "waiting to lock"))
    assert owners(explained(OLD_BANNER, sleeper, first, second, OLD_END)) == {"first": None, "second": "sleeper"}


def test_a_thread_that_is_said_to_have_locked_what_it_is_entering(explained):
    owner = old_thread("owner", 16, "runnable", "RUNNABLE", "at p.A.f(A.java:2)", locked(1))
    entering = blocked("entering", 17, "at p.A.f(A.java:1)", locked(1))
    assert owners(explained(OLD_BANNER, entering, owner, OLD_END)) == {"entering": "owner"}


@pytest.mark.parametrize("workers, owner", [(1, "worker-0"), (2, None)])
def test_a_join_leads_to_the_only_thread_of_its_class(workers, owner, explained):
    join = locked(9, "waiting on", "p.Worker"), "at java.lang.Thread.join(Thread.java:1)", "at p.A.f(A.java:1)"
    wanting = "at p.A.g(A.java:2)", locked(1, "waiting to lock")
    others = [blocked(f"worker-{n}", 17 + n, *wanting, root="p.Worker.run(Worker.java:3)") for n in range(workers)]
    report = explained(OLD_BANNER, waiting("joiner", 16, *join, locked(1)), *others, OLD_END)
    assert (owners(report).get("joiner"), bool(report.deadlocks)) == (owner, bool(owner))


def test_what_monitoring_tools_write(explained):
    def thread(name, id, wanted, other, held):
        return (
            f'"{name}" - Thread t@{id}\n   java.lang.Thread.State: BLOCKED\n\tat p.A.f(A.java:1)\n'
            f'\t- waiting to lock <{wanted}> (a p.B) owned by "other" t@{other}\n\t- locked <{held}> (a p.B)\n\n'
        )

    report = explained(thread("one", 5, "1a", 6, "2b"), thread("two", 6, "2b", 5, "1a"))
    (finding,) = report.findings
    assert (finding.kind, finding.tids, finding.java_ids, report.jvm) == ("deadlock", (), (5, 6), None)
    assert report.warnings == ("the dump has only some of the JVM's threads",)


def test_a_list_of_synchronizers_that_says_locked(explained):
    lock = "<1a> (a java.util.concurrent.locks.ReentrantLock$NonfairSync)"
    report = explained(
        '"one" - Thread t@5\n   java.lang.Thread.State: RUNNABLE\n\tat p.A.f(A.java:1)\n\n',
        f"   Locked ownable synchronizers:\n\t- Locked {lock}\n\n",
        '"two" - Thread t@6\n   java.lang.Thread.State: WAITING\n\tat sun.misc.Unsafe.park(Native Method)\n',
        f"\t- parking to wait for {lock}\n\n",
    )
    assert owners(report) == {"two": "one"}


def test_a_decimal_comma_and_a_name_with_a_line_break(explained):
    heading = '"a\nb" #9 prio=5 os_prio=0 cpu=1500,25ms elapsed=2,50s tid=0x01 nid=0x10 runnable  [0x02]\n'
    (thread,) = explained(OLD_BANNER, heading, "\tat p.A.f(A.java:1)\n").threads
    assert (thread.java_id, thread.tid, thread.cpu_seconds, thread.complete) == (9, 16, 1.50025, False)


def test_jhsdb_with_native_frames(explained):
    (thread,) = explained(
        "Attaching to process ID 7, please wait...\nDebugger attached successfully.\nJVM version is 17.0.9+9\n",
        "----------------- 8 -----------------\n",
        '"main" #1 prio=5 tid=0x00007f10 nid=0x8 runnable [0x00007f20]\n   java.lang.Thread.State: RUNNABLE\n',
        "0x00007f0000001000\tread + 0x4c\n0x00007f0000002000\t* p.A.fetch(int) bci:0 (Interpreted frame)\n",
        "0x00007f0000003000\t* p.A.main(java.lang.String[]) bci:3 line:5 (Compiled frame)\n",
    ).threads
    frames = [(frame.kind, frame.name, frame.line) for frame in thread.frames]
    assert frames == [("native", "read", None), ("jni", "p.A.fetch", None), ("compiled", "p.A.main", 5)]


@pytest.mark.parametrize(
    "text, cause",
    [
        (OLD_BANNER, "is a thread dump without a thread that could be read"),
        ('user "bob" Id=5 failed\na.Error\n\tat java.base/java.lang.Thread.run(Thread.java:1)\n', "a Java exception"),
    ],
)
def test_what_only_looks_like_a_dump_is_refused(text, cause, tmp_path):
    (tmp_path / "text").write_text(text)
    assert cause in jstack_walk("explain", tmp_path / "text", status=2).stderr
