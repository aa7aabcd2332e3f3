import contextlib
import http.client
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .processes import ROOT, Process, free_port

APPS = ROOT / "tests" / "apps"
RUST_EXAMPLES = ROOT / "target" / "debug" / "examples"


def gunicorn(app, *flags):
    return [sys.executable, "-m", "gunicorn", "--bind", "127.0.0.1:{port}", "--no-control-socket", *flags, app]


def uvicorn(app, *flags, proxies="--no-proxy-headers"):
    """By default without its own reading of X-Forwarded-For, so that the tests see Ratewell's."""
    return [sys.executable, "-m", "uvicorn", "--port", "{port}", "--no-access-log", proxies, *flags, app]


ADAPTERS = {
    "flask": gunicorn("flask_app:app", "--threads", "8"),
    "fastapi": uvicorn("fastapi_app:app"),
    "django": gunicorn("django_app:app", "--threads", "8"),
    "django-async": ["env", "ASYNC_VIEWS=1", *uvicorn("django_app:asgi_app")],
    "drf": gunicorn("drf_app:app", "--threads", "8"),
    "wsgi": gunicorn("wsgi_app:app", "--threads", "8"),
    "asgi": uvicorn("asgi_app:app"),
    "express": ["node", "express_app.js"],
    "express4": ["env", "EXPRESS=express4", "node", "express_app.js"],
    "fastify": ["node", "fastify_app.js"],
    "koa": ["node", "koa_app.js"],
    "hono": ["node", "hono_app.js"],
    "nest": ["node", "nest_app.js"],
    "axum": [RUST_EXAMPLES / "axum_test_app"],
}
MAIN_ADAPTERS = ["flask", "fastapi", "express"]


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes
    started: float
    seconds: float

    @property
    def json(self):
        return json.loads(self.body)


class Site:
    """What answers HTTP on `port`."""

    port: int

    @contextlib.contextmanager
    def open(self, target="/", method="GET", client=None, headers=(), body=None, source="127.0.0.1", timeout=30):
        """Sends `target` exactly as it is spelled, on a new connection, so that any worker may get it.

        `source` is the loopback address to connect from. The client leaves when the block ends.
        """
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout, source_address=(source, 0))
        with contextlib.closing(connection):
            connection.putrequest(method, target)
            for name, value in headers.items() if isinstance(headers, dict) else headers:
                connection.putheader(name, value)
            if client:
                connection.putheader("X-Forwarded-For", client)
            if body is not None:
                connection.putheader("Content-Length", len(body))
            connection.endheaders(body)
            with connection.getresponse() as response:
                yield response

    def request(self, *arguments, **options):
        started = time.monotonic()
        with self.open(*arguments, **options) as response:
            return Response(response.status, response.headers, response.read(), started, time.monotonic() - started)

    def statuses(self, count, *arguments, **options):
        return [self.request(*arguments, **options).status for _ in range(count)]


class Server(Site):
    def __init__(self, command, cwd=APPS, **env):
        self.port = free_port()
        command = [str(word).replace("{port}", str(self.port)) for word in command]
        self.process = Process(command, {**env, "PORT": self.port}, cwd)
        self.process.await_port(self.port)

    def kill(self):
        self.process.kill()


def at_once(count, work, threads=16):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, range(count)))


class Load:
    """Calls `work` from a few threads, with short pauses, for as long as the `with` block runs."""

    def __init__(self, work, threads=3):
        self.results = []
        self._work, self._threads, self._is_over = work, threads, threading.Event()

    def _run(self):
        while not self._is_over.wait(0.005):
            self.results.append(self._work())

    def __enter__(self):
        self._pool = ThreadPoolExecutor(self._threads)
        self._futures = [self._pool.submit(self._run) for _ in range(self._threads)]
        return self

    def __exit__(self, *_):
        self._is_over.set()
        self._pool.shutdown()
        for future in self._futures:
            future.result()
