"""Lists the commands of the shell and the debuggers. A new command is one module and one row.

A row's function is imported only when it runs. It returns an `Output`, and is given those of these that it names as
parameters:

- each argument that was typed or has a default, under its `dest`;
- `options`, `view` and `search`: the WalkOptions, View and FileSearch that the arguments amount to;
- `source`: the core, the live JVM or the debugger's process, as a `Source`;
- `style`, and inside a debugger `host`, which is that `Debugger`, and `evaluate`, for an expression of its own.
"""

from __future__ import annotations

from dbgplugin.commands.arguments import (
    ADDRESS,
    CORE,
    CORE_OR_PID,
    DEBUGGER,
    DEBUGGERS,
    FILES,
    FORCE,
    FRAME,
    PID,
    SOURCE_PATH,
    VALUES,
    WALK,
    Argument,
    argument,
    flag,
    json_flag,
    one_of,
    positive,
)
from dbgplugin.model.records import NamedTuple

PURPOSE = "Show one stack with Java, JIT-inlined, stub and native frames in order."


class Command(NamedTuple):
    """A command, with its arguments in each place that has it."""

    name: str
    purpose: str
    function: str | None  # MODULE.FUNCTION in this package; None for what the shell does itself
    shell: tuple[Argument, ...] | None = None
    debugger: tuple[Argument, ...] | None = None
    only_in: str | None = None  # the one debugger that has it in this form


_FULL_REPORT = json_flag("print the full report")
_HOLDER = argument("--class", dest="holder", metavar="NAME", help="the class that a jfieldID is meant for")
_INPUT = (
    "a core, an hs_err crash log, a thread dump, a saved report, a folder or archive of these, or - for standard "
    "input; several are readings of one JVM, or files about one death"
)
_MEMORY = (
    _FULL_REPORT,
    argument("--html", metavar="FILE", help="also write a page with a picture of the holders"),
    argument("--hprof", metavar="FILE", help="also write a heap dump, which holds all of the program's data"),
    FORCE,
    FILES,
)

DEFAULT = Command("", f"{PURPOSE} It walks the selected thread by default.", "walk.run", debugger=WALK)
PC = Command(
    "pc",
    "say what is at an address",
    "pc.run",
    shell=(ADDRESS, CORE, FILES),
    debugger=(
        argument("expression", metavar="ADDRESS", nargs="*", default=(), help="a number, or an expression such as $pc"),
    ),
)
DOCTOR = Command(
    "doctor",
    "check that this machine can debug a JVM, and print the fix for whatever fails",
    None,
    shell=(
        argument("--java", dest="exe", metavar="FILE", help="the launcher to try (default: java on PATH)"),
        argument("--debugger", choices=DEBUGGERS, help="the one to try (default: each that is installed)"),
    ),
)
COMMANDS = (
    Command(
        "explain",
        "say why the JVM died and which frame to blame, then show the stacks that matter",
        "explain.run",
        shell=(
            one_of(argument("paths", metavar="INPUT", nargs="*", default=(), help=_INPUT), PID),
            argument("--debugger", choices=DEBUGGERS, help="with --pid: read it through this one, and only once"),
            _FULL_REPORT,
            flag("--environment", "add a crash log's host, command line and environment variables"),
            FILES,
        ),
        debugger=(_FULL_REPORT, FILES),
    ),
    Command(
        "memory",
        "say where the memory is and what holds it, or write a heap dump",
        "memory.run",
        shell=(CORE_OR_PID, *_MEMORY),
        debugger=_MEMORY,
    ),
    Command("core", "walk the threads of a core, with no debugger and no JDK", "walk.run", (CORE, *WALK, DEBUGGER)),
    Command(
        "pid",
        "walk the threads of a live JVM, which is paused briefly and runs on",
        "walk.run",
        shell=(argument("pid", metavar="PID", type=positive, help="the id of the process"), *WALK, DEBUGGER),
    ),
    PC,
    Command(
        "print",
        "show the Java object, class, method or field behind a JNI handle or an address",
        "print.run",
        shell=(ADDRESS, CORE, *VALUES, _HOLDER, FILES),
    ),
    Command(
        "print",
        "show a Java variable, or the object, class, method or field behind a JNI handle or an address",
        "variables.print_expression",
        debugger=(
            argument(
                "expression",
                metavar="EXPRESSION",
                nargs="+",
                help="a Java name or path such as order.items[0], or any expression of the debugger's",
            ),
            *VALUES,
            _HOLDER,
        ),
    ),
    Command("frame", "choose a Java frame of the selected thread", "java_frames.choose", debugger=(FRAME, SOURCE_PATH)),
    Command(
        "list",
        "show the source around a Java frame's line",
        "java_frames.list_source",
        debugger=(
            FRAME,
            SOURCE_PATH,
            argument("--context", metavar="N", type=positive, default=5, help="lines to list on each side"),
        ),
    ),
    Command(
        "locals",
        "show a Java frame's variables, a line for each, or one of them whole",
        "variables.list_locals",
        debugger=(
            argument(
                "name", metavar="FRAME|NAME", nargs="?", default=None, help="a frame as for 'frame', or a variable"
            ),
            *VALUES,
            flag("--full", "show each variable whole"),
        ),
    ),
    Command(
        "break",
        "stop where Java code calls C, or where C code calls Java",
        "breaking.run",
        debugger=(
            argument(
                "method",
                metavar="CLASS.METHOD|FUNCTION",
                nargs="?",
                default=None,
                help="a method that JNI, JNA or FFM binds, where (I) picks one overload; or the C function's name",
            ),
            flag("--callbacks", "stop wherever C code calls a Java method"),
            flag("--next-native", "stop once, in the next C function that the selected thread calls"),
        ),
    ),
    Command(
        "signals",
        "pass the signals that the JVM handles itself, and stop at a crash",
        "settings.signals",
        debugger=(argument("setting", nargs="?", choices=("on", "off"), default="on"),),
    ),
    *(
        Command(
            "bt",
            f"turn Java frames in {name}'s own backtrace on or off",
            "settings.backtrace",
            debugger=(
                argument("setting", nargs="?", choices=choices, default=None, help="left out, says which it is"),
            ),
            only_in=name,
        )
        for name, choices in (("gdb", ("on", "off")), ("lldb", ("on", "off", "frames")))
    ),
    *(
        Command(name, f"start {name} with the plugin loaded; all further arguments are {name}'s", None, shell=())
        for name in DEBUGGERS
    ),
    DOCTOR,
    Command("init", "print the line for ~/.gdbinit or ~/.lldbinit", None, (argument("debugger", choices=DEBUGGERS),)),
    Command(
        "triage",
        "group many cores by crash",
        "triage.run",
        shell=(
            argument(
                "paths",
                metavar="PATH",
                nargs="+",
                help="a core, crash log, saved report or archive, or a folder of them",
            ),
            json_flag("print JSON in place of the table"),
            argument("--html", metavar="FILE", help="also write a page with groups, stacks and a flame graph"),
            argument("--jobs", metavar="N", type=positive, help="how many to read at once (default: one per CPU)"),
            FORCE,
            FILES,
        ),
    ),
    Command(
        "slim",
        "write a small core that walks the same",
        "slim.run",
        shell=(
            CORE_OR_PID,
            argument("-o", "--output", metavar="FILE", required=True, help="the slim core to write"),
            flag("--locals", "also keep what --locals shows, which may hold secrets"),
            flag("--virtual", "also keep unmounted virtual threads"),
            FORCE,
            FILES,
        ),
    ),
)
