"""Names and lines from debug information that is kept apart from a stripped library."""

import lzma
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest

from tests.support.cli import core_report
from tests.support.images import loaded
from tests.support.odd import build_id, moved_core
from tests.support.programs import SPECIMENS
from tests.support.tools import program, run

FAULT_LINE = next(n for n, line in enumerate((SPECIMENS / "odd.cpp").open(), 1) if "*wild = 1" in line)
IN_FULL, NAME_ONLY, NOTHING = ("odd_fault", "odd.cpp", FAULT_LINE), ("odd_fault", None, None), (None, None, None)
# debuginfod has no option for the address that it listens at.
BIND_TO_LOOPBACK = r"""
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>
int bind(int socket, const struct sockaddr *any, socklen_t size) {
  if (any->sa_family == AF_INET) inet_pton(AF_INET, "127.0.0.1", &((struct sockaddr_in *)any)->sin_addr);
  if (any->sa_family == AF_INET6) inet_pton(AF_INET6, "::ffff:127.0.0.1", &((struct sockaddr_in6 *)any)->sin6_addr);
  return syscall(SYS_bind, socket, any, size);
}
"""


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def moved():
    return moved_core(17, strip=True, delete_library=True)


@pytest.fixture
def split(moved, tmp_path):
    """A folder with the stripped library, and its debug information outside that folder."""
    folder, debug = tmp_path / "lib", tmp_path / "libodd.debug"
    folder.mkdir()
    run(program("objcopy"), "--only-keep-debug", "--compress-debug-sections", moved.now / "libodd.so", debug)
    run(
        program("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", moved.now / "libodd.so", folder / "libodd.so"
    )
    return folder, debug


def fault(moved, *options, **environment):
    report = core_report(moved.core.path, "--thread", "odd-crash", *options, env={**os.environ, **environment})
    frame = report["threads"][0]["frames"][report["crash"]["frame"]]
    return (frame.get("symbol"), frame.get("file"), frame.get("line")), " ".join(report["warnings"])


def place(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, path)


def test_a_stripped_library_gives_no_name(moved, split):
    assert fault(moved, "--lib-path", split[0])[0] == NOTHING


@pytest.mark.parametrize("where", ["libodd.debug", ".debug/libodd.debug"])
def test_debug_link(moved, split, where):
    folder, debug = split
    place(debug, folder / where)
    assert fault(moved, "--lib-path", folder)[0] == IN_FULL


def test_build_id_folder_without_the_library(moved, split, tmp_path):
    digits = build_id(split[1])
    place(split[1], tmp_path / f"root/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug")
    assert fault(moved, "--sysroot", tmp_path / "root")[0] == IN_FULL


def test_debug_information_of_another_build_is_refused(moved, split):
    folder, debug = split
    digits = bytes.fromhex(build_id(debug))
    (folder / debug.name).write_bytes(debug.read_bytes().replace(digits, digits[::-1]))
    found, warnings = fault(moved, "--lib-path", folder)
    assert found == NOTHING
    assert "libodd.debug is not used: it is the debug information of a different build" in warnings


def test_without_a_build_id_the_links_checksum_vouches(tmp_path):
    library, debug = tmp_path / "lib.so", tmp_path / "lib.debug"
    run("cc", "-g", "-shared", "-Wl,--build-id=none", "-xc", "-", "-o", library, input="\nint one(void) { return 1; }")
    run(program("objcopy"), "--only-keep-debug", library, debug)
    run(program("objcopy"), "--strip-all", f"--add-gnu-debuglink={debug}", library)

    def line():
        _, module = loaded(library)
        return module.line_at(module.address_of("one"))

    assert line().line == 2
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert line() is None


def test_embedded_symbols(moved, split):
    folder, debug = split
    run(program("objcopy"), "--strip-debug", debug)
    debug.write_bytes(lzma.compress(debug.read_bytes()))
    run(program("objcopy"), f"--add-section=.gnu_debugdata={debug}", folder / "libodd.so")
    assert fault(moved, "--lib-path", folder)[0] == NAME_ONLY


@pytest.fixture
def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def debuginfod(unused_port, tmp_path):
    """Call it with a folder to serve, and a build-id to wait for."""
    servers = []

    def serve(folder, wanted):
        command = [program("debuginfod"), "-p", str(unused_port), "-d", ":memory:", "-c", "1", "-F", folder]
        quiet = {**os.environ, "DEBUGINFOD_URLS": "", "DEBUGINFOD_CACHE_PATH": str(tmp_path / "server cache")}
        quiet["LD_PRELOAD"] = str(tmp_path / "loopback.so")
        run("cc", "-shared", "-fPIC", "-xc", "-", "-o", quiet["LD_PRELOAD"], input=BIND_TO_LOOPBACK)
        servers.append(subprocess.Popen(command, env=quiet, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        url = f"http://127.0.0.1:{unused_port}"
        for _ in range(600):
            with suppress(OSError), urlopen(f"{url}/buildid/{wanted}/executable"):
                return url
            time.sleep(0.05)
        pytest.fail("debuginfod never served the file")

    yield serve
    for server in servers:
        server.kill()
        server.wait()


def test_debuginfod_is_used_only_when_asked_for(moved, split, debuginfod, tmp_path):
    folder, debug = split
    place(debug, folder / "a.debug")  # scanned before the library that is waited for
    url, cache = debuginfod(folder, build_id(debug)), tmp_path / "cache"
    assert fault(moved, DEBUGINFOD_URLS="", DEBUGINFOD_CACHE_PATH=cache)[0] == NOTHING
    assert not cache.exists()

    found, warnings = fault(moved, DEBUGINFOD_URLS=url, DEBUGINFOD_CACHE_PATH=cache, DEBUGINFOD_MAXSIZE="100")
    assert found == NOTHING
    assert f"cannot download from debuginfod at {url}: File too large" in warnings
    # These files are not signed. Where elfutils was built without signatures, its own program takes them too.
    enforcing = {"DEBUGINFOD_URLS": f"ima:enforcing {url}", "DEBUGINFOD_CACHE_PATH": tmp_path / "signed"}
    found, warnings = fault(moved, **enforcing)
    if "cannot check signatures" in warnings:
        assert (found, list(tmp_path.glob("signed/*/*"))) == (NOTHING, [])
    else:
        theirs = run("debuginfod-find", "debuginfo", build_id(debug), env={**os.environ, **enforcing}, check=False)
        assert found == (NOTHING if theirs.returncode else IN_FULL)

    assert fault(moved, DEBUGINFOD_URLS=url, DEBUGINFOD_CACHE_PATH=cache)[0] == IN_FULL
    assert (cache / build_id(debug) / "debuginfo").read_bytes() == debug.read_bytes()


def test_debuginfod_supplies_the_pages_that_a_core_leaves_out(debuginfod, tmp_path):
    old = moved_core(8)
    libjvm = next(old.now.rglob("server/libjvm.so"))
    url = debuginfod(libjvm.parent, build_id(libjvm))
    environment = {**os.environ, "DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"}
    assert core_report(old.core.path, env=environment)["threads"][0]["name"] == "odd-crash"


def test_a_server_that_is_down_costs_one_warning(moved, tmp_path):
    with socket.socket() as closed:  # bound, so that the port is this test's own, but not listening
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        found, warnings = fault(moved, DEBUGINFOD_URLS=url, DEBUGINFOD_CACHE_PATH=tmp_path)
    assert found == NOTHING
    assert warnings.count(f"cannot download from debuginfod at {url}") == 1


def test_a_server_that_never_answers_is_asked_once_and_as_its_settings_say(moved, tmp_path):
    settings = {"DEBUGINFOD_TIMEOUT": "900", "DEBUGINFOD_MAXTIME": "4", "DEBUGINFOD_RETRY_LIMIT": "0"}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://user:secret@127.0.0.1:{silent.getsockname()[1]}"
        found, warnings = fault(moved, DEBUGINFOD_URLS=url, DEBUGINFOD_CACHE_PATH=tmp_path, **settings)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert found == NOTHING
    assert "Timer expired" in warnings
    assert "secret" not in warnings
