"""Runs commands in a real gdb or lldb with the plugin loaded from the checkout, and gives what each one printed."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.support import tools
from tests.support.cache import CHECKOUT

COMMANDS = {"gdb": "jstack-walk", "lldb": "jwalk"}
_DIVIDER = "--8<--"
_GDB_SETTINGS = ("debuginfod enabled off", "print thread-events off", "width 0")


def in_gdb(*commands, core=None, pid=None, program=None, gdb=None, load=("-ix", CHECKOUT / "gdb_init.py"), **options):
    words = [gdb or tools.gdb(), "-nx", "-batch", *load]
    for setting in _GDB_SETTINGS:
        words += ["-iex", f"set {setting}"]
    for command in commands:
        words += ["-ex", f"echo \\n{_DIVIDER}\\n", "-ex", command]
    words += ["-ex", f"echo \\n{_DIVIDER}\\n"]
    words += [core.executable, core.path] if core else ["-p", pid] if pid else ["--args", *program] if program else []
    return _outputs(words, len(commands), options)


def in_lldb(*commands, core=None, pid=None, program=None, lldb=None, load=None, **options):
    divide = f'script print("\\n{_DIVIDER}", flush=True)'
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "commands")
        script.write_text("".join(f"{divide}\n{command}\n" for command in commands) + f"{divide}\n")
        words = [lldb or tools.lldb(), "-x", "-O", load or f"command script import {CHECKOUT / 'lldb_init.py'}"]
        # Batch mode would give up at the first command that fails, and at the first signal.
        words += ["-O", "settings set interpreter.echo-commands false", "-O", "settings set auto-confirm true"]
        words += ["-o", f"command source --stop-on-error false --stop-on-continue false {script}", "-o", "quit"]
        words += [core.executable, "-c", core.path] if core else ["-p", pid] if pid else ["--", *(program or ())]
        return _outputs(words, len(commands), options)


def in_debugger(name, *commands, **options):
    """In a command, WALK stands for ours, under the name that it has in that debugger."""
    spelled = [command.replace("WALK", COMMANDS[name]) for command in commands]
    return {"gdb": in_gdb, "lldb": in_lldb}[name](*spelled, **options)


def report_in(output):
    """The JSON report, which starts on a line of its own."""
    return json.JSONDecoder().raw_decode(output, f"\n{output}".index('\n{"schema"'))[0]


def _outputs(words, count, options):
    done = subprocess.run(
        [str(word) for word in words],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=300,
        **options,
    )
    outputs = [output.strip("\n") for output in done.stdout.split(f"\n{_DIVIDER}\n")[1:-1]]
    assert len(outputs) == count, done.stdout[-6000:]
    assert "Traceback" not in done.stdout and "Python Exception" not in done.stdout, done.stdout[-6000:]
    return outputs
