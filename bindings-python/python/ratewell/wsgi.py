"""Middleware for any WSGI app."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

from ._guard import Guard, Options, Rules, call_plainly, missing_headers
from ._server import calling_site
from ._state import STATE_KEY, RateLimitState

if TYPE_CHECKING:
    from _typeshed.wsgi import StartResponse, WSGIApplication, WSGIEnvironment
    from typing_extensions import Unpack

__all__ = ["RateLimitMiddleware"]


class RateLimitMiddleware:
    """Holds `app` to `limit`: a `Gate`, a `Policy` or a rate.

    Callbacks are given the environ, and `on_refusal` returns a WSGI app. The app finds its
    `RateLimitState` at `environ["ratewell.rate_limit"]`.
    """

    def __init__(self, app: WSGIApplication, limit: Rules | None = None, **options: Unpack[Options]) -> None:
        self.app = app
        self._guard = Guard.for_middleware(limit, options, calling_site())

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        state: RateLimitState = environ.setdefault(STATE_KEY, RateLimitState())
        refusal = self._guard.check_environ(state, environ, environ, None, call_plainly)

        def start(status: str, headers: list[tuple[str, str]], *error: Any) -> Callable[[bytes], object]:
            state._settle(int(status[:3]))
            return start_response(status, headers + missing_headers(state, headers), *error)

        if refusal is None:
            return self.app(environ, start)
        if self._guard.on_refusal is not None:
            response: WSGIApplication = self._guard.on_refusal(environ, refusal)
            return response(environ, start)
        status, body = HTTPStatus(refusal.status_code), refusal.body.encode()
        start_response(f"{status.value} {status.phrase}", [*refusal.headers, ("Content-Length", str(len(body)))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]
