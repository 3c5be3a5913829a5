"""Declares arguments, and those that several commands share."""

from __future__ import annotations

import os
import re
from argparse import ArgumentTypeError, _ActionsContainer
from collections.abc import Callable
from typing import Any

from dbgplugin.commands.output import Format
from dbgplugin.model.options import MODES, STATES

FORMATS = (Format.TEXT, Format.JSTACK, Format.JSON)
DEBUGGERS = ("gdb", "lldb")

Argument = Callable[[_ActionsContainer], object]  # adds itself to a parser


def argument(*spellings: str, **settings: Any) -> Argument:
    """Declares what `add_argument` would add."""
    return lambda parser: parser.add_argument(*spellings, **settings)


def flag(spelling: str, purpose: str) -> Argument:
    return argument(spelling, action="store_true", help=purpose)


def json_flag(purpose: str) -> Argument:
    return argument("--json", dest="format", action="store_const", const=Format.JSON, help=purpose)


def one_of(*arguments: Argument, required: bool = True) -> Argument:
    return lambda parser: add_all(parser.add_mutually_exclusive_group(required=required), *arguments)


def section(title: str, *arguments: Argument) -> Argument:
    return lambda parser: add_all(parser.add_argument_group(title), *arguments)


def add_all(parser: _ActionsContainer, *arguments: Argument) -> None:
    for add in arguments:
        add(parser)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _address(text: str) -> int:
    if not re.fullmatch("(0x)?[0-9a-f]{1,16}", text.lower()):
        raise ArgumentTypeError(f"'{text}' is not an address in hexadecimal")
    return int(text, 16)


def _file(text: str) -> str:
    path = os.path.abspath(os.path.expanduser(text))
    if not os.path.isfile(path):
        raise ArgumentTypeError(f"'{text}' is not a file")
    return path


def _folder(text: str) -> str:
    path = os.path.abspath(os.path.expanduser(text))
    if not os.path.isdir(path):
        raise ArgumentTypeError(f"'{text}' is not a folder")
    return path


def _file_or_folder(text: str) -> str:
    return _folder(text) if os.path.isdir(os.path.expanduser(text)) else _file(text)


ADDRESS = argument("address", metavar="ADDRESS", type=_address, help="in hexadecimal")
CORE = argument("core", metavar="CORE", help="a core, plain or compressed")
PID = argument("--pid", metavar="PID", type=positive, help="a live JVM, which is paused briefly and runs on")
CORE_OR_PID = one_of(argument("core", metavar="CORE", nargs="?", default=None, help="a core, plain or compressed"), PID)
DEBUGGER = argument("--debugger", choices=DEBUGGERS, help="the one to run, where one is needed")
FORCE = flag("--force", "replace a file of another kind, unless it is an input")
FRAME = argument(
    "frame", metavar="FRAME", nargs="?", default=None, help="its number in a walk, CLASS.METHOD, up or down"
)
SOURCE_PATH = argument(
    "--source-path",
    metavar="PATH",
    type=_file_or_folder,
    action="append",
    help="a folder or a jar of Java sources; may be repeated",
)
FILES = section(
    "where the process's files are, when they are needed and have moved",
    argument("--exe", metavar="FILE", type=_file, help="the program that was running"),
    argument("--sysroot", metavar="DIR", type=_folder, help="a copy of its root file system"),
    argument(
        "--lib-path", metavar="DIR", type=_folder, action="append", help="a folder of its libraries; may be repeated"
    ),
)
VALUES = (
    json_flag("print JSON"),
    argument("--depth", metavar="N", type=positive, help="levels of objects to show"),
    argument("--length", metavar="N", type=positive, help="elements of each to show"),
    flag("--raw", "show collections and throwables by their fields"),
)
WALK = (
    section(
        "what to walk",
        one_of(
            flag("--all", "every thread"),
            argument(
                "--thread",
                metavar="TID|NAME",
                action="append",
                help="the threads with this system id, name or pattern such as 'pool-*'; may be repeated",
            ),
            required=False,
        ),
        argument(
            "--state",
            dest="states",
            metavar="STATE",
            type=str.upper,
            choices=STATES,
            action="append",
            help="only the Java threads in this state, such as BLOCKED; may be repeated",
        ),
        flag("--virtual", "add unmounted virtual threads"),
        argument(
            "--mode",
            choices=MODES,
            help="vmx (default): all frames, interleaved; vm: the native frames on top, then Java frames only; "
            "dwarf, fp: as vm, by unwind tables only or by frame pointers only",
        ),
        argument("--max-depth", metavar="N", type=positive, help="cut each stack after N frames"),
    ),
    section(
        "output",
        argument("--format", choices=FORMATS, help="jstack is the JVM's own thread dump format"),
        json_flag("the same as --format json"),
        flag("--group", "in text, print threads with the same stack once"),
        flag("--locals", "add arguments and locals, which may hold secrets"),
        flag("--inlines", "read inlined native functions in every frame; slower"),
        flag("--compare", "set the debugger's own backtrace beside the walk"),
        flag("--strict", "fail when a stack is incomplete"),
    ),
    FILES,
)
