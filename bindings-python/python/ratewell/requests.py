"""An adapter that paces the requests of a `requests` session.

session.mount("https://", ratewell.requests.Adapter(api))
"""

from __future__ import annotations

from functools import partial
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from ._errors import DeadlineExceeded
from ._native import Turn
from ._upstream import Transport, Upstream

__all__ = ["Adapter"]


class _Timeout(DeadlineExceeded, requests.Timeout):
    """What callers of `requests` catch."""


class Adapter(Transport[requests.Response], HTTPAdapter):
    """An `HTTPAdapter`, with its `options`, that sends each request in its turn."""

    def __init__(self, upstream: Upstream, **options: Any) -> None:
        Transport.__init__(self, upstream)
        HTTPAdapter.__init__(self, **options)

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> requests.Response:
        body: object = request.body or b""
        content = body.encode() if isinstance(body, str) else body if isinstance(body, bytes) else None
        send = partial(super().send, request, *args, **kwargs)
        return self._send(request, (request.url or "", request.headers, content), send, requests.Response.close)

    def _observe(self, turn: Turn, response: requests.Response) -> bool:
        return turn.observe(response.status_code, response.headers)

    def _forbid_retry(self, response: requests.Response) -> None:
        response.headers["x-should-retry"] = "false"

    def _release_with(self, response: requests.Response, turn: Turn) -> None:
        # urllib3 calls this at the body's end, and requests does on `close`.
        release_connection = response.raw.release_conn

        def release() -> None:
            turn.release()
            release_connection()

        response.raw.release_conn = release

    def _timeout(self, error: DeadlineExceeded, request: Any) -> DeadlineExceeded:
        timeout = _Timeout(str(error))
        timeout.request, timeout.response, timeout.is_transient = request, None, error.is_transient
        return timeout
