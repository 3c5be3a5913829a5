"""Tells a JVM's tasks from others by their names, of which the kernel keeps 15 characters."""

from __future__ import annotations

import re

_LONGEST = 15
_OF_JVM = re.compile(
    r"java[w\d-]*$|jsvc|jshell|VM (Thread|Periodic)|C[12] CompilerThr|JVMCI|GC (Thread|task)|G1 "
    r"|Z(Worker|Driver|Director)|Shenandoah|Finalizer$|Reference Handl|Signal Dispatch|Service Thread|Common-Cleaner"
    r"|Sweeper thread|DestroyJavaVM|Thread-\d+$|pool-\d+-thr|ForkJoinPool|AWT-|JavaFX |(https?|ajp)-(nio|apr)"
    r"|qtp\d|\w+EventLoop|Timer-\d|Test worker"
)


def task_name(before: str) -> str:
    """Takes the name off the end of what stands before its id: a time, a host, the kernel's own label."""
    return re.split(r"[\]:|>] |^[\d,-]+;", before[-100:])[-1].strip()[-_LONGEST:]


def is_jvm_task(name: str) -> bool:
    return bool(_OF_JVM.match(name))


def may_be_java_thread(name: str) -> bool:
    """Whether a task's name could be a Java thread's.

    Programs mostly have one lowercase word for a name, and Java's threads seldom do.
    """
    return name == "main" or bool(re.search(r"[- #A-Z]", name))
