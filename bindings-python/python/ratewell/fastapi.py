"""The FastAPI extension: the ASGI middleware, and a dependency for single endpoints."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Depends, FastAPI, Request, Response, params
from fastapi.openapi.models import HTTPBase
from fastapi.requests import HTTPConnection
from fastapi.security.base import SecurityBase

from ._extension import EndpointLimit, Extension
from ._guard import Guard, call_and_await
from ._native import Verdict
from ._state import STATE_KEY, RateLimitState
from ._types import Limit
from ._waiting import finish
from .asgi import App, RateLimitMiddleware, Scope

__all__ = ["RateLimit"]

_TOO_MANY_REQUESTS = {
    "description": "Too Many Requests",
    "headers": {"Retry-After": {"description": "Seconds to wait", "schema": {"type": "integer"}}},
}


class RateLimit(Extension[FastAPI]):
    """Holds a FastAPI app to `limit`: a `Gate`, a `Policy` or a rate. Without one, only `limit()` applies.

    Callbacks are given the request, and `on_refusal` returns a response. Handlers find their
    `RateLimitState` at `request.state.rate_limit`.
    """

    def limit(self, limit: Limit | None = None, **callbacks: Any) -> Callable[..., Awaitable[RateLimitState]]:
        """A dependency that holds each endpoint it is on to its own limit, besides the app's.

        `key`, `policy`, `cost` and `skip` may each be a `Depends(...)`, such as the app's own
        authentication. Its value is the request's `RateLimitState`.
        """
        dependencies = {name: value for name, value in callbacks.items() if isinstance(value, params.Depends)}
        own = EndpointLimit(limit, {**callbacks, **{name: _dependency_reader(name) for name in dependencies}})

        async def use_with_depends(*, request: HTTPConnection, **values: Any) -> RateLimitState:
            scope = request.scope
            if scope["type"] != "http":
                return RateLimitState()
            parent = self._guard_of(request.app)
            state: RateLimitState = scope[STATE_KEY]
            guard = own.guard_for(parent, _endpoint_name(scope), state)
            scope[_VALUES_KEY] = values
            if (given := await guard.ask_async(request)) is not None:
                verdict = await finish(guard.gate._begin_check_scope(scope, given))
                state._add(guard.gate, verdict)
                if not verdict:
                    raise _Refused(guard, verdict)
                if verdict.delay:
                    await asyncio.sleep(verdict.delay)
            return state

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [inspect.Parameter("request", keyword, annotation=HTTPConnection)]
        for name, dependency in {"_": Depends(_MARKER), **dependencies}.items():
            parameters.append(inspect.Parameter(name, keyword, default=dependency))
        use_with_depends.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return use_with_depends

    def _install(self, app: FastAPI, guard: Guard) -> None:
        def middleware(inner: App) -> App:
            # By start-up the app may have replaced its `openapi`.
            _document_refusals(app)
            return _Middleware(inner, guard)

        app.add_middleware(middleware)
        app.add_exception_handler(_Refused, _answer_refusal)
        _document_refusals(app)


class _Middleware(RateLimitMiddleware):
    def __init__(self, app: App, guard: Guard) -> None:
        self.app, self._guard, self._is_placed = app, guard, True

    def _request_for_callbacks(self, scope: Scope) -> Request:
        return Request(scope)


_VALUES_KEY = "ratewell.dependencies"


def _dependency_reader(name: str) -> Callable[[Request], Any]:
    return lambda request: request.scope[_VALUES_KEY][name]


def _endpoint_name(scope: Scope) -> str:
    route, handler = scope["route"], scope["endpoint"]
    methods = ",".join(sorted(route.methods))
    # A route's path lacks the prefix that its router was included under. The request shows that, unless
    # it has parameters, which a client could vary. Then the handler stands for it.
    if scope["path_params"].keys() - route.param_convertors.keys():
        name = f"{getattr(handler, '__module__', '')}.{getattr(handler, '__qualname__', route.name)}"
        return f"{methods} {route.path} ({name})"
    path = scope["path"].removeprefix(scope.get("root_path", ""))
    own_part = re.search(route.path_regex.pattern.removeprefix("^"), path)
    return f"{methods} {path[: own_part.start()] if own_part else ''}{route.path}"


class _Refused(Exception):
    def __init__(self, guard: Guard, verdict: Verdict) -> None:
        self.guard, self.verdict = guard, verdict


async def _answer_refusal(request: Request, refused: Exception) -> Response:
    assert isinstance(refused, _Refused)
    if refused.guard.on_refusal is None:
        # The middleware adds the headers.
        return Response(refused.verdict.body, refused.verdict.status_code)
    response: Response = await call_and_await(refused.guard.on_refusal, request, refused.verdict)
    return response


class _Marker(SecurityBase):
    """A dependency cannot declare a response, but a security scheme leaves its name on each operation."""

    model = HTTPBase(scheme="ratewell")
    scheme_name = "ratewell.limited"

    async def __call__(self) -> None:
        return None


_MARKER = _Marker()


def _document_refusals(app: FastAPI) -> None:
    """Makes the app's schema show a 429 where it would show the marker."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        schema = generate()
        schemes = schema.get("components", {}).get("securitySchemes", {})
        if schemes.pop(_MARKER.scheme_name, None) is None:
            return schema
        if not schemes:
            del schema["components"]["securitySchemes"]
        for operation in (operation for path in schema["paths"].values() for operation in path.values()):
            security = operation.get("security", []) if isinstance(operation, dict) else []
            others = [requirement for requirement in security if _MARKER.scheme_name not in requirement]
            if others != security:
                operation["responses"].setdefault("429", _TOO_MANY_REQUESTS)
                del operation["security"]
                operation.update({"security": others} if others else {})
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
