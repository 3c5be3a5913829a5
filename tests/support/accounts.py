"""What debuggers, macOS and the kernel write of a death. The debuggers are real; the rest is made up."""

import json

from tests.support import tools
from tests.support.cache import cached, digest
from tests.support.deaths import death


def backtrace(debugger, way, *commands):
    """The cached output of a debugger without our plugin, on the core of one of the ten deaths."""
    sample = death(25, way)
    if debugger == "gdb":
        words = [tools.gdb(), "-nx", "-batch", "-iex", "set debuginfod enabled off", sample.executable, sample.path]
        words += [word for command in commands or ["bt 150"] for word in ("-ex", command)]
    else:
        words = [tools.lldb(), "-x", "-b", sample.executable, "-c", sample.path]
        words += [word for command in commands or ["bt 150"] for word in ("-o", command)]

    def make(folder):
        (folder / "bt.txt").write_text(tools.run(*words).stdout)

    return cached(f"logs/backtrace-{digest(list(map(str, words)), sample.path.stat().st_mtime)}", make) / "bt.txt"


IMAGES = {
    "libsystem_kernel.dylib": 0x18A000000,
    "libsystem_c.dylib": 0x18B000000,
    "libsystem_platform.dylib": 0x18C000000,
    "libsystem_malloc.dylib": 0x18D000000,
    "libc++abi.dylib": 0x18E000000,
    "libobjc.A.dylib": 0x18F000000,
    "libjvm.dylib": 0x106000000,
    "libcodec.dylib": 0x104A00000,
}
ABORT = [("libsystem_kernel.dylib", 0x9A60, "__pthread_kill", 8), ("libsystem_c.dylib", 0x76A30, "abort", 180)]
HANDLER = [
    ("libjvm.dylib", 0x7A1000, "os::abort(bool, void*, void const*)", 52),
    ("libjvm.dylib", 0x9B2000, "VMError::report_and_die(Thread*, unsigned int, unsigned char*, void*, void*)", 32),
    ("libjvm.dylib", 0x8C3000, "JVM_handle_bsd_signal", 292),
    ("libsystem_platform.dylib", 0x4584, "_sigtramp", 56),
]
CODEC = [
    ("libcodec.dylib", 0x3F24, "codec::decode(unsigned char const*, unsigned long)", 68),
    ("libcodec.dylib", 0x4050, "Java_shop_Codec_decode", 48),
    (None, 0x116D488AC, None, None),
    (None, 0x116D44E80, None, None),
    ("libjvm.dylib", 0x46F000, "JavaCalls::call_helper(JavaValue*, methodHandle const&)", 992),
]
_IDLE = [("libsystem_kernel.dylib", 0x506C, "__psynch_cvwait", 8), ("libjvm.dylib", 0x7B0000, "Parker::park()", 9)]


def apple_text(frames, exception="EXC_CRASH (SIGABRT)", subtype=None, said=(), cpu="ARM-64 (Native)", pid=977):
    def rows(stack):
        return "".join(
            f"{n:<4}{image or '???':<30}\t{IMAGES.get(image, 0) + at:#18x} {f'{name} + {offset}' if name else '???'}\n"
            for n, (image, at, name, offset) in enumerate(stack)
        )

    images = (f"{at:#18x} - {at + 0xFFFFFF:#18x} {name} (*) <0a1b> /usr/lib/{name}\n" for name, at in IMAGES.items())
    information = "".join(f"{line}\n" for line in said)
    return f"""Process:               java [{pid}]
Path:                  /Library/Java/JavaVirtualMachines/jdk/Contents/Home/bin/java
Code Type:             {cpu}
Parent Process:        zsh [900]

Crashed Thread:        1  Java: main

Exception Type:        {exception}
Exception Codes:       {subtype or "0x0000000000000000, 0x0000000000000000"}

Termination Reason:    Namespace SIGNAL, Code 6 Abort trap: 6
Terminating Process:   java [{pid}]

Application Specific Information:
{information}abort() called

Thread 0::  Dispatch queue: com.apple.main-thread
{rows(_IDLE)}
Thread 1 Crashed:: Java: main
{rows(frames)}
Thread 1 crashed with ARM Thread State (64-bit):
    x0: 0x0000000000000000   x1: 0x0000000000000000

Binary Images:
{"".join(images)}"""


