"""Django middleware, for WSGI and ASGI alike."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from ._errors import ConfigError
from ._guard import Guard, missing_headers
from ._native import Verdict
from ._state import STATE_KEY, RateLimitState
from ._waiting import finish

__all__ = ["RateLimitMiddleware"]


class RateLimitMiddleware:
    """Holds a site to the setting `RATEWELL`: a `Gate`, a `Policy`, a rate, or a dict of `limit` and options.

    Callbacks are given the request, and `on_refusal` returns a response. Views find their
    `RateLimitState` at `request.rate_limit`.
    """

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        setting = getattr(settings, "RATEWELL", None)
        if not setting:
            raise ConfigError('the setting RATEWELL is missing; write one such as RATEWELL = "100/minute"')
        options: Any = {**setting} if isinstance(setting, dict) else {"limit": setting}
        self._guard = Guard.for_middleware(options.pop("limit", None), options, __name__)
        self._get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        state = request.META.setdefault(STATE_KEY, RateLimitState())
        request.rate_limit = state  # type: ignore[attr-defined]
        if self._is_async:
            return self._respond_async(request, state)
        guard = self._guard
        refusal = guard.check_environ(state, request, request.META, request.path_info, _call)
        if refusal is None:
            response = self._get_response(request)
        else:
            response = _call(guard.on_refusal or _refuse, request, refusal)
        state._settle(response.status_code)
        return _with_headers(response, state)

    async def _respond_async(self, request: HttpRequest, state: RateLimitState) -> HttpResponseBase:
        guard, verdict = self._guard, None
        if guard.gate not in state._gates and (given := await guard.ask_async(request, _call_async)) is not None:
            verdict = await finish(guard.gate._begin_check_environ(request.META, request.path_info, given))
            state._add(guard.gate, verdict)
            if verdict.delay:
                await asyncio.sleep(verdict.delay)
        if verdict is None or verdict.allowed:
            response = await self._get_response(request)
        elif guard.on_refusal is None:
            response = _refuse(request, verdict)
        else:
            response = await _call_async(guard.on_refusal, request, verdict)
        await state._settle_async(response.status_code)
        return _with_headers(response, state)


def _call(callback: Callable[..., Any], *arguments: Any) -> Any:
    return (async_to_sync(callback) if iscoroutinefunction(callback) else callback)(*arguments)


async def _call_async(callback: Callable[..., Any], *arguments: Any) -> Any:
    # A plain function may use the ORM, as `request.user` does, and so must not run on the loop.
    answer = await (callback if iscoroutinefunction(callback) else sync_to_async(callback))(*arguments)
    return await answer if inspect.isawaitable(answer) else answer


def _refuse(_: HttpRequest, verdict: Verdict) -> HttpResponse:
    return HttpResponse(verdict.body.encode(), status=verdict.status_code, headers=dict(verdict.headers))


def _with_headers(response: HttpResponseBase, state: RateLimitState) -> HttpResponseBase:
    for name, value in missing_headers(state, response.items()):
        response[name] = value
    return response
