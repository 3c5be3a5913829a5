"""Answers the calls that the macOS JVM makes as it runs Zoo. It may read this machine's files, and write none."""

import errno
import inspect
import math
import os
import re
import struct
from functools import partial, wraps
from pathlib import Path

from unicorn import arm64_const, x86_const

from tests.support.darwin import jdks

_MAP_FIXED, _MAP_JIT, _MAP_ANON = 0x10, 0x800, 0x1000
_CONVERSION = re.compile(r"%([-+ #0]*)(\d+|\*)?(?:\.(\d+|\*))?([lhzjt]*)(.)")
_SCANNED = re.compile(r"%(\*?)(\d*)([lz]*)(\[.+?\]|.)|(.)", re.DOTALL)
# These succeed, or find nothing, by returning 0.
_IDLE = re.compile(
    r"pthread_\w+|sig\w+|\w*(CF|NS|SC|objc_)\w+|\w*atexit|get\w+id|mprotect|madvise|fflush|f\w*lockfile|fe\w+env"
    r"|mach_port_deallocate|task_\w+|setrlimit|fcntl|isatty|\w*clear_cache|sys_icache_invalidate|semaphore_destroy"
    r"|opendir|fopen|dlerror|__cxa_demangle|localtime_r|gmtime_r|\w*utxent|time|times|tzset|fputc|strftime|wcsftime|confstr"
    r"|getpwuid|host_\w+|mach_host_self|uname|getloadavg|difftime|_dyld_image_count|signal|fileno|strtok_r"
)
_FAILING = re.compile(r"sysctlbyname|getpwuid_r|unlink|mkdir|socket|mach_vm_remap|proc_\w+|ioctl|mincore|wcstombs")


def _with_errno(call):
    @wraps(call)
    def guarded(self, *arguments):
        try:
            return call(self, *arguments)
        except OSError as error:  # the numbers that matter are the same on both systems
            self.memory.pack("i", self.machine.current.record + 1024 + 21 * 8, error.errno)
            return -1

    return guarded


