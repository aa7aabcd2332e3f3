"""Middleware for FastAPI, Starlette and any other ASGI app."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import TYPE_CHECKING, Any, TypeAlias

from ._guard import Guard, Options, Rules, call_and_await
from ._native import Pending, Verdict
from ._server import calling_site
from ._state import STATE_KEY, RateLimitState
from ._waiting import finish

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimitMiddleware"]

Scope: TypeAlias = MutableMapping[str, Any]
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]


class RateLimitMiddleware:
    """Holds the HTTP requests of `app` to `limit`: a `Gate`, a `Policy` or a rate.

    Callbacks are given the scope, and `on_refusal` returns an ASGI app, such as a Starlette response.
    Handlers find their `RateLimitState` at `request.state.rate_limit`. WebSockets and lifespan events
    pass untouched.
    """

    def __init__(self, app: App, limit: Rules | None = None, **options: Unpack[Options]) -> None:
        self.app = app
        self._recipe = (limit, options, calling_site())
        self._guard = Guard.for_middleware(*self._recipe)
        self._is_placed = False

    def _take_place(self, scope: Scope) -> None:
        # Starlette makes a mounted app's middleware at its first request, so in another order in each
        # worker. Where the app is mounted tells them apart, unless that has parameters.
        if "app_root_path" in scope and not scope.get("path_params"):
            limit, options, site = self._recipe
            self._guard = Guard.of(limit, options, site + scope["root_path"].removeprefix(scope["app_root_path"]))
        self._is_placed = True

    def _request_for_callbacks(self, scope: Scope) -> object:
        return scope

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if not self._is_placed:
            self._take_place(scope)
        guard = self._guard
        state = scope[STATE_KEY] = scope.get(STATE_KEY) or RateLimitState()
        scope.setdefault("state", {})["rate_limit"] = state

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] != "http.response.start" or state._shown is None:
                return send(message)
            message = {**message, "headers": state._shown._added_to(message.get("headers", ()))}
            return _settle_and_send(state, send, message) if state._unsettled else send(message)

        given = None
        if guard.gate in state._gates or (
            guard.has_questions and (given := await guard.ask_async(self._request_for_callbacks(scope))) is None
        ):
            return await self.app(scope, receive, send_with_headers)
        call = guard.gate._begin_check_scope(scope, given)
        verdict: Verdict = await finish(call) if isinstance(call, Pending) else call
        state._add(guard.gate, verdict)
        if verdict.delay:
            await asyncio.sleep(verdict.delay)
        if verdict:
            await self.app(scope, receive, send_with_headers)
        elif guard.on_refusal is not None:
            response = await call_and_await(guard.on_refusal, self._request_for_callbacks(scope), verdict)
            await response(scope, receive, send_with_headers)
        else:
            await _refuse(verdict, send)


async def _settle_and_send(state: RateLimitState, send: Send, start: Message) -> None:
    await state._settle_async(start["status"])
    await send(start)


async def _refuse(verdict: Verdict, send: Send) -> None:
    body = verdict.body.encode()
    headers = verdict._added_to([(b"content-length", b"%d" % len(body))])
    await send({"type": "http.response.start", "status": verdict.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": body})
