"""Drives a debug adapter as an IDE does."""

import json
import subprocess
import threading
from contextlib import contextmanager

PATIENCE_SECONDS = 240


class Adapter:
    def __init__(self, process):
        self._process = process
        self._sequence = 0
        self._unclaimed = []

    def send(self, command, **arguments):
        self._sequence += 1
        body = json.dumps({"seq": self._sequence, "type": "request", "command": command, "arguments": arguments})
        self._process.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self._process.stdin.flush()
        return self._sequence

    def ask(self, command, **arguments):
        response = self._take("request_seq", self.send(command, **arguments))
        assert response["success"], response
        return response.get("body")

    def event(self, name):
        return self._take("event", name).get("body")

    def start(self, request, **arguments):
        """Launches or attaches, and gives the id of the thread that then stops."""
        breakpoints = arguments.pop("breakpoints", ())
        self.ask("initialize", adapterID="test", linesStartAt1=True, columnsStartAt1=True, pathFormat="path")
        self.send(request, **arguments)
        self.event("initialized")
        self.ask("setFunctionBreakpoints", breakpoints=[{"name": name} for name in breakpoints])
        self.ask("configurationDone")
        return self.event("stopped")["threadId"]

    def variables(self, frame):
        scopes = self.ask("scopes", frameId=frame["id"])["scopes"]
        found = (self.ask("variables", variablesReference=scope["variablesReference"]) for scope in scopes[:1])
        return {variable["name"]: variable["value"] for scope in found for variable in scope["variables"]}

    def _take(self, key, wanted):
        while not (found := [message for message in self._unclaimed if message.get(key) == wanted]):
            header = self._process.stdout.readline()
            assert header, f"the adapter ended before {wanted}: {self._unclaimed[-20:]}"
            self._process.stdout.readline()
            self._unclaimed.append(json.loads(self._process.stdout.read(int(header.split()[1]))))
        self._unclaimed.remove(found[0])
        return found[0]


@contextmanager
def adapter(*command, **options):
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        try:
            session = Adapter(process)
            yield session
            session.ask("disconnect", terminateDebuggee=True)
        finally:
            watchdog.cancel()
            process.kill()
