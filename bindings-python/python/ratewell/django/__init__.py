"""Django's middleware and view decorators, for WSGI and ASGI alike."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from asgiref.sync import iscoroutinefunction, markcoroutinefunction, sync_to_async
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase

from ratewell import ConfigError, Gate, Limit
from ratewell.adapter import Admin, EndpointLimit, EndpointOptions
from ratewell.adapter.views import Use, layers, mark_of, mark_wrapper, set_mark, use_of

from ._request import Joining, LimitedRequest, Refused
from ._routes import OWNER, Decorated
from ._site import Site

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "RateLimitMiddleware",
    "block",
    "block_async",
    "exempt",
    "limit",
    "override",
    "override_async",
    "reset",
    "reset_async",
    "top",
    "top_async",
    "usage",
    "usage_async",
]

Target = TypeVar("Target", bound=Callable[..., Any])


class RateLimitMiddleware:
    """Holds a site to the setting `RATEWELL`: a `Gate`, a `Policy`, a rate, or a dict of `limit` and options.

    Callbacks are given the request, and `on_refusal` returns a body or a response. Views find their
    `Passage` at `request.rate_limit`.
    """

    sync_capable = True
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        if getattr(settings, "RATEWELL", None) is None:
            raise ConfigError('the setting RATEWELL is missing; write one such as RATEWELL = "100/minute"')
        self._site = Site.for_middleware(type(self))
        self._get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        limited = LimitedRequest(self._site, request, True)
        if self._is_async:
            return self._respond_async(request, limited)
        try:
            refusal = limited.arrive()
            return limited.leave(self._get_response(request) if refusal is None else refusal)
        except BaseException:
            limited.passage.finish()
            raise

    async def _respond_async(self, request: HttpRequest, limited: LimitedRequest) -> Any:
        try:
            refusal = await limited.arrive_async()
            return await limited.leave_async(await self._get_response(request) if refusal is None else refusal)
        except BaseException:
            await limited.passage.finish_async()
            raise

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponseBase | None:
        return exception.response if isinstance(exception, Refused) else None


def limit(limit: Limit | None = None, **options: Unpack[EndpointOptions]) -> Callable[[Target], Target]:
    """Gives a view, a class of views or one of its methods its own limit in place of the site's.

    On another function that is given the request, it stops the request there.
    """
    own = EndpointLimit(limit, options)

    def decorate(target: Target) -> Target:
        if not inspect.isclass(target):
            return cast(Target, _wrap(target, own, iscoroutinefunction(target)))
        if not hasattr(target, "dispatch"):
            raise ConfigError(f"this decorates a function or a view class, not {target.__name__}")
        target.dispatch = _wrap(target.dispatch, own, getattr(target, "view_is_async", False))
        return cast(Target, target)

    return decorate


def exempt(target: Target) -> Target:
    """Lifts the site's limits from a view, a class of views or one of its methods."""
    Decorated.has_exemptions = True
    set_mark(target, OWNER, replace(mark_of(target, OWNER), is_exempt=True))
    return target


def _wrap(view: Callable[..., Any], limit: EndpointLimit, is_async: bool) -> Callable[..., Any]:
    use = use_of(limit, view, OWNER)
    Decorated.uses.add(use)

    @functools.wraps(view)
    def checked(*args: Any, **kwargs: Any) -> Any:
        request = _request_among(use, args, kwargs)
        with Joining(request) as (limited, is_own):
            refusal = limited.meet(use, request, is_own)
            response = view(*args, **kwargs) if refusal is None else refusal
            return limited.leave(response) if is_own else response

    @functools.wraps(view)
    async def checked_async(*args: Any, **kwargs: Any) -> Any:
        request = _request_among(use, args, kwargs)
        with Joining(request) as (limited, is_own):
            refusal = await sync_to_async(limited.meet)(use, request, is_own)
            response = await view(*args, **kwargs) if refusal is None else refusal
            return await limited.leave_async(response) if is_own else response

    wrapper = checked_async if is_async else checked
    mark_wrapper(wrapper, view, use, OWNER)
    # If django-ninja's decorator is an inner one, it holds the bare function and would never call the wrapper.
    operation = getattr(view, "_ninja_operation", None)
    if operation is not None and operation.view_func in layers(view):
        operation.view_func = wrapper
    return wrapper


def _request_among(use: Use, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for argument in (*args, *kwargs.values()):
        if isinstance(argument, HttpRequest) or isinstance(getattr(argument, "_request", None), HttpRequest):
            return argument
    raise ConfigError(f"{use.function} has a limit, so it must be given the request")


class _Sites(Admin):
    def __init__(self, most: int | None = None) -> None:
        self._most = most

    def _gates(self) -> Sequence[Gate]:
        sites = Site.all_in_force()[: self._most]
        for site in sites:
            site.routes_for(None).make_all()
        return list(dict.fromkeys(site.guard.gate for site in sites))


_serving, _all = _Sites(1), _Sites()
usage, usage_async = _serving.usage, _serving.usage_async
top, top_async = _serving.top, _serving.top_async
reset, reset_async = _all.reset, _all.reset_async
block, block_async = _all.block, _all.block_async
override, override_async = _all.override, _all.override_async