def apple_json(frames, exception="EXC_CRASH (SIGABRT)", subtype=None, said=(), cpu="ARM-64 (Native)", pid=977):
    def rows(stack):
        places = [{"imageOffset": at, "imageIndex": [*IMAGES, None].index(image)} for image, at, _, _ in stack]
        return [{**p, "symbol": row[2], "symbolLocation": row[3]} if row[2] else p for p, row in zip(places, stack)]

    kind, _, signal = exception.partition(" ")
    body = {
        "procRole": "Unspecified",
        "translated": "Translated" in cpu,
        "pid": pid,
        "procName": "java",
        "exception": {"type": kind, "signal": signal.strip("()"), **({"subtype": subtype} if subtype else {})},
        "termination": {"code": 6, "namespace": "SIGNAL", "indicator": "Abort trap: 6", "byProc": "java", "byPid": pid},
        "asi": {"libsystem_c.dylib": [*said, "abort() called"]},
        "faultingThread": 1,
        "threads": [
            {"id": 70001, "queue": "com.apple.main-thread", "frames": rows(_IDLE)},
            {"triggered": True, "id": 70002, "name": "Java: main", "frames": rows(frames)},
        ],
        "usedImages": [*({"base": at, "name": name} for name, at in IMAGES.items()), {"size": 0, "base": 0}],
    }
    return '{"app_name":"java","bug_type":"309"}\n' + json.dumps(body, indent=2, separators=(",", " : ")) + "\n"


def dmesg(*lines):
    return "".join(f"[{5000 + number / 1000:12.6f}] {line}\n" for number, line in enumerate(lines))


_SIZES = "total-vm:4000000kB, anon-rss:500000kB, file-rss:12000kB, shmem-rss:0kB"
CONTAINER_OOM = dmesg(
    "C2 CompilerThre invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=936",
    "memory: usage 524288kB, limit 524288kB, failcnt 91",
    "swap: usage 0kB, limit 9007199254740988kB, failcnt 0",
    "[   4100]  1000  4100  1000000   128000  1400832        0           936 java",
    "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),oom_memcg=/pod1,task_memcg=/pod1/c,task=java,pid=4100,uid=1000",
    f"Memory cgroup out of memory: Killed process 4100 (java) {_SIZES}, UID:1000 pgtables:1368kB oom_score_adj:936",
    "Tasks in /pod1/c are going to be killed due to memory.oom.group set",
    f"Memory cgroup out of memory: Killed process 4090 (tini) {_SIZES}, UID:1000 pgtables:40kB oom_score_adj:936",
    f"Memory cgroup out of memory: Killed process 4100 (java) {_SIZES}, UID:1000 pgtables:1368kB oom_score_adj:936",
)
OLD_CONTAINER_OOM = dmesg(
    "java invoked oom-killer: gfp_mask=0xd0, order=0, oom_score_adj=0",
    "Task in /docker/ab killed as a result of limit of /docker/ab",
    "memory: usage 524288kB, limit 524288kB, failcnt 91",
    "memory+swap: usage 1048576kB, limit 1048576kB, failcnt 7",
    "Memory cgroup out of memory: Kill process 4090 (start.sh) score 990 or sacrifice child",
    "Killed process 4100 (java) total-vm:4000000kB, anon-rss:500000kB, file-rss:12000kB",
)
MACHINE_OOM = dmesg(
    "postgres invoked oom-killer: gfp_mask=0x100cca(GFP_HIGHUSER_MOVABLE), order=0, oom_score_adj=0",
    "524288 pages RAM",
    "[   4100]  1000  4100  1000000   128000  1400832        0             0 java",
    "oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),global_oom,task_memcg=/docker/ab,task=java,pid=4100,uid=1000",
    f"Out of memory: Killed process 4100 (java) {_SIZES}, UID:1000 pgtables:1368kB oom_score_adj:0",
    "oom_reaper: reaped process 4100 (java), now anon-rss:0kB, file-rss:0kB, shmem-rss:0kB",
)
SEGFAULT = dmesg(
    "pool-1-thread-2[4107]: segfault at 18 ip 00007f10aa404007 sp 00007f10a8385868 error 6"
    " in libcodec.so[4007,7f10aa401000+5000] likely on CPU 1 (core 1, socket 0)"
)
