"""Seeded damage to a real core, laid over it in memory. Each trial must end in a report or a refusal.

python -m tests.support.damage CORE truncate|scribble|headers|fail TRIALS [FIRST-SEED]
"""

import json
import random
import re
import resource
import signal
import sys
import traceback
from collections import Counter

from dbgplugin.diagnose.diagnosis import diagnosed
from dbgplugin.formats.files import File
from dbgplugin.model.errors import InputError, ReadError
from dbgplugin.model.memory import Memory
from dbgplugin.model.options import FileSearch, WalkOptions
from dbgplugin.process.process import Process
from dbgplugin.render.json import json_report
from dbgplugin.render.text import jstack
from dbgplugin.render.text import report as text
from dbgplugin.render.text.style import Style
from dbgplugin.survey.session import Session
from dbgplugin.targets.core.elf_core import ElfCore

CPU_SECONDS = 20
MEMORY = 2 << 30
EVERYTHING = WalkOptions(locals=True, virtual=True)


class DamagedFile(File):
    def __init__(self, path, size=None, patches=(), fails=lambda offset: False):
        super().__init__(str(path))
        self.size = self.size if size is None else size
        self._patches = list(patches)
        self._fails = fails

    def read(self, offset, size):
        if self._fails(offset):
            raise ReadError(f"cannot read {self.path}: Input/output error")
        data = super().read(offset, size)
        for at, patch in self._patches:
            if offset < at + len(patch) and at < offset + size:
                start = max(at, offset)
                piece = patch[start - at : offset + size - at]
                data = data[: start - offset] + piece + data[start - offset + len(piece) :]
        return data


def file_offset(core, address):
    loads = (load for load in core.segments if load.type == 1 and 0 <= address - load.address < load.file_size)
    return next((load.offset + address - load.address for load in loads), None)


def walk(file, memory_class=Memory):
    """The JSON report, after every format has been rendered."""
    core = ElfCore(file, FileSearch())
    process = Process(core, None, memory_class)
    for warning in core.warnings:
        process.warn_always(warning)
    report = diagnosed(Session(core, process=process).survey(EVERYTHING))
    shown = "".join([*text.render(report, Style(False)), *jstack.render(report)])
    assert not re.search(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]", shown), "a control character reached the terminal"
    return json.loads("".join(json_report.render(report)))


def stacks(report):
    return {
        thread["tid"]: [(frame["pc"], frame.get("method"), frame.get("bci")) for frame in thread["frames"]]
        for thread in report["threads"]
        if thread["complete"] and thread["tid"]
    }


class Subject:
    """Damage is aimed at the bytes that a walk of the sound core reads; elsewhere it would mostly go unnoticed."""

    def __init__(self, path):
        reads = {}

        class Recording(Memory):
            def read(self, address, size):
                reads[address, size] = sys._getframe(2).f_code.co_name, sys._getframe(1).f_code.co_name
                return super().read(address, size)

        self.path = path
        self.core = ElfCore(File(path), FileSearch())
        self.sound = stacks(walk(File(path), Recording))
        by_reader = {}
        for (address, size), reader in reads.items():
            by_reader.setdefault(reader, []).append((address, size))
        self.readers = list(by_reader.values())  # so that a big table gets no more damage than one pointer

    def _read_place(self, chance):
        address, size = chance.choice(chance.choice(self.readers))
        return address + chance.randrange(max(size, 1)) // 4 * 4, size

    def truncate(self, chance):
        offset = file_offset(self.core, self._read_place(chance)[0])
        return DamagedFile(self.path, size=offset if offset and chance.random() < 0.9 else chance.randrange(100_000))

    def scribble(self, chance):
        patches = []
        for _ in range(chance.choice([1, 5, 30, 100])):
            address, _ = self._read_place(chance)
            pointer = chance.choice([address, address - chance.randrange(0, 64, 8), self._read_place(chance)[0]])
            choices = [bytes(8), b"\xff" * 8, b"\xff\xff\xff\x7f", (pointer % 2**64).to_bytes(8, "little"), b"\x1b[2J"]
            choices += [chance.randbytes(chance.choice([1, 1, 2, 8, 256])), bytes([chance.randrange(8)])]
            if offset := file_offset(self.core, address):
                patches.append((offset, chance.choice(choices)))
        return DamagedFile(self.path, patches=patches)

    def headers(self, chance):
        notes = next(segment for segment in self.core.segments if segment.type == 4)
        raw = self.core.file.read(notes.offset, notes.file_size)
        spans = [(4, 60), (64, 56 * len(self.core.segments)), (notes.offset, 1000)]
        for data in (*self.core.notes.statuses.values(), *[*self.core.notes.others.values()][:3] * 8):
            spans.append((notes.offset + max(raw.find(data) - 20, 0), len(data) + 20))
        spans += [
            (file_offset(self.core, file.start) or 64, 800) for file in self.core.notes.files if not file.file_offset
        ]
        picked = chance.choices(spans + spans[:2] * 8, k=chance.choice([1, 5, 30]))
        noise = [b"\0", b"\xff", b"\xff" * 8, bytes(8), chance.randbytes(1), chance.randbytes(8)]
        return DamagedFile(
            self.path, patches=[(at + chance.randrange(size), chance.choice(noise)) for at, size in picked]
        )

    def fail(self, chance):
        """Every nth read of memory fails. Half the time its page stays bad, as a retry would hide the failure."""
        every, stays, count, bad = int(2 ** chance.uniform(1, 9)), chance.random() < 0.5, Counter(), set()
        headers = {0, 64, *(segment.offset for segment in self.core.segments if segment.type == 4)}

        def fails(offset):
            count["reads"] += 1
            if count["reads"] % every == 0 and stays:
                bad.add(offset >> 12)
            return offset not in headers and (count["reads"] % every == 0 or offset >> 12 in bad)

        return DamagedFile(self.path, fails=fails)

    def trial(self, kind, seed):
        try:
            report = walk(getattr(self, kind)(random.Random(seed)))
        except InputError as error:
            assert error.next_step
            return "refused"
        walked = stacks(report)
        if kind in ("truncate", "fail"):  # what can be read is true, so what is called complete must be right
            wrong = [tid for tid, frames in walked.items() if frames != self.sound.get(tid, frames)]
            assert not wrong, f"called complete, but differs by {set(walked[wrong[0]]) ^ set(self.sound[wrong[0]])}"
        assert kind != "truncate" or "truncated" in " ".join(report["warnings"][:2])
        return "unharmed" if walked == self.sound else "partial"


def run_trials(path, kind, seeds):
    def too_slow(number, frame):
        raise AssertionError(f"no end after {CPU_SECONDS} s")

    signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    subject, outcomes = Subject(path), Counter()
    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        try:
            outcomes[subject.trial(kind, seed)] += 1
        except Exception:
            outcomes["failed"] += 1
            print(f"{kind}, seed {seed}:\n{traceback.format_exc(-4)}", file=sys.stderr)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


if __name__ == "__main__":
    first = int(sys.argv[4]) if len(sys.argv) > 4 else 0
    result = run_trials(sys.argv[1], sys.argv[2], range(first, first + int(sys.argv[3])))
    print(json.dumps(result))
    sys.exit("failed" in result)
