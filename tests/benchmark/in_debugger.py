"""Runs in gdb or lldb, on a core, and prints how many seconds each of the commands in BENCHMARK_COMMANDS took."""

import json
import os
import time


def time_commands(execute):
    results = []
    for command in json.loads(os.environ["BENCHMARK_COMMANDS"]):
        start = time.perf_counter()
        text = execute(command)
        results.append((time.perf_counter() - start, text.count("\n")))
    with open(os.environ["BENCHMARK_RESULTS"], "w") as file:
        json.dump(results, file)


def __lldb_init_module(debugger, namespace):
    import lldb

    def execute(command):
        result = lldb.SBCommandReturnObject()
        debugger.GetCommandInterpreter().HandleCommand(command, result)
        assert result.Succeeded(), result.GetError()
        return result.GetOutput() or ""

    time_commands(execute)


if __name__ == "__main__":
    import gdb

    time_commands(lambda command: gdb.execute(command, to_string=True))
