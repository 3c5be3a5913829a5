"""Small JSON reports, built for crashes that are awkward to cause on demand."""

import json


def native(symbol, module="libapp.so", offset=0x1000):
    return {
        "kind": "native",
        "pc": hex(0x7F0000000000 + offset),
        "symbol": symbol,
        "module": module,
        "module_offset": hex(offset),
        "via": "cfi",
    }


def libc(symbol):
    return native(symbol, "libc.so.6")


def libjvm(symbol):
    return native(symbol, "libjvm.so")


def java(name, kind="interpreted"):
    class_name, _, method = name.rpartition(".")
    return {
        "kind": kind,
        "pc": "0x1000",
        "class": class_name,
        "method": method,
        "line": 1,
        "tier": 4,
        "via": "java-frame",
    }


def stub(name):
    return {"kind": "stub", "pc": "0x1000", "symbol": name, "via": "java-frame"}


def crash_report(*frames, name="main", version="21.0.1", **crash):
    return {
        "schema": 1,
        "jvm": {"version": version, "arch": "x86_64"},
        "crash": {"tid": 7, "signal": "SIGSEGV", "address": "0x0", "frame": 0, **crash},
        "threads": [{"tid": 7, "name": name, "state": "RUNNABLE", "complete": True, "stop": None, "frames": frames}],
        "deadlocks": [],
        "warnings": [],
    }


def save(folder, *reports):
    paths = [folder / f"{number}.json" for number in range(len(reports))]
    for path, report in zip(paths, reports):
        path.write_text(json.dumps(report))
    return paths
