"""The Flask extension."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

import flask

from ._extension import EndpointLimit, Extension
from ._guard import Callbacks, Guard, missing_headers
from ._state import STATE_KEY, RateLimitState
from ._types import Limit

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimit"]

Target = TypeVar("Target", bound=Callable[..., Any] | flask.Blueprint)

_MARK = "_ratewell"
"""The attribute of a view or a blueprint that holds each extension's `_Mark`."""


@dataclass(frozen=True)
class _Mark:
    is_exempt: bool = False
    wrapped: tuple[EndpointLimit, ...] = ()
    """The limits that calling the view applies."""
    pending: tuple[EndpointLimit, ...] = ()
    """The limits to apply before it."""


class RateLimit(Extension[flask.Flask]):
    """Holds a Flask app to `limit`: a `Gate`, a `Policy` or a rate. Without one, only `@limit` applies.

    It checks in a `before_request` hook, so after the hooks that the app has registered so far.
    Callbacks are given the request, and `on_refusal` returns what a view would. Views find their
    `RateLimitState` at `g.rate_limit`.
    """

    def limit(self, limit: Limit | None = None, **callbacks: Unpack[Callbacks]) -> Callable[[Target], Target]:
        """Gives a view, or each view of a blueprint, its own limit in place of the global one."""
        own = EndpointLimit(limit, callbacks)

        def decorate(target: Target) -> Target:
            earlier = getattr(target, _MARK, {}).get(self, _Mark())
            # If `route` was the inner decorator, the app holds the bare view and never calls the wrapper.
            self._mark(target, _Mark(wrapped=earlier.wrapped, pending=(own, *earlier.pending)))
            if isinstance(target, flask.Blueprint):
                return target
            view = cast(Callable[..., Any], target)

            @functools.wraps(view)
            def limited(*args: Any, **kwargs: Any) -> Any:
                app, request = flask.current_app._get_current_object(), flask.request  # type: ignore[attr-defined]
                endpoint, name = str(request.endpoint), getattr(view, "__name__", "")
                # The methods of a class-based view share an endpoint.
                endpoint += "" if endpoint.rpartition(".")[2] == name else f".{name}"
                state = request.environ.setdefault(STATE_KEY, RateLimitState())
                refusal = _check(app, request, state, own.guard_for(self._guard_of(app), endpoint, state))
                return app.ensure_sync(view)(*args, **kwargs) if refusal is None else refusal

            self._mark(limited, _Mark(wrapped=(own, *earlier.wrapped)))
            return cast(Target, limited)

        return decorate

    def exempt(self, target: Target) -> Target:
        """Lifts the app's limits from a view or a blueprint."""
        self._mark(target, _Mark(is_exempt=True))
        return target

    def _mark(self, target: object, mark: _Mark) -> None:
        # A new dict, as `functools.wraps` hands the old one on to wrappers.
        setattr(target, _MARK, {**getattr(target, _MARK, {}), self: mark})

    def _mark_for(self, app: flask.Flask, request: flask.Request) -> _Mark | None:
        """That of a class-based view's method, else of the view, else of the nearest blueprint."""
        endpoint = request.endpoint or ""
        targets: list[object] = [view := app.view_functions.get(endpoint)]
        if view_class := getattr(view, "view_class", None):
            fallback = getattr(view_class, "get", None) if request.method == "HEAD" else None
            targets.insert(0, getattr(view_class, request.method.lower(), fallback))
        if "." in endpoint:
            targets += map(app.blueprints.get, request.blueprints)
        for target in targets:
            mark: _Mark | None = getattr(target, _MARK, {}).get(self)
            if mark is not None:
                return mark
        return None

    def _install(self, app: flask.Flask, guard: Guard) -> None:
        # The proxies cost more than the check itself, so each hook goes through one, once.
        current_request: Callable[[], flask.Request] = flask.request._get_current_object  # type: ignore[attr-defined]
        current_g = flask.g._get_current_object

        def before_request() -> flask.Response | None:
            request = current_request()
            state = request.environ[STATE_KEY] = request.environ.get(STATE_KEY) or RateLimitState()
            current_g().rate_limit = state
            mark = self._mark_for(app, request)
            if mark is None:
                return _check(app, request, state, guard)
            if mark.is_exempt:
                return None
            # Flask answers OPTIONS without calling the view.
            coming = mark.pending + (() if request.method == "OPTIONS" and _is_automatic(request) else mark.wrapped)
            is_replaced = any(limit.enforces(request.method) for limit in coming)
            refusal = _check(app, request, state, guard, lifts_global_rule=is_replaced)
            for limit in mark.pending:
                refusal = refusal or _check(app, request, state, limit.guard_for(guard, str(request.endpoint), state))
            return refusal

        def after_request(response: flask.Response) -> flask.Response:
            state = current_request().environ.get(STATE_KEY)
            if state is not None:
                state._settle(response.status_code)
                for name, value in missing_headers(state, response.headers):
                    response.headers.add(name, value)
            return response

        app.before_request(before_request)
        app.after_request(after_request)
        app.extensions["ratewell"] = self


def _is_automatic(request: flask.Request) -> bool:
    return bool(getattr(request.url_rule, "provide_automatic_options", False))


def _check(
    app: flask.Flask, request: flask.Request, state: RateLimitState, guard: Guard, *, lifts_global_rule: bool = False
) -> flask.Response | None:
    def call(callback: Callable[..., Any], *arguments: Any) -> Any:
        return app.ensure_sync(callback)(*arguments)

    refusal = guard.check_environ(state, request, request.environ, None, call, lifts_global_rule=lifts_global_rule)
    if refusal is None:
        return None
    if guard.on_refusal is not None:
        answer = call(guard.on_refusal, request, refusal)
        is_bare_body = isinstance(answer, str | bytes | dict | list)
        return app.make_response((answer, refusal.status_code) if is_bare_body else answer)
    return app.response_class(refusal.body, refusal.status_code, refusal.headers)
