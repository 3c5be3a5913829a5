"""Runs inside gdb; see stepping.py."""

import json
import os
import random
import re
import signal
import threading
from collections import Counter
from contextlib import suppress

import gdb

MOST_FAULTS_SHOWN = 20
JVM_SIGNALS = "SIGSEGV SIGILL SIGFPE SIGUSR2"
SYSTEM_CALL = re.compile(r":\s+(syscall|sysenter|int|svc|sc|scv)\b")
totals = {"steps": 0, "right": 0, "in_motion": 0, "wrong": [], "stubs": Counter(), "via": Counter()}


def quietly(command):
    return gdb.execute(command, to_string=True)


def walk(*options):
    text = quietly(" ".join(("jstack-walk --json", *options)))
    return json.loads(text[text.index("{") :])["threads"]


def names_of(thread):
    return [frame.get("method") or frame.get("symbol") or frame["kind"] for frame in thread["frames"]]


def levels_in(names):
    return [int(word[4:]) for word in names if word[:4] == "step" and word[4:].isdigit()]


def count(thread, is_right, note=""):
    totals["steps"] += 1
    totals["right"] += bool(is_right)
    totals["stubs"].update({frame["symbol"] for frame in thread["frames"] if frame["kind"] == "stub"})
    totals["via"].update({frame["via"] for frame in thread["frames"]})
    if not is_right and len(totals["wrong"]) < MOST_FAULTS_SHOWN:
        instruction = quietly(f"x/i {thread['frames'][0]['pc']}").strip() if thread["frames"] else ""
        totals["wrong"].append(f"{instruction}: {thread.get('stop_detail', '')} {note} {names_of(thread)[:30]}")


class StepJudge:
    """A step is right when the walk is complete, its step frames run stepK ... step0 with no gap, K is within one
    of the instruction before, and the frames below step0 are those that the thread has always had."""

    def __init__(self):
        self.root = None
        self.before = None

    def judge(self):
        (thread,) = walk()
        names = names_of(thread)
        levels = levels_in(names)
        top = levels[0] if levels else -1
        root = names[names.index("step0") :] if "step0" in names else None
        self.root = self.root or root
        in_order = levels == list(range(top, -1, -1)) and (self.before is None or abs(top - self.before) <= 1)
        count(thread, thread["complete"] and in_order and root and root == self.root, f"after {self.before}")
        totals["levels"] = sorted({*totals.get("levels", ()), top})
        self.before = top if levels else None
        return thread


class VirtualThreadJudge:
    """The step frames are in one place, with no gap: on the carrier, which then names its virtual thread, or else in
    that thread's own stack. The walk may instead say that they are on their way between stack and heap."""

    before = None

    def judge(self):
        (thread,), unmounted = walk(), [other for other in walk("--virtual") if other["tid"] is None]
        names = names_of(thread)
        levels = levels_in(names + [name for other in unmounted for name in names_of(other)])
        is_named = bool(levels_in(names)) == (thread.get("mounted") == "churn")
        is_whole = thread["complete"] and levels and levels == list(range(len(levels)))[::-1] and is_named
        totals["in_motion"] += thread["stop"] == "frames-in-motion"
        count(thread, "runWorker" in names and (is_whole or thread["stop"] == "frames-in-motion"), f"with {levels}")
        return thread


def gdb_reaches_root():
    with suppress(gdb.error):
        return "start_thread" in quietly("bt 200")
    return False


def let_run():
    quietly("set scheduler-locking off")
    quietly(f"handle {JVM_SIGNALS} nostop noprint pass")


def hold():
    """Stopping at a signal makes the next step enter its handler; gdb would otherwise run until that returns here."""
    quietly("set scheduler-locking on")
    quietly(f"handle {JVM_SIGNALS} stop pass")


def run_to(place, thread):
    """The other threads run too, since this one may wait for them."""
    let_run()
    quietly(f"tbreak {place} thread {thread.num}")
    quietly("continue")
    hold()


def step(steps, until=None, rounds=1, native_steps=None, virtual=False, try_gdb=False):
    """Each round starts at the gdb location `until`. After `native_steps` in C code, it runs to the return.

    `try_gdb` also counts the instructions at which gdb's own backtrace reaches the thread's root.
    """
    tid = walk("--thread", "ForkJoinPool-1-worker-1" if virtual else "churn")[0]["tid"]
    churn = next(thread for thread in gdb.selected_inferior().threads() if tid in thread.ptid[1:])
    churn.switch()
    hold()
    judge = VirtualThreadJudge() if virtual else StepJudge()
    for _ in range(rounds):
        if until:
            run_to(until, churn)
        judge.before, in_c = None, 0
        for number in range(steps):
            frames = judge.judge()["frames"]
            if try_gdb:
                totals["gdb_right"] = totals.get("gdb_right", 0) + gdb_reaches_root()
            in_c = in_c + 1 if frames and frames[0]["kind"] == "native" else 0
            back = next((frame for frame in frames if frame["kind"] != "native"), None)
            # With the other threads stopped, a system call might wait for ever; gdb may have attached in one.
            may_block = in_c and ((number == 0 and not until) or SYSTEM_CALL.search(quietly("x/i $pc")))
            if back and (may_block or (native_steps and in_c > native_steps)):
                run_to(f"*{back['pc']}", churn)
                in_c = 0
            else:
                quietly("stepi")


def stop_at_random(stops, seed):
    """The main thread must reach its main method and keep its name, and every thread must reach its first frame."""
    delays, main_tid = random.Random(seed), None
    for _ in range(stops):
        timer = threading.Timer(delays.uniform(0.005, 0.06), os.kill, (gdb.selected_inferior().pid, signal.SIGINT))
        timer.start()
        quietly("continue")
        timer.join()
        threads = walk("--all")
        main = next((thread for thread in threads if "call_stub" in names_of(thread)), threads[0])
        keeps_name = main_tid is None or (main["tid"], main["name"]) == (main_tid, "main")
        main_tid = main["tid"] if main["name"] == "main" else main_tid
        broken = next((thread for thread in threads if not thread["complete"]), None)
        outermost = [(frame["class"], frame["method"]) for frame in main["frames"] if "method" in frame][-1:]
        count(broken or main, not broken and keeps_name and outermost == [("Busy", "main")])


let_run()
if not gdb.selected_inferior().architecture().name().startswith("s390"):  # there gdb cannot step in Java code unaided
    quietly("jstack-walk bt off")
settings = json.loads(os.environ["STEPPING"])
(stop_at_random if "stops" in settings else step)(**settings)
print("TOTALS", json.dumps(totals))
