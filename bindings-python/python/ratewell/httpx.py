"""Transports that pace the requests of an `httpx` or `httpx2` client, and so those of the SDKs that are built on them.

    client = OpenAI(http_client=httpx2.Client(transport=ratewell.httpx.Transport(api)))

The two packages take none of each other's objects, so neither is imported here: each request shows which it is from.
"""

from __future__ import annotations

import functools
import sys
import urllib.request
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from . import _upstream
from ._abandoned import Watched
from ._errors import DeadlineExceeded
from ._native import Turn
from ._upstream import Upstream

if TYPE_CHECKING:
    # A type checker takes a class with an unknown base for a transport of either package.
    _Base = Any
else:
    _Base = object

__all__ = ["AsyncTransport", "Transport"]


@functools.cache
def _package_of(message_type: type) -> Any:
    """The package of a request's or a response's class, which may be a subclass of an SDK's."""
    names = (base.__module__.partition(".")[0] for base in message_type.__mro__)
    return sys.modules[next(name for name in names if name in ("httpx", "httpx2"))]


@functools.cache
def _timeout_class(package: Any) -> type[DeadlineExceeded]:
    return type("DeadlineExceeded", (DeadlineExceeded, package.PoolTimeout), {"__module__": __name__})


@functools.cache
def _stream_class(package: Any) -> type:
    class StreamInTurn(Watched, package.SyncByteStream, package.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, stream: Any, turn: Turn) -> None:
            super().__init__()
            self._stream, self._turn = stream, turn

        def __iter__(self) -> Iterator[bytes]:
            self.unread_for = None
            for chunk in self._stream:
                self.unread_for = 0
                yield chunk
                self.unread_for = None

        async def __aiter__(self) -> AsyncIterator[bytes]:
            self.unread_for = None
            async for chunk in self._stream:
                self.unread_for = 0
                yield chunk
                self.unread_for = None

        def close(self) -> None:
            self.stop_watching()
            self._turn.release()
            self._stream.close()

        async def aclose(self) -> None:
            self.stop_watching()
            self._turn.release()
            await self._stream.aclose()

    return StreamInTurn


class _Transport(_upstream.Transport[Any]):
    def __init__(self, upstream: Upstream, transport: Any = None) -> None:
        super().__init__(upstream)
        self._given = transport
        self._made: dict[tuple[Any, str | None], Any] = {}
        self._proxies = urllib.request.getproxies()

    def _inner(self, request: Any, class_name: str) -> Any:
        if self._given is not None:
            return self._given
        package, proxy = _package_of(request.__class__), self._proxy(request.url) if self._proxies else None
        key = package, proxy
        if key not in self._made:
            # The queue decides how many go, and one that waited again for a connection would spoil its count.
            limits = package.Limits(max_connections=1000, max_keepalive_connections=100)
            self._made.setdefault(key, getattr(package, class_name)(proxy=proxy, limits=limits))
        return self._made[key]

    def _proxy(self, url: Any) -> str | None:
        """A client that is given a transport no longer looks for a proxy in the environment, so this does."""
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _all_inner(self) -> list[Any]:
        return list(self._made.values()) if self._given is None else [self._given]

    def _parts(self, request: Any) -> tuple[str, Any, bytes | None]:
        is_in_memory = isinstance(request.stream, _package_of(request.__class__).ByteStream)
        return str(request.url), request.headers.raw, request.read() if is_in_memory else None

    def _observe(self, turn: Turn, response: Any) -> bool:
        return turn.observe(response.status_code, response.headers.raw)

    def _forbid_retry(self, response: Any) -> None:
        response.headers["x-should-retry"] = "false"

    def _release_with(self, response: Any, turn: Turn) -> None:
        if not response.is_closed:
            response.stream = _stream_class(_package_of(response.__class__))(response.stream, turn)

    def _timeout(self, error: DeadlineExceeded, request: Any) -> DeadlineExceeded:
        timeout: Any = _timeout_class(_package_of(request.__class__))(str(error))
        timeout.request, timeout.is_transient = request, error.is_transient
        return timeout  # type: ignore[no-any-return]


class Transport(_Transport, _Base):  # type: ignore[misc]
    """For a `Client`. It sends through `transport`, which is where settings such as `verify` and `http2` go."""

    def handle_request(self, request: Any) -> Any:
        send = functools.partial(self._inner(request, "HTTPTransport").handle_request, request)
        return self._send(request, self._parts(request), send, lambda response: response.close())

    def close(self) -> None:
        for transport in self._all_inner():
            transport.close()

    def __enter__(self) -> Transport:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncTransport(_Transport, _Base):  # type: ignore[misc]
    """As `Transport`, for an `AsyncClient` under asyncio."""

    async def handle_async_request(self, request: Any) -> Any:
        send = functools.partial(self._inner(request, "AsyncHTTPTransport").handle_async_request, request)
        return await self._send_async(request, self._parts(request), send, lambda response: response.aclose())

    async def aclose(self) -> None:
        for transport in self._all_inner():
            await transport.aclose()

    async def __aenter__(self) -> AsyncTransport:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
