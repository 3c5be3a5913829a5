"""An emulated process at one moment, kept in files. Cores of several kinds are made from it."""

import json
import struct
from bisect import bisect_right

from tests.support.darwin import jdks
from tests.support.tools import run

CPU_TYPES = {"arm64": (0x0100000C, 0), "x86_64": (0x01000007, 3)}
_THREAD_STATES = {"arm64": (6, 68), "x86_64": (4, 42)}  # flavor, and size in 32-bit words
_MAGIC, _MH_CORE, _LC_THREAD, _LC_SEGMENT_64, _LC_NOTE = 0xFEEDFACF, 4, 0x4, 0x19, 0x31
_NOWHERE = (1 << 64) - 1
_NOTES_AT, _MEMORY_AT, _BLOCK = 1 << 17, 1 << 18, 1 << 14


def save(machine, stem):
    images, memory = machine.loader.images, machine.memory
    places = [(at, size, image.path, name) for image in images for name, at, size in image.segments]
    ranges, offset, zeros = [], _MEMORY_AT, bytes(_BLOCK)
    with stem.with_suffix(".memory").open("wb") as file:
        for address, size, image, name in sorted([*places, *((*pair, "", "") for pair in memory.mapped.items())]):
            rights = memory.arena_at(address).rights
            place = {"address": address, "size": size, "offset": offset}
            ranges.append(place | {"rights": rights, "image": image, "segment": name})
            for at in range(0, size, _BLOCK):
                if (block := memory.read(address + at, min(_BLOCK, size - at))) != zeros:
                    file.seek(offset + at)
                    file.write(block)
            offset += size
        file.truncate(offset)
    state = {
        "cpu": machine.cpu,
        "ranges": ranges,
        "threads": [(thread.id, machine.registers(thread)) for thread in machine.threads],
        "stopped": machine.current.id,
        "dyld": next(str(image.file) for image in images if image.file.name == "dyld"),
        "images": [
            {"path": i.path, "uuid": jdks.uuid(i.file), "start": i.start, "slide": i.slide, "segments": i.segments}
            for i in images
        ],
    }
    stem.with_suffix(".json").write_text(json.dumps(state))


class Snapshot:
    def __init__(self, stem):
        state = json.loads(stem.with_suffix(".json").read_text())
        self.cpu, self.ranges, self.images, self.stopped = map(state.get, ("cpu", "ranges", "images", "stopped"))
        self.dyld_file = state["dyld"]
        self.threads = dict(state["threads"])
        self.memory_file = stem.with_suffix(".memory")
        self._starts = [part["address"] for part in self.ranges]

    def read(self, address, size):
        """Short at the end of a range."""
        part = self.ranges[bisect_right(self._starts, address) - 1]
        if not 0 <= address - part["address"] < part["size"]:
            return b""
        with self.memory_file.open("rb") as file:
            file.seek(part["offset"] + address - part["address"])
            return file.read(min(size, part["address"] + part["size"] - address))

    def write_core(self, path, kept=lambda part: part["size"], rename=lambda path: path, thread_ids=True):
        """With the notes of lldb's `process save-core`. `kept` says how much of each range it holds."""
        run("cp", "--sparse=always", self.memory_file, path)
        commands = [self._thread(values.values()) for values in self.threads.values()]
        for part in filter(kept, self.ranges):
            layout = part["address"], kept(part), part["offset"], kept(part), part["rights"], part["rights"]
            commands.append(struct.pack("<II16x4QII8x", _LC_SEGMENT_64, 72, *layout))
        notes = {"all image infos": self._image_note(rename, {part["address"] for part in filter(kept, self.ranges)})}
        if self.cpu == "arm64":
            notes["addrable bits"] = struct.pack("<III4x", 4, 47, 47)
        if thread_ids:
            notes["process metadata"] = json.dumps({"threads": [{"thread_id": tid} for tid in self.threads]}).encode()
        with path.open("r+b") as core:
            core.seek(_NOTES_AT)
            for owner, data in notes.items():
                commands.append(struct.pack("<II16sQQ", _LC_NOTE, 40, owner.encode(), core.tell(), len(data)))
                core.write(data)
            table = b"".join(commands)
            core.seek(0)
            core.write(struct.pack("<6I8x", _MAGIC, *CPU_TYPES[self.cpu], _MH_CORE, len(commands), len(table)) + table)
        return path

    def _thread(self, values):
        flavor, words = _THREAD_STATES[self.cpu]
        state = struct.pack(f"<II{len(values)}Q", flavor, words, *values).ljust(8 + 4 * words, b"\0")
        return struct.pack("<II", _LC_THREAD, 8 + len(state)) + state

    def _image_note(self, rename, held):
        """Its offsets are from the start of the core, where it is the first note."""
        entries_at = _NOTES_AT + 24
        entries, rest, rest_at = b"", b"", entries_at + 48 * len(self.images)
        for image in self.images:
            name, at = rename(image["path"]).encode() + b"\0", rest_at + len(rest)
            header = image["start"] if image["start"] in held else _NOWHERE
            fields = at, bytes.fromhex(image["uuid"]), header, at + len(name), len(image["segments"]), 1
            entries += struct.pack("<Q16sQQII", *fields)
            rest += name + b"".join(
                struct.pack("<16sQ8x", part.encode(), start) for part, start, _ in image["segments"]
            )
        return struct.pack("<IIQI4x", 1, len(self.images), entries_at, 48) + entries + rest
