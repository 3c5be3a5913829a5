"""A gdb script: lets the process run until a signal that it has no handler for, and writes ./core there."""

import re
from pathlib import Path

import gdb


def has_handler(number):
    status = Path(f"/proc/{gdb.selected_inferior().pid}/status").read_text()
    return int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16) >> (number - 1) & 1


gdb.execute("handle all nostop noprint pass", to_string=True)
gdb.execute("handle SIGABRT SIGSEGV SIGBUS SIGILL SIGFPE stop print pass", to_string=True)
print("ATTACHED", flush=True)
gdb.execute("continue")
while has_handler(int(gdb.parse_and_eval("$_siginfo.si_signo"))):
    gdb.execute("continue")
gdb.execute("gcore core")
gdb.execute("kill")
