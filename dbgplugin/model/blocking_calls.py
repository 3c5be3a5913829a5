"""Recognises by name the calls of the JDK and of the C library in which a thread can wait."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache


class Call(Enum):
    RECEIVE_DATAGRAM = auto()
    READ_SOCKET = auto()
    WRITE_SOCKET = auto()
    CONNECT = auto()
    ACCEPT = auto()
    LOOK_UP_HOST = auto()
    SELECTOR = auto()
    POLL = auto()  # its descriptors are in an array
    SELECT = auto()  # they are anywhere else
    READ_FILE = auto()  # or a pipe
    WRITE_FILE = auto()
    OPEN_FILE = auto()
    LOCK_FILE = auto()
    READ = auto()  # any descriptor
    WRITE = auto()
    WAIT_FOR_PROCESS = auto()
    NEXT_TASK = auto()
    AWAIT_POOL = auto()
    SLEEP = auto()
    RESULT = auto()
    TAKE = auto()
    PUT = auto()
    LATCH = auto()
    PERMIT = auto()
    SEMAPHORE = auto()  # of C's
    CONDITION = auto()
    OBJECT_WAIT = auto()
    PARK = auto()
    OTHER_WAIT = auto()


# These are searched for in Class.method. A purpose comes before its means.
_OF_THE_JDK = {
    Call.RECEIVE_DATAGRAM: r"Datagram\w*\.(receive|\w*[rR]ead)",
    Call.READ_SOCKET: r"Socket\w*\.\w*[rR]ead",
    Call.WRITE_SOCKET: r"Socket\w*\.\w*[wW]rite",
    Call.CONNECT: r"(Socket\w*|Net)\.\w*[cC]onnect",
    Call.ACCEPT: r"(Socket\w*|Net)\.\w*[aA]ccept",
    Call.LOOK_UP_HOST: r"Inet\dAddressImpl\.",
    Call.SELECTOR: r"Selector\w*[.$][\w.$]*([sS]elect|poll)",
    Call.WAIT_FOR_PROCESS: r"Process\w*\.waitFor",
    Call.READ_FILE: r"File\w*\.p?read",
    Call.WRITE_FILE: r"File\w*\.(\w*[wW]rite|force|sync)",
    Call.OPEN_FILE: r"File\w*\.open",
    Call.LOCK_FILE: r"File\w*\.lock",
    Call.NEXT_TASK: r"\.(getTask|awaitWork)$",
    Call.AWAIT_POOL: r"\.awaitTermination",
    Call.SLEEP: r"Thread\.sleep",
    Call.RESULT: r"(Future\w*|ForkJoinTask)\.(get|join|await)",
    Call.TAKE: r"(Queue|Deque)\.(take|poll)",
    Call.PUT: r"(Queue|Deque)\.(put|offer)",
    Call.LATCH: r"CountDownLatch\.await",
    Call.PERMIT: r"Semaphore\.\w*[aA]cquire",
    Call.CONDITION: r"ConditionObject\.await",
    Call.OBJECT_WAIT: r"lang\.Object\.wait",
    Call.PARK: r"LockSupport\.park",
}
# These match a whole symbol, but for glibc's prefixes. They are the same on every CPU, unlike the numbers of the calls.
_OF_THE_C_LIBRARY = {
    Call.READ_SOCKET: r"recv(from|m?msg)?",
    Call.WRITE_SOCKET: r"send(to|m?msg|file(64)?)?",
    Call.READ: r"p?readv?(64)?",
    Call.WRITE: r"p?writev?(64)?|f(data)?sync",
    Call.CONNECT: r"connect",
    Call.ACCEPT: r"accept4?",
    Call.LOOK_UP_HOST: r"getaddrinfo",
    Call.POLL: r"p?poll(64)?",
    Call.SELECT: r"p?select(64)?|epoll_p?wait2?|kevent(64)?",
    Call.SLEEP: r"\w*sleep(_time64|64)?|pause|sigsuspend",
    Call.WAIT_FOR_PROCESS: r"wait(pid|id|4)",
    Call.CONDITION: r"pthread_cond_\w*wait\w*",
    Call.SEMAPHORE: r"\w*sem_\w*wait\w*",
    Call.LOCK_FILE: r"(flock|lockf|fcntl)(64)?",
    Call.OTHER_WAIT: r"\w*wait\w*|futex_lock_pi\w*|pthread_\w*join\w*|(internal_)?syscall_c(ancel|p)\w*",
}


def jdk_call(names: Iterable[str]) -> Call | None:
    """Gives the call that tells most among these of the JDK's methods."""
    text = "\n".join(names)
    return next((call for call, pattern in _OF_THE_JDK.items() if re.search(pattern, text, re.MULTILINE)), None)


def has_jdk_call(names: Iterable[str], calls: Iterable[Call]) -> bool:
    text = "\n".join(names)
    return any(re.search(_OF_THE_JDK[call], text, re.MULTILINE) for call in calls)


@lru_cache(maxsize=1 << 10)
def c_call(symbol: str | None) -> Call | None:
    name = bare_symbol(symbol)
    return next((call for call, pattern in _OF_THE_C_LIBRARY.items() if re.fullmatch(pattern, name)), None)


def bare_symbol(symbol: str | None) -> str:
    """Takes glibc's prefixes and suffix off the name of one of its functions."""
    return re.sub(r"^(__GI_|__libc_)*_*|_nocancel$", "", symbol or "")
