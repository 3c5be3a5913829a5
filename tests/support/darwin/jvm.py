"""Runs Zoo on the emulated Mac."""

from tests.support.darwin import build, jdks
from tests.support.darwin.kernel import Kernel
from tests.support.darwin.machine import SIGABRT, SIGQUIT, Machine
from tests.support.programs import ZOO
from tests.support.programs import build as build_program

FLAGS = (
    *("-Xmx64m", "-Xbatch", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:off", "-XX:+DisableAttachMechanism"),
    *("-XX:ReservedCodeCacheSize=16m", "-XX:CompressedClassSpaceSize=16m", "-XX:+ErrorFileToStdout"),
    "-Dos.version=14.0",
)


def boot(cpu, version, program):
    """A machine with one of the system's programs loaded, its kernel, and a function that calls its main."""
    system, machine = build.system(cpu, version), Machine(cpu)
    loader, memory = machine.loader, machine.memory
    executable, dyld = loader.load(system / program), loader.load(system / "dyld", "/usr/lib/dyld")
    for file in sorted(system.glob("libsystem_*.dylib")):
        loader.load(file, f"/usr/lib/system/{file.name}")
    for image in loader.images:
        loader.link(image)

    def start(words):
        array = memory.allocate(8 * len(words))
        memory.pack(f"{len(words)}Q", array, *words)
        entry = jdks.symbols(dyld.file)["_start"] + dyld.slide
        machine.spawn(entry, 1 << 16, arguments=(executable.exports["_main"], array))

    return machine, Kernel(machine, next(image for image in loader.images if "kernel" in image.path).exports), start


class EmulatedJvm:
    def __init__(self, cpu, version, library, flags=()):
        self.machine, self.kernel, start = boot(cpu, version, "java")
        libjvm = self.machine.loader.open(jdks.mac_jdk(cpu, version) / "lib/server/libjvm.dylib")
        words = [libjvm.path, *FLAGS, *flags, f"-Xbootclasspath/a:{build_program(ZOO, 8)}", "Zoo", str(library)]
        start([self.machine.memory.new_text(word) for word in words])

    def run(self, until, stop_at_fault=lambda: False):
        """Faults go to the JVM's handler, as they would on a Mac."""
        machine = self.machine
        machine.run(until)
        while machine.fault and machine.fault[0] != SIGABRT and not stop_at_fault():
            assert machine.fault[0] in machine.handlers, self.kernel.output
            machine.deliver(machine.current, *machine.fault)
            machine.run(until)

    def wait_for(self, text):
        start = len(self.kernel.output)
        self.run(lambda: text in self.kernel.output[start:])
        assert text in self.kernel.output[start:], self.kernel.output[start:][:6000]
        return self.kernel.output[start:]

    def thread_dump(self):
        self.machine.deliver(self.machine.threads[0], SIGQUIT)
        return self.wait_for("\nHeap")

    def order(self, line):
        (reader,) = (thread for thread in self.machine.threads if isinstance(thread.waits_for, tuple))
        self.machine.memory.write(reader.waits_for[1], f"{line}\n".encode())
        self.machine.resume(reader, len(line) + 1)
