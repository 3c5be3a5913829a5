"""The shapes in which people pass a text on. A whole one holds all that the text did, and a damaged one may not."""

import csv
import html
import io
import json
import re
import textwrap


def as_table(text, delimiter=","):
    sheet = io.StringIO()
    rows = [("timestamp", "message"), *((1767225600000 + n, line) for n, line in enumerate(text.splitlines()))]
    csv.writer(sheet, delimiter=delimiter).writerows(rows)
    return sheet.getvalue()


def as_events(text, indent=2):
    events = [{"timestamp": n, "message": line} for n, line in enumerate(text.splitlines())]
    return json.dumps({"events": events}, indent=indent)


def as_json_lines(text):
    return "".join(json.dumps({"log": f"{line}\n", "stream": "stdout"}) + "\n" for line in text.splitlines())


def _each_line(change):
    return lambda text: "".join(f"{change(number, line)}\n" for number, line in enumerate(text.splitlines()))


WHOLE = {
    "markdown-escaped": lambda text: re.sub(r"([#_*\[\]<>])", r"\\\1", text),
    "page": lambda text: f"<html><pre>{html.escape(text)}</pre></html>",
    "mail": lambda text: "<div>" + html.escape(text).replace("  ", "&nbsp; ").replace("\n", "<br>") + "</div>",
    "curly-quotes": lambda text: re.sub(r'"([^"\n]*)"', "\u201c\\1\u201d", text),
    "csv": as_table,
    "csv-with-semicolons": lambda text: as_table(text, ";"),
    "csv-in-one-cell": lambda text: 'time,message\n1,"' + text.replace('"', '""') + '"\n',
    "cloud": as_events,
    "cloud-on-one-line": lambda text: as_events(text, None),
    "docker-in-the-cloud": lambda text: as_events(as_json_lines(text)),
    "journal": _each_line(lambda n, line: f"[{9999.9 + n * 0.004:12.6f}] host java[812]: {line}"),
    "replicas": _each_line(lambda n, line: f"app-1  | {line}\napp-2  | Served request {n}"),
    "counter-that-rises-once": _each_line(lambda n, line: f"{4711 + (n > 8)} INFO jvm - {line}"),
    "quoted": _each_line(lambda n, line: f"> {line}"),
}


def wrapped(text, width):
    return _each_line(lambda _, line: "\n".join(textwrap.wrap(line, width)))(text)


def folded(text, width):
    """As a terminal does."""
    return _each_line(lambda _, line: "\n".join(line[at : at + width] for at in range(0, len(line), width)))(text)


def chopped(text, width):
    return _each_line(lambda _, line: line[:width])(text)
