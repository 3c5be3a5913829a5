"""The recipes of docs/live.md for an image with no Python, with namespaces in place of a container engine.

The JVM's root has no shell and no Python. Ours has what the Containerfile copies, and shares only the PID namespace.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import enter_root
from tests.support.cache import CHECKOUT
from tests.support.hangs import HANGS, assert_explains, explained
from tests.support.live import PATIENCE_SECONDS, started
from tests.support.matrix import wide
from tests.support.programs import build
from tests.support.tools import jdk, program, run

CAPABILITIES = {"DAC_OVERRIDE": 1, "SYS_PTRACE": 19}
RUNTIMES_DEFAULT = [0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31]  # of Docker and containerd
IS_ROOT = os.geteuid() == 0
USERS = [65532, *wide(0)] if IS_ROOT else [0]  # only root can be another user
MANUAL = (CHECKOUT / "docs/live.md").read_text().replace("\\\n", "")


def recipes(start):
    found = [shlex.split(line, comments=True) for line in MANUAL.splitlines() if line.startswith(start)]
    assert found
    return found


def new_root(factory):
    root = factory.mktemp("root")
    (root / "tmp").mkdir()
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    return root


def entering(root, mounts, user, capabilities):
    settings = {"root": str(root), "mounts": mounts, "user": user, "capabilities": capabilities}
    return [sys.executable, "-I", enter_root.__file__, json.dumps(settings)]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Follows the Containerfile. This machine's /usr and Python stand in for its base, and our venv for downloads."""
    root = new_root(tmp_path_factory)
    for *sources, target in map(str.split, re.findall(r"^COPY (.*)", (CHECKOUT / "Containerfile").read_text(), re.M)):
        folder = root / target.lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for source in (CHECKOUT / name for name in sources):
            shutil.copytree(source, folder, dirs_exist_ok=True) if source.is_dir() else shutil.copy(source, folder)
    run(sys.executable, "-m", "pip", "-q", "install", "--no-deps", "--no-compile", "-t", root / "tool", root / "src")
    shutil.rmtree(root / "src")
    return root


@contextmanager
def application(factory, user):
    """Gives the host's id of a deadlocked JVM, whose files are at paths that exist in no other root."""
    root, home = new_root(factory), jdk(25)
    shutil.copytree(build(HANGS, 25), root / "app")
    (root / "app").chmod(0o755)
    needs = run("ldd", home / "bin/java", home / "lib/server/libjvm.so", root / "app/libhangs.so").stdout
    for name, path in set(re.findall(r"^\t(\S+ => )?(/\S+)", needs, re.M)):
        copy = root / (f"app/{name.split()[0]}" if name else path.lstrip("/"))
        copy.parent.mkdir(exist_ok=True, parents=True)
        if not Path(path).resolve().is_relative_to(home.resolve()):
            shutil.copy(path, copy)
    unshare = [program("unshare"), *([] if IS_ROOT else ["--map-root-user"]), "--mount", "--pid", "--net"]
    java = ["/opt/java/bin/java", "-Xmx64m", "-cp", "/app", "Hangs", "/app/libhangs.so", "mixed"]
    command = [*unshare, "--kill-child", *entering(root, {"/opt/java": str(home)}, user, RUNTIMES_DEFAULT), *java]
    with started(command, factory.mktemp("log"), env={"LD_LIBRARY_PATH": "/app"}) as outer:
        pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        assert not {"bin", "usr"} & set(os.listdir(f"/proc/{pid}/root"))
        yield pid


@pytest.fixture(scope="module", params=USERS)
def jvm(request, tmp_path_factory):
    with application(tmp_path_factory, request.param) as pid:
        yield pid


def beside(jvm, image, capabilities, words, user=0):
    folders = {"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix}
    mounts = {folder: folder for folder in sorted(folders) if os.path.isdir(folder)}
    nsenter = [
        program("nsenter"),
        "--target",
        str(jvm),
        "--pid",
        *([] if IS_ROOT else ["-U", "--preserve-credentials"]),
    ]
    command = [*nsenter, program("unshare"), "--mount", *entering(image, mounts, user, capabilities), "/usr/bin/env"]
    environment = {"PATH": "/tool/bin:/usr/bin:/usr/sbin:/bin", "PYTHONPATH": "/tool"}
    return subprocess.run([*command, *words], env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def assert_has_the_answer(done):
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Finding:   2 threads are deadlocked [deadlock]") and "Warning" not in done.stdout
    assert "Java_Hangs_lock (hangs.cpp:" in done.stdout and "pthread_mutex_lock" in done.stdout


def test_docker_run(jvm, image):
    (words,) = recipes("docker run")
    assert {"--pid=container:APP", "--cap-drop=ALL"} <= set(words)
    granted = [CAPABILITIES[word.partition("=")[2]] for word in words if word.startswith("--cap-add=")]
    assert_has_the_answer(beside(jvm, image, granted, words[words.index("jstack-walk-image") + 1 :]))


@pytest.mark.wide
def test_kubectl_debug(jvm, image):
    (debug,), (copy,) = recipes("kubectl debug"), recipes("kubectl cp")
    assert "--profile=general" in debug  # which adds SYS_PTRACE to the runtime's default
    granted = [*RUNTIMES_DEFAULT, CAPABILITIES["SYS_PTRACE"]]
    slim = image / copy[-2].removeprefix("POD:/")
    slim.unlink(missing_ok=True)
    explaining, slimming = (beside(jvm, image, granted, one[one.index("--") + 1 :]) for one in recipes("kubectl exec"))
    assert_has_the_answer(explaining)
    assert slimming.returncode == 0, slimming.stderr
    assert_explains(explained(slim), "mixed")


@pytest.mark.wide
def test_the_jvms_own_user_needs_no_capability_and_root_is_told_which_it_lacks(jvm, image):
    words = ["jstack-walk", "explain", "--pid", "1"]
    user = os.stat(f"/proc/{jvm}").st_uid if IS_ROOT else 0
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if user and not (yama.exists() and int(yama.read_text())):
        assert_has_the_answer(beside(jvm, image, [], words, user))
    for lacking in CAPABILITIES if user else ["SYS_PTRACE"]:
        done = beside(jvm, image, [number for name, number in CAPABILITIES.items() if name != lacking], words)
        assert done.returncode == 2 and lacking in done.stderr
