"""Puts a server on loopback at a distance: relay.py PORT SERVER_PORT SECONDS.

Each request is held for the whole round trip, and the reply passes at once. It sleeps while it holds them, and
holding one does not delay the next.
"""

import contextlib
import select
import socket
import sys
import time
from collections import deque
from pathlib import Path


def relay(port: int, server_port: int, delay: float) -> None:
    # By default Linux lets a sleep run 50 microseconds over.
    Path("/proc/self/timerslack_ns").write_text("1")
    listener, poller = socket.create_server(("127.0.0.1", port), backlog=1024), select.epoll()
    poller.register(listener, select.EPOLLIN)
    routes: dict[int, tuple[socket.socket, socket.socket, bool]] = {}
    held: deque[tuple[float, socket.socket, bytes]] = deque()

    def accept() -> None:
        client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", server_port))
        for source, sink in [(client, server), (server, client)]:
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            routes[source.fileno()] = source, sink, source is client
            poller.register(source, select.EPOLLIN)

    def forward(source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        with contextlib.suppress(ConnectionError):
            if data := source.recv(65536):
                return held.append((time.monotonic() + delay, sink, data)) if is_request else sink.sendall(data)
        for end in [source, sink]:
            del routes[end.fileno()]
            end.close()

    while True:
        # epoll's own timeout is in whole milliseconds.
        select.select([poller], [], [], max(0, held[0][0] - time.monotonic()) if held else None)
        ready = [number for number, _ in poller.poll(0)]
        for number in ready:
            if number in routes:
                forward(*routes[number])
        if listener.fileno() in ready:
            accept()
        while held and held[0][0] <= time.monotonic():
            _, sink, data = held.popleft()
            with contextlib.suppress(OSError):
                sink.sendall(data)


if __name__ == "__main__":
    relay(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
