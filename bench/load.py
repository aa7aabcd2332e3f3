"""A web server as a contestant, and the load on it. Load tools cannot run for a few milliseconds and then pause."""

import itertools
import os
import select
import socket
import time
from collections.abc import Sequence

from harness.processes import accepts, eventually, free_port
from stage import CONTESTANTS
from turns import LAST_CORE, Resident

CONNECTIONS, CLIENTS = 32, 1_000


def requests_for(setup: str) -> list[bytes]:
    def headers(client: int) -> str:
        if setup == "proxy":
            return f"X-Forwarded-For: 198.18.{client // 250}.{client % 250 + 1}\r\n"
        if setup in ("plan", "login"):
            return f"X-Customer: customer-{client}\r\nX-Plan: {'paid' if client % 2 else 'free'}\r\n"
        return ""

    return [f"GET / HTTP/1.1\r\nHost: localhost\r\n{headers(client)}\r\n".encode() for client in range(CLIENTS)]


class HelloServer(Resident):
    """It has a core to itself, so a turn's length is the CPU time of all its threads plus the time that it waits."""

    def __init__(self, command: Sequence[object], limiter: str, setup: str, redis: str, has_headers: bool) -> None:
        self.port, self.has_headers = free_port(), has_headers
        self.requests = itertools.cycle(requests_for(setup))
        self.poller = select.epoll()
        self.connections: dict[int, socket.socket] = {}
        env = {**os.environ, "LIMITER": limiter, "SETUP": setup, "REDIS": redis, "PORT": str(self.port)}
        command = [str(word).replace("{port}", str(self.port)) for word in command]
        super().__init__(command, LAST_CORE, cwd=CONTESTANTS, env=env)

    def await_ready(self) -> None:
        eventually(lambda: self.popen.poll() is not None or accepts(self.port), "a hello server", 60)
        super().await_ready()

    def run(self, seconds: float) -> tuple[float, float]:
        start, count, waiting = time.perf_counter(), 0, CONNECTIONS
        idle = list(self.connections.values())
        for connection in idle + [None] * (CONNECTIONS - len(idle)):
            self._ask(connection)
        received: dict[int, bytes] = {}
        while waiting:
            ready = self.poller.poll(30)
            assert ready, "a hello server does not answer"
            for number, _ in ready:
                connection = self.connections[number]
                data = connection.recv(4096)
                assert data, "a hello server hung up"
                response = received.pop(number, b"") + data
                if not self._is_whole(response):
                    received[number] = response
                    continue
                count += 1
                if b"Connection: close" in response:
                    self.connections.pop(number).close()
                if time.perf_counter() - start < seconds:
                    self._ask(self.connections.get(number))
                else:
                    waiting -= 1
        return count, time.perf_counter() - start

    def close(self) -> None:
        for connection in self.connections.values():
            connection.close()
        self.poller.close()
        super().close()

    def _ask(self, connection: socket.socket | None) -> None:
        if connection is None:
            connection = socket.socket()
            connection.connect(("127.0.0.1", self.port))
            self.connections[connection.fileno()] = connection
            self.poller.register(connection, select.EPOLLIN)
        connection.send(next(self.requests))

    def _is_whole(self, response: bytes) -> bool:
        assert response.startswith(b"HTTP/1.1 200"), response
        if not response.endswith((b"hello", b'"hello"')):
            return False
        assert (b"ratelimit-remaining" in response.lower()) == self.has_headers, response
        return True
