"""Clients of a server on the loopback interface. Usage: clients.py http|zookeeper PORT COUNT.

It prints READY once they have started, and SERVED for each hundred answers.
"""

import http.client
import itertools
import socket
import struct
import sys
import threading
import time

THINKING_SECONDS = 0.1
SET_DATA = 5


def browser(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while True:
        connection.request("GET", "/")
        response = connection.getresponse()
        response.read()
        assert response.status == 200
        yield


def zookeeper_writer(port):
    stream = socket.create_connection(("127.0.0.1", port)).makefile("rwb")

    def ask(message):
        stream.write(struct.pack(">i", len(message)) + message)
        stream.flush()
        return stream.read(int.from_bytes(stream.read(4), "big"))

    ask(struct.pack(">iqiqi16s?", 0, 0, 3_600_000, 0, 16, b"", False))  # a new session
    for number in itertools.count(1):
        answer = ask(struct.pack(">iii1si4si", number, SET_DATA, 1, b"/", 4, b"data", -1))
        assert struct.unpack_from(">iqi", answer)[::2] == (number, 0)
        yield


def main(protocol, port, count):
    answers = itertools.count(1)

    def keep_asking():
        for _ in {"http": browser, "zookeeper": zookeeper_writer}[protocol](int(port)):
            if next(answers) % 100 == 0:
                print("SERVED", flush=True)
            time.sleep(THINKING_SECONDS)

    for _ in range(int(count)):
        threading.Thread(target=keep_asking).start()
    print("READY", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
