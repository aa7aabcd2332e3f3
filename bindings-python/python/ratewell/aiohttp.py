"""Middleware that paces the requests of an `aiohttp` client, from version 3.12.

aiohttp.ClientSession(middlewares=[ratewell.aiohttp.middleware(api)])
"""

from __future__ import annotations

from functools import cache, partial

from aiohttp import BytesPayload, ClientHandlerType, ClientMiddlewareType, ClientRequest, ClientResponse
from multidict import CIMultiDictProxy

from ._native import Turn
from ._upstream import Transport, Upstream

__all__ = ["middleware"]


def middleware(upstream: Upstream) -> ClientMiddlewareType:
    """Sends each request in its turn. Put it last, so that it sees the credentials which other middleware adds."""
    return _Middleware(upstream)


class _Middleware(Transport[ClientResponse]):
    async def __call__(self, request: ClientRequest, handler: ClientHandlerType) -> ClientResponse:
        body = request.body
        content = body if isinstance(body, bytes) else await body.as_bytes() if isinstance(body, BytesPayload) else None
        parts = str(request.url), request.headers, content
        return await self._send_async(request, parts, partial(handler, request), _close)

    def _observe(self, turn: Turn, response: ClientResponse) -> bool:
        return turn.observe(response.status, response.raw_headers)

    def _forbid_retry(self, response: ClientResponse) -> None:
        response.__class__ = _not_to_be_retried(response.__class__)  # type: ignore[arg-type]

    def _release_with(self, response: ClientResponse, turn: Turn) -> None:
        if response.connection is not None:
            response.connection.add_callback(turn.release)


@cache
def _not_to_be_retried(base: type[ClientResponse]) -> type[ClientResponse]:
    """A response's headers are read-only, so a subclass adds to them. The session may have a class of its own."""

    class NotToBeRetried(base):  # type: ignore[misc, valid-type]
        @property
        def headers(self) -> CIMultiDictProxy[str]:
            headers = super().headers.copy()
            headers["x-should-retry"] = "false"
            return CIMultiDictProxy(headers)

    return NotToBeRetried


async def _close(response: ClientResponse) -> None:
    response.release()
