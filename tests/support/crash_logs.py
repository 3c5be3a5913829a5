"""Crash logs: real ones that cost no core, and made-up ones in the shapes that other systems and builds write."""

import json

from tests.support.cache import cached, digest
from tests.support.cli import jstack_walk
from tests.support.deaths import DEATHS
from tests.support.live import PATIENCE_SECONDS, started
from tests.support.programs import java_command

_FLAGS = ("-Xmx32m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:+CrashOnOutOfMemoryError")


def crash_log(version, way, program=DEATHS, flags=(), env=None):
    """The path of a cached hs_err log. What the JVM printed is beside it, in threads.txt."""
    command = java_command(program, version, (*_FLAGS, *flags))

    def make(folder):
        with started(command, folder, env=env) as jvm:
            jvm.order(way)
            jvm.process.wait(PATIENCE_SECONDS)

    return cached(f"logs/{program.main_class}-{way}-{digest(command, way, env)}", make) / "hs_err.log"


def explained(path, *arguments, **options):
    return json.loads(jstack_walk("explain", path, "--json", *arguments, **options).stdout)


def names(report):
    """Of the crashed thread's frames, in a report of the Python API."""
    return [frame.name for frame in report.threads[0].frames]


def _made_up(error, build, platform, problem, thread, frames, rest=""):
    return f"""#
# A fatal error has been detected by the Java Runtime Environment:
#
#  {error}
#
# JRE version: OpenJDK Runtime Environment ({build}) (build {build})
# Java VM: OpenJDK 64-Bit Server VM ({build}, mixed mode, tiered, compressed oops, g1 gc, {platform})
{problem}#

---------------  T H R E A D  ---------------

Current thread (0x0000021a4c0e1000):  {thread}

Stack: [0x000000a1b2300000,0x000000a1b2400000],  sp=0x000000a1b23fe000,  free space=1016k
Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)
{frames}

{rest}

---------------  P R O C E S S  ---------------

Java Threads: ( => current thread )
  0x0000021a4c0f2000 JavaThread "renderer" [_thread_blocked, id=880, stack(0x000000a1b2500000,0x000000a1b2600000)]

VM state: not at safepoint (normal execution)

CodeHeap 'non-nmethods': size=5760Kb used=1200Kb max_used=1200Kb free=4560Kb
 bounds [0x0000021a50000000, 0x0000021a50270000, 0x0000021a505a0000]

vm_info: OpenJDK 64-Bit Server VM ({build}) for {platform} JRE ({build}), built on 2025-01-01T00:00:00Z

END.
"""


_MAIN = (
    'JavaThread "main"             [_thread_in_native, id=412, stack(0x000000a1b2300000,0x000000a1b2400000) (1024K)]'
)
_JAVA_FRAMES = """Java frames: (J=compiled Java code, j=interpreted, Vv=VM code)
j  shop.Codec.decode([B)I+0
J 912 c1 shop.Till.scan(Ljava/lang/String;)V (48 bytes) @ 0x0000021a50112a44 [0x0000021a50112900+0x0000000000000144]
j  shop.Main.main([Ljava/lang/String;)V+7 shop@1.0
v  ~StubRoutines::call_stub 0x0000021a5000100d"""

