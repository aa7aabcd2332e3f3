"""The Flask extension."""

from __future__ import annotations

import functools
from collections.abc import Callable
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
"""The attribute of a view or a blueprint that says, for each extension, what it has been decorated with."""
_Mark = tuple[EndpointLimit, ...] | None
"""The limits to apply before the view, which may have others wrapped around it. None is an exemption."""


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
            earlier = getattr(target, _MARK, {}).get(self) or ()
            # If `route` was the inner decorator, the app holds the bare view and never calls the wrapper.
            self._mark(target, (own, *earlier))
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

            self._mark(limited, ())
            return cast(Target, limited)

        return decorate

    def exempt(self, target: Target) -> Target:
        """Lifts the app's limits from a view or a blueprint."""
        self._mark(target, None)
        return target

    def _mark(self, target: object, mark: _Mark) -> None:
        # A new dict, as `functools.wraps` hands the old one on to wrappers.
        setattr(target, _MARK, {**getattr(target, _MARK, {}), self: mark})

    def _install(self, app: flask.Flask, guard: Guard) -> None:
        # The proxies cost more than the check itself, so each hook goes through one, once.
        current_request: Callable[[], flask.Request] = flask.request._get_current_object  # type: ignore[attr-defined]
        current_g = flask.g._get_current_object

        def before_request() -> flask.Response | None:
            request = current_request()
            state = request.environ[STATE_KEY] = request.environ.get(STATE_KEY) or RateLimitState()
            current_g().rate_limit = state
            endpoint = request.endpoint
            marks = getattr(app.view_functions.get(endpoint or ""), _MARK, {})
            if self not in marks and endpoint and "." in endpoint:
                around = (getattr(app.blueprints.get(name), _MARK, {}) for name in request.blueprints)
                marks = next((marks for marks in around if self in marks), {})
            # Flask answers OPTIONS without calling the view.
            if self not in marks or (request.method == "OPTIONS" and marks[self] == () and _is_automatic(request)):
                return _check(app, request, state, guard)
            if marks[self] is None:
                return None
            refusal = _check(app, request, state, guard, lifts_global_rule=True)
            for limit in marks[self]:
                refusal = refusal or _check(app, request, state, limit.guard_for(guard, str(endpoint), state))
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
        return app.make_response(call(guard.on_refusal, request, refusal))
    return app.response_class(refusal.body, refusal.status_code, refusal.headers)
