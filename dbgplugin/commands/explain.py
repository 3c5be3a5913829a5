"""`jstack-walk explain`."""

from __future__ import annotations

import gc
import sys
from argparse import ArgumentParser, Namespace

from dbgplugin.commands.output import Output
from dbgplugin.commands.parser import DEBUGGERS, add_file_options, file_search, positive
from dbgplugin.diagnose.diagnosis import diagnose
from dbgplugin.inputs.reading import report_at
from dbgplugin.model.report import Report
from dbgplugin.render.text.style import Style

_INPUT_HELP = "a core, an hs_err crash log, a saved report, a folder or archive with one crash, or - for standard input"


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("input", metavar="INPUT", nargs="?", help=_INPUT_HELP)
    source.add_argument("--pid", metavar="PID", type=positive, help="a live JVM, which is paused briefly and runs on")
    parser.add_argument("--debugger", choices=DEBUGGERS, help="with --pid: read it through this one, and only once")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="print the full report")
    parser.add_argument(
        "--environment", action="store_true", help="add a crash log's host, command line and environment variables"
    )
    add_file_options(parser)


def run(arguments: Namespace) -> int:
    gc.disable()  # a walk makes many objects and no garbage, and the process is about to end
    output = present(_report(arguments), arguments, Style(sys.stdout.isatty()))
    sys.stdout.writelines(output.text)
    gc.freeze()  # or Python would still collect as it exits
    return output.status


def _report(arguments: Namespace) -> Report:
    return report_at(arguments.input, file_search(arguments), True, arguments.environment, arguments.format != "json")


def present(report: Report, arguments: Namespace, style: Style) -> Output:
    if arguments.format == "json":
        from dbgplugin.render.json import json_report

        return Output(json_report.render(diagnose(report)))
    from dbgplugin.render.text import explanation

    return Output(explanation.render(diagnose(report), style))