class Kernel:
    """Each public method is the call of that name."""

    def __init__(self, machine, stubs):
        self.machine, self.memory, self.loader = machine, machine.memory, machine.loader
        self.output = ""
        self._files = {0: Path(os.devnull).open("rb")}  # noqa: SIM115
        self._strings = {}
        for symbol, address in stubs.items():
            answer = self._answer_for(symbol[1:].partition("$")[0])
            machine.system_calls[address] = answer, len(inspect.signature(answer).parameters)

    def _answer_for(self, name):
        if method := getattr(self, name.lstrip("_"), None):
            return method
        if hasattr(math, name):
            return partial(self._mathematics, getattr(math, name))
        if _FAILING.fullmatch(name):
            return lambda: -1
        return (lambda: 0) if _IDLE.fullmatch(name) else partial(self._missing, name)

    def _missing(self, name):
        raise AssertionError(f"the emulated system lacks {name}; the process wrote:\n{self.output[-3000:]}")

    def _mathematics(self, function):
        register = arm64_const.UC_ARM64_REG_D0 if self.machine.is_arm else x86_const.UC_X86_REG_XMM0
        (value,) = struct.unpack("<d", struct.pack("<Q", self.machine.emulator.reg_read(register) % (1 << 64)))
        self.machine.emulator.reg_write(register, *struct.unpack("<Q", struct.pack("<d", function(value))))

    def ulock_wait(self, address, deadline):
        self.machine.wait(address, deadline)

    def ulock_wake(self, address):
        for thread in self.machine.threads:
            if thread.waits_for == address:
                self.machine.resume(thread, 0)

    def pthread_create(self, result, attributes, start, argument):
        thread = self.machine.spawn(self.loader.exports["_thread_start"], self.memory.word(attributes), start, argument)
        self.memory.pack("Q", result, thread.record)

    def pthread_attr_init(self, attributes):
        self.memory.pack("Q", attributes, 1 << 19)

    def bsdthread_terminate(self):
        self.machine.threads.remove(self.machine.current)
        self.machine.wait("nothing")

    def thread_info(self, port, flavor, info):
        if flavor != 4:  # THREAD_IDENTIFIER_INFO
            return 5
        return self.memory.pack("Q", info, self.machine.current.id)

    def sigaction(self, signal, new, old):
        signal &= 0xFF
        if old:
            self.memory.pack("Q8x", old, self.machine.handlers.get(signal, 0))
        if new:
            self.machine.handlers[signal] = self.memory.word(new)

    def sigreturn(self, context):
        self.machine.return_from_signal(context)

    def pthread_kill(self, port, signal):
        self.machine.stop(signal & 0xFF)

    @_with_errno
    def mmap(self, address, size, protection, flags, file, offset):
        if flags & _MAP_FIXED:
            return address
        address = self.memory.allocate(size, bool(flags & _MAP_JIT), address)
        if not flags & _MAP_ANON:
            self.memory.write(address, os.pread(self._file(file).fileno(), size, offset))
            self.memory.release(address, size)  # keeps it out of cores
        return address

    def munmap(self, address, size):
        self.memory.release(address, size)

    def getpagesize(self):
        return self.memory.page_size

    def getenv(self, name):
        return self.memory.text(name) == "HOME" and self.memory.new_text("/")

    def getpid(self):
        return 4242

    def sysconf(self, name):
        return {3: 100, 29: self.memory.page_size, 57: 2, 58: 2, 71: 1024}.get(name & 0xFF, -1)

    def sysctl(self, name, length, value):
        processors, memory_size = (6, 3), (6, 24)
        known = {processors: ("I", 2), memory_size: ("Q", 8 << 30)}.get(self.memory.unpack("ii", name))
        return self.memory.pack(known[0], value, known[1]) if known else -1

    def getrlimit(self, resource, limits):
        self.memory.pack("QQ", limits, (1 << 63) - 1, (1 << 63) - 1)

    def mach_timebase_info(self, ratio):
        self.memory.pack("II", ratio, 1, 1)

    def _file(self, number):
        if number & 0xFFFF not in self._files:
            raise OSError(errno.EBADF, "")
        return self._files[number & 0xFFFF]

    @_with_errno
    def open(self, path, flags):
        if flags & 3:
            raise OSError(errno.EROFS, "")
        number = max(2, *self._files) + 1
        self._files[number] = Path(self.memory.text(path)).open("rb", buffering=0)  # noqa: SIM115 - `close` does
        return number

    @_with_errno
    def close(self, file):
        self._file(file).close()
        del self._files[file & 0xFFFF]

    @_with_errno
    def read(self, file, buffer, size):
        if file & 0xFFFF == 0:
            return self.machine.wait(("input", buffer))
        data = self._file(file).read(size)
        self.memory.write(buffer, data)
        return len(data)

    @_with_errno
    def pread(self, file, buffer, size, offset):
        self._file(file).seek(offset)
        return self.read(file, buffer, size)

    @_with_errno
    def lseek(self, file, offset, whence):
        return self._file(file).seek(offset, whence & 3)

    def write(self, file, data, size):
        self.output += self.memory.read(data, size).decode("latin-1")
        return size

    def fwrite(self, data, size, count):
        return self.write(1, data, size * count) // size

    def _describe(self, status, buffer):
        self.memory.pack("4xHHQ80xq40x", buffer, status.st_mode, 1, status.st_ino, status.st_size)

    @_with_errno
    def stat(self, path, buffer):
        self._describe(os.stat(self.memory.text(path)), buffer)

    @_with_errno
    def fstat(self, file, buffer):
        self._describe(os.fstat(self._file(file).fileno()), buffer)

    lstat = stat64 = stat
    fstat64 = fstat

    def realpath(self, path, buffer):
        name = os.path.realpath(self.memory.text(path))
        return self.memory.put_text(buffer, name) if buffer else self._allocated(name)

    def _allocated(self, text):
        """As malloc would lay it out, so that it can be freed."""
        block = self.memory.allocate(4096)
        self.memory.pack("8xQ", block, 12)
        return self.memory.put_text(block + 16, text)

    def getcwd(self, buffer):
        return self.memory.put_text(buffer, "/")

    def dlopen(self, path):
        if not path:
            return -2
        file = Path(self.memory.text(path))
        if file.name == "libzip.dylib":  # libjimage asks for it by name alone
            file = next(image.file for image in self.loader.images if "libjimage" in image.path).with_name(file.name)
        if not file.is_file():
            return 0
        if file.name == "libnio.dylib":
            self.loader.open(file.with_name("libnet.dylib"))
        return self.loader.open(file).start

    def next_initializer(self):
        return self.loader.initializers.pop(0) if self.loader.initializers else 0

    def dlsym(self, handle, name):
        image = self.loader.image_at(handle)
        return (image or self.loader).exports.get("_" + self.memory.text(name), 0)

    def dladdr(self, address, info):
        if image := self.loader.image_at(address):
            symbols = jdks.symbols(image.file).items()
            before = ((at + image.slide, name) for name, at in symbols if at + image.slide <= address)
            start, name = max(before, default=(0, ""))
            self.memory.pack(
                "4Q", info, self.memory.new_text(image.path), image.start, self.memory.new_text(name[1:]), start
            )
        return bool(image)

    def ctime(self):
        return self.memory.new_text("Thu Jan  1 00:00:00 1970\n")

    def setlocale(self):
        return self.memory.new_text("C")

    def nl_langinfo(self):
        return self.memory.new_text("UTF-8")

    def strstr(self, text, part):
        at = self.memory.text(text).find(self.memory.text(part))
        return 0 if at < 0 else text + at

    def strcspn(self, text, stops):
        letters = self.memory.text(stops)
        return len(re.match(f"[^{re.escape(letters)}]*", self.memory.text(text))[0])

    def strpbrk(self, text, stops):
        at = text + self.strcspn(text, stops)
        return at if self.memory.text(at) else 0

    def strncasecmp(self, first, second, size):
        return self.memory.text(first).lower()[:size] != self.memory.text(second).lower()[:size]

    def strcasecmp(self, first, second):
        return self.strncasecmp(first, second, None)

    def strncat(self, to, text, size):
        return self.memory.put_text(to, self.memory.text(to) + self.memory.text(text)[:size])

    def strtol(self, text, end):
        digits = re.match(r"(-?\d+)?", self.memory.text(text))[0]
        if end:
            self.memory.pack("Q", end, text + len(digits))
        return int(digits or 0)

    strtoll = strtoull = strtol

    def atoi(self, text):
        return self.strtol(text, 0)

    def format(self, buffer, size, template, arguments):
        words = iter(self.memory.unpack("64Q", arguments))

        def convert(match):
            flags, width, precision, length, kind = match.groups()
            if kind == "%":
                return "%"
            width, precision = (str(next(words) & 0xFFFF) if part == "*" else part for part in (width, precision))
            value, bits = next(words), 64 if length.strip("h") or kind == "p" else 32
            if kind in "efgEG":
                (value,) = struct.unpack("<d", struct.pack("<Q", value))
            elif kind == "s":
                value = self.memory.text(value) if value else "(null)"
            else:
                value %= 1 << bits
                value -= (kind in "di" and value >> bits - 1) << bits
            flags, kind = (flags + "#", "x") if kind == "p" else (flags, kind)
            return f"%{flags}{width or ''}{'.' + precision if precision else ''}{kind}" % value

        text = _CONVERSION.sub(convert, self.memory.text(template))
        if size:
            self.memory.put_text(buffer, text[: size - 1])
        return len(text)

    def scan(self, text, template, results):
        text, at, count, places = self.memory.text(text), 0, 0, iter(self.memory.unpack("8Q", results))
        for skip, width, length, kind, literal in _SCANNED.findall(self.memory.text(template)):
            kinds = {"": re.escape(literal), "n": "", "c": ".", "d": r"-?\d+", "u": r"\d+"}
            match = re.compile(kinds.get(kind, f"{kind}{{1,{width}}}")).match(text, at)
            if match is None:
                break
            at = match.end()
            if kind in ("d", "u", "n"):
                self.memory.pack("q" if length else "i", next(places), at if kind == "n" else int(match[0]))
            elif kind and not skip:
                self.memory.write(next(places), match[0].encode() + b"\0" * (kind != "c"))
            count += kind not in ("", "n") and not skip
        return count

    def CFStringCreateMutable(self):
        self._strings[len(self._strings) + 1] = ""
        return len(self._strings)

    def CFStringAppendCString(self, string, text):
        self._strings[string] += self.memory.text(text)

    def CFStringGetLength(self, string):
        return len(self._strings[string])

    def CFStringGetCString(self, string, buffer):
        """The JDK asks for UTF-16."""
        if string in self._strings:
            self.memory.write(buffer, self._strings[string].encode("utf-16-le"))
        return string in self._strings