WINDOWS = _made_up(
    "EXCEPTION_ACCESS_VIOLATION (0xc0000005) at pc=0x00007ffb10001234, pid=6120, tid=412",
    "21.0.5+11-LTS",
    "windows-amd64",
    "# Problematic frame:\n# C  [codec.dll+0x1234]\n",
    _MAIN,
    "C  [codec.dll+0x1234]  (no source info available)\n"
    "C  [codec.dll+0x2040]  Java_shop_Codec_decode+0x20  (codec.c:31)\n"
    "C  0x0000021a5000d9c7  (no source info available)",
    f"{_JAVA_FRAMES}\n\nsiginfo: EXCEPTION_ACCESS_VIOLATION (0xc0000005), writing address 0x0000000000000018",
).replace("\n", "\r\n")
MACOS = _made_up(
    "SIGFPE (0x8) at pc=0x0000000104a21710, pid=977, tid=412",
    "17.0.9+9",
    "bsd-amd64",
    "# Problematic frame:\n# C  [libcodec.dylib+0x21710]  codec_version+0x1c010\n",
    _MAIN,
    "C  [libcodec.dylib+0x21710]  codec_version+0x1c010\n"
    "C  [libcodec.dylib+0x3f24]  _ZN5codec6decodeEPKhm+0x44\n"
    "C  [libcodec.dylib+0x4050]  Java_shop_Codec_decode+0x30\n" + _JAVA_FRAMES.partition("\n")[2],
    f"{_JAVA_FRAMES}\n\nsiginfo: si_signo: 8 (SIGFPE), si_code: 7 (FPE_INTDIV), si_addr: 0x0000000104a21710",
)
FASTDEBUG = _made_up(
    "Internal Error (/src/hotspot/share/opto/node.hpp:407), pid=31, tid=44\n"
    "#  assert(i < _max) failed: oob: i=3, _max=2",
    "fastdebug 25-internal-adhoc",
    "linux-aarch64",
    "",
    'JavaThread "C2 CompilerThread0" daemon [_thread_in_native, id=44, stack(0x000000a1b2300000,0x000000a1b2400000)]'
    "\n\nCurrent CompileTask:\nC2:1432  287 %  b  4       shop.Till::total @ 12 (61 bytes)",
    "V  [libjvm.so+0x61a2c0]  Node::in(unsigned int) const [clone .part.0]+0x50  (node.hpp:407)\n\n"
    "[error occurred during error reporting (printing native stack (with source info)), id 0xb, SIGSEGV (0xb)]\n\n"
    "Retrying call stack printing without source information...\n"
    "Native frames: (J=compiled Java code, j=interpreted, Vv=VM code, C=native code)\n"
    "V  [libjvm.so+0x61a2c0]  Node::in(unsigned int) const [clone .part.0]+0x50\n"
    "V  [libjvm.so+0x9b0c44]  void PhaseIdealLoop::visit<true>(Node*)+0x1a4\n"
    "V  [libjvm.so+0x15d2d30]  thread_native_entry(Thread*)+0x120",
)
COLLECTOR = _made_up(
    "SIGSEGV (0xb) at pc=0x00007f1000700200, pid=31, tid=35",
    "11.0.22+7",
    "linux-amd64",
    "# Problematic frame:\n# V  [libjvm.so+0x700200]  G1ParScanThreadState::copy_to_survivor_space(oopDesc*)+0x80\n",
    'GCTaskThread "GC Thread#0" [stack: 0x000000a1b2300000,0x000000a1b2400000] [id=35]',
    "V  [libjvm.so+0x700200]  G1ParScanThreadState::copy_to_survivor_space(oopDesc*)+0x80\n"
    "V  [libjvm.so+0xc11630]  thread_native_entry(Thread*)+0xf0",
    f"JavaThread 0x0000021a4c0f2000 (nid = 880) was being processed\n{_JAVA_FRAMES}\n\n"
    "siginfo: si_signo: 11 (SIGSEGV), si_code: 128 (SI_KERNEL), si_addr: 0x0000000000000000",
)
MADE_UP = (WINDOWS, MACOS, FASTDEBUG, COLLECTOR)


def mac_log(frames, signal, code, address, rest=""):
    """A log from arm64 macOS, with these native frames on top of a native method's."""
    first, number = frames.partition("\n")[0], {"SIGBUS": 10, "SIGSEGV": 11}[signal]
    pc = 0x190000000 + int(first.partition("+")[2].partition("]")[0], 16)
    return _made_up(
        f"{signal} ({number:#x}) at pc={pc:#018x}, pid=977, tid=412",
        "21.0.5+11",
        "bsd-aarch64",
        f"# Problematic frame:\n# {first}\n",
        _MAIN,
        f"{frames}C  [libcodec.dylib+0x4050]  Java_shop_Codec_decode+0x30\n" + _JAVA_FRAMES.partition("\n")[2],
        f"{_JAVA_FRAMES}\n\nsiginfo: si_signo: {number} ({signal}), si_code: {code}, si_addr: {address:#018x}\n\n"
        + rest,
    )
