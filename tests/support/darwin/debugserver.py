"""Serves a snapshot to lldb as Apple's debugserver serves a stopped process."""

import json
import re
import socket
import threading
import uuid
from contextlib import contextmanager

from tests.support.darwin.snapshot import CPU_TYPES

_ROLES = {"pc": "pc", "rip": "pc", "sp": "sp", "rsp": "sp", "fp": "fp", "rbp": "fp", "lr": "ra"}
_FAULT_ADDRESS = {"arm64": "far", "x86_64": "faultvaddr"}


def exception(kind, *data):
    """The words of a stop at a Mach exception."""
    return 0x90 + kind, f"metype:{kind:x};mecount:{len(data):x};" + "".join(f"medata:{word:x};" for word in data)


def signal(number):
    return number, exception(5, 0x10003, number)[1]  # EXC_SOFTWARE with EXC_SOFT_SIGNAL


@contextmanager
def debugserver(snapshot, *stops, fault_address=0):
    """Yields the command that connects lldb, and the packets so far. Each resumption leads to the next stop."""
    server = _Server(snapshot, list(stops), fault_address)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=server.serve, args=(listener,), daemon=True).start()
        yield f"gdb-remote 127.0.0.1:{listener.getsockname()[1]}", server.packets


class _Server:
    def __init__(self, snapshot, stops, fault_address):
        self._snapshot, self._stops, self._fault_address = snapshot, stops, fault_address
        self._names = [*snapshot.threads[snapshot.stopped], _FAULT_ADDRESS[snapshot.cpu]]
        self.packets = []

    def serve(self, listener):
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pending = b""
            while received := connection.recv(1 << 16):
                *packets, pending = re.split(rb"#[0-9a-f]{2}", pending + received)
                for packet in (whole.partition(b"$")[2].decode("latin-1") for whole in packets):
                    self.packets.append(packet)
                    body = self._answer(packet).replace("}", "}]").encode()
                    connection.sendall(b"+" * (packet == "QStartNoAckMode") + b"$%b#%02x" % (body, sum(body) % 256))

    def _answer(self, packet):
        snapshot, (cpu, subtype) = self._snapshot, CPU_TYPES[self._snapshot.cpu]
        system = "ostype:macosx;vendor:apple;endian:little;ptrsize:8;"
        name, arguments = re.match(r"([mp?ckD]|vCont;|qRegisterInfo|qThreadStopInfo|\w*)(.*)", packet, re.S).groups()
        numbers = [int(number, 16) for number in re.findall(r"\b[0-9a-f]+\b", arguments)]
        if name in ("c", "vCont;") or packet.startswith("C"):
            self._stops.pop(0)
            return self._stop(snapshot.stopped) if self._stops else "W00"
        answers = {
            "qHostInfo": lambda: f"cputype:{cpu};cpusubtype:{subtype};os_version:14.0.0;{system}",
            "qProcessInfo": lambda: f"pid:1092;cputype:{cpu:x};cpusubtype:{subtype:x};{system}",
            "qSupported": lambda: "PacketSize=20000",
            "qRegisterInfo": lambda: self._register_info(*numbers),
            "qfThreadInfo": lambda: "m" + ",".join(f"{tid:x}" for tid in snapshot.threads),
            "qsThreadInfo": lambda: "l",
            "?": lambda: self._stop(snapshot.stopped),
            "qThreadStopInfo": lambda: self._stop(*numbers),
            "p": lambda: self._register(*numbers).to_bytes(8, "little").hex(),
            "m": lambda: snapshot.read(*numbers).hex() or "E08",
            "jGetLoadedDynamicLibrariesInfos": lambda: json.dumps({"images": list(map(self._image, snapshot.images))}),
            "k": lambda: "X09",
        }
        accepted = ("QStartNoAckMode", "QThreadSuffixSupported", "QSetIgnoredExceptions", "D")
        if packet == "jGetLoadedDynamicLibrariesInfos:" or name in accepted:
            return "OK"
        return answers.get(name, str)()

    def _stop(self, tid):
        number, reason = self._stops[0] if tid == self._snapshot.stopped else (0, "")
        return f"T{number:02x}thread:{tid:x};{reason}"

    def _register(self, number, tid):
        return self._snapshot.threads[tid].get(self._names[number], self._fault_address)

    def _register_info(self, number):
        if number >= len(self._names):
            return "E45"
        name = self._names[number]
        role = f"generic:{_ROLES[name]};" if name in _ROLES else ""
        return f"name:{name};bitsize:64;offset:{8 * number};encoding:uint;format:hex;set:General;{role}"

    def _image(self, image):
        cpu, subtype = CPU_TYPES[self._snapshot.cpu]
        kind = {"java": 2, "dyld": 7}.get(image["path"].rpartition("/")[2], 6)
        segments = [
            {
                "name": name,
                "vmaddr": start - image["slide"],
                "vmsize": size,
                "fileoff": start - image["start"],
                "filesize": size,
                "maxprot": 7,
            }
            for name, start, size in image["segments"]
        ]
        return {
            "load_address": image["start"],
            "mod_date": 0,
            "pathname": image["path"],
            "uuid": str(uuid.UUID(image["uuid"])).upper(),
            "mach_header": {"magic": 0xFEEDFACF, "cputype": cpu, "cpusubtype": subtype, "filetype": kind},
            "segments": segments,
        }
