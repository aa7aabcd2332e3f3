"""A request's way through a Django site."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Sequence
from typing import Any, NoReturn

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.core.exceptions import PermissionDenied
from django.core.handlers.exception import response_for_exception
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from ratewell import ConfigError, Passage, Request
from ratewell.adapter import STATE_KEY, EndpointLimit, Refusal, Schedule, Stage
from ratewell.adapter.guard import awaited
from ratewell.adapter.views import HelperCalls, Use

from ._logins import current_passage
from ._refusal import api_error, exposing, finish_after_stream, own_response, usual_response
from ._routes import Route, Routes
from ._site import Site

_REQUEST_KEY = "ratewell.django"


class Refused(PermissionDenied):
    """Stops a request where a response cannot be returned. Where no middleware of ours sees it, it is a 403."""

    def __init__(self, response: HttpResponseBase) -> None:
        self.response = response


class LimitedRequest:
    is_invalid = False
    _calls: HelperCalls | None = None
    _aliases: Sequence[str] = ()
    _waiting: Schedule | None = None
    """The schedule whose limits wait for the view to authenticate the request."""
    _refusal: HttpResponseBase | None = None
    """The response that was raised, which must be sent whatever the view's framework made of that."""

    def __init__(self, site: Site, request: HttpRequest, has_middleware: bool) -> None:
        environ = request.META
        self.passage: Passage = environ.get(STATE_KEY) or environ.setdefault(STATE_KEY, Passage())
        request.rate_limit = self.passage  # type: ignore[attr-defined]
        current_passage.set(self.passage)
        environ[_REQUEST_KEY], site.has_served = self, True
        self._site, self._request, self._has_middleware = site, request, has_middleware

    def _described(self) -> Request:
        request = self._request
        scope = getattr(request, "scope", None)
        return Request.from_environ(request.META, request.path_info, self._aliases, request.method, scope)

    def arrive(self) -> HttpResponseBase | None:
        """Checks the limits that need not wait, and gives the response if one refuses."""
        request, described = self._request, self._described()
        if self._site.is_sure_without_resolving(request):
            refusal = self._site.guard.alone.admit(self.passage, described, request, _await)
        else:
            method = described.announced_method or request.method or ""
            route, self._aliases = self._routes().resolve(request.path_info, method)
            refusal = self._begin(route, request)
        return refusal and self._refuse(refusal)

    async def arrive_async(self) -> HttpResponseBase | None:
        request, guard = self._request, self._site.guard
        # Callbacks and URL converters may use the ORM, as `request.user` does, and so must not run on the loop.
        if guard.has_callbacks or not self._site.is_sure_without_resolving(request):
            return await sync_to_async(self.arrive)()
        admission = guard.alone.begin(self.passage, self._described(), request)
        refusal = None if admission is None else await admission
        return refusal and await sync_to_async(self._refuse)(refusal)

    def _begin(self, route: Route, subject: object) -> Refusal | None:
        if route.handler is not None and route.schedule.awaits_login:
            route.handler.call_after_authentication(_after_authentication)
            self._waiting = route.schedule
        if route.handler is not None and route.handler.operation is not None and route.guards:
            route.handler.call_when_invalid(_note_invalid)
        return self._admit(route.schedule, self.passage, subject)

    def _count_invalid(self) -> HttpResponseBase | None:
        """Holds a request that is not valid to the limits round its handler, unless that has run."""
        guards = filter(None, self._route().guards.values())
        unmet = [guard for guard in guards if not self.passage.has_passed(guard.gate)]
        for guard in unmet:
            # A callback may rely on a valid request. Such a request has been counted all the same.
            with contextlib.suppress(Exception):
                if refusal := self._admit(guard.alone, self.passage, self._request):
                    return self._refuse(refusal)
        if unmet:
            self.passage.settle_unserved()
        return None

    def _admit(
        self, schedule: Schedule, passage: Passage, subject: object, stage: Stage = Stage.ARRIVAL
    ) -> Refusal | None:
        return schedule.admit(passage, self._described(), subject, _await, stage)

    def _refuse(self, refusal: Refusal) -> HttpResponseBase:
        try:
            response = own_response(self._request, self._request, refusal, _await) or usual_response(refusal.verdict)
        except Exception as error:
            response = response_for_exception(self._request, error)
        return exposing(self._request, self._with_cors(response), refusal.verdict)

    def _with_cors(self, response: HttpResponseBase) -> HttpResponseBase:
        # The middleware would answer a preflight itself, with a success.
        if self._site.inner_cors is None or self._described().announced_method is not None:
            return response
        with_cors: HttpResponseBase = self._site.inner_cors(lambda _: response)(self._request)
        return with_cors

    def _routes(self) -> Routes:
        return self._site.routes_for(getattr(self._request, "urlconf", None))

    def _route(self) -> Route:
        return self._routes().route_of(self._request.resolver_match, self._request.method or "", self._has_middleware)

    def meet(self, use: Use, subject: Any, is_first: bool) -> HttpResponseBase | None:
        """Checks a decorator's limit where it stands, and gives the response if it refuses."""
        route, match = self._route(), self._request.resolver_match
        refusal = self._begin(route, subject) if is_first else None
        function = use.function
        # `method_decorator` leaves the mark from trying the decorator out, and decorates the method at each call.
        if use not in route.guards and use._replace(function="dummy") in route.guards:
            use = use._replace(function="dummy")
        is_view, passage = use in route.guards, self.passage
        if not is_view:
            self._calls = self._calls or HelperCalls()
            passage = self._calls.passage_for(use, passage)
        guard = route.guards[use] if is_view else self._routes().helper_guard(route.endpoint, use)
        if refusal is None and guard is not None:
            refusal = self._admit(guard.alone, passage, subject)
        if refusal is None:
            return None
        # An async class's `dispatch` must give an awaitable, and a stream of django-ninja's an iterator.
        operation = route.handler and route.handler.operation
        can_return = match is None or (is_view and not getattr(operation, "stream_format", None))
        if function == "dispatch" and match is not None and iscoroutinefunction(match.func):
            can_return = not self._has_middleware
        if can_return:
            return self._answer(refusal, subject)
        self._stop(refusal, subject)

    def throttle(self, limit: EndpointLimit, subject: Any) -> None:
        routes, request = self._routes(), self._request
        route = routes.route_of(request.resolver_match, request.method or "", self._has_middleware)
        if refusal := self._admit(routes.throttle_guard(route, limit).alone, self.passage, subject):
            self._stop(refusal, subject)

    def _answer(self, refusal: Refusal, subject: Any) -> HttpResponseBase:
        """The response to a request that has got as far as its view."""
        response = own_response(self._request, subject, refusal, _await)
        if response is None and refusal.on_refusal is None:
            response = api_error(subject, self._route().handler, refusal.verdict)
        return exposing(self._request, response or usual_response(refusal.verdict), refusal.verdict)

    def _stop(self, refusal: Refusal, subject: Any) -> NoReturn:
        self._refusal = self._answer(refusal, subject)
        raise Refused(self._refusal)

    def leave(self, response: Any) -> Any:
        """Settles by the response, adds the headers, and holds any slots until it has been sent."""
        if self.is_invalid:
            response = self._count_invalid() or response
        response = self._final(response)
        if self.passage.needs_status:
            self.passage.respond(response.status_code)
        if self._add_headers(response):
            self.passage.finish()
        return response

    async def leave_async(self, response: Any) -> Any:
        if self.is_invalid:
            response = await sync_to_async(self._count_invalid)() or response
        response = self._final(response)
        if self.passage.needs_status:
            await self.passage.respond_async(response.status_code)
        if self._add_headers(response):
            await self.passage.finish_async()
        return response

    def _final(self, response: Any) -> Any:
        if self._refusal is not None and response is not self._refusal:
            return self._with_cors(self._refusal)
        if not isinstance(response, HttpResponseBase) and (self.passage.needs_status or self.passage.holds_slots):
            raise ConfigError("this limit needs the response; add ratewell.django.RateLimitMiddleware to MIDDLEWARE")
        return response

    def _add_headers(self, response: Any) -> bool:
        """Adds the headers, hands any slots to a stream, and says whether slots are left to release."""
        # The request refers to this object, and this cycle would keep it until the collector runs.
        self._request.META.pop(_REQUEST_KEY, None)
        if isinstance(response, HttpResponseBase):
            passages = [self.passage] if self._calls is None else [self.passage, self._calls.latest]
            # A helper's refusal is shown before the limits that let the request in.
            for passage in passages[::-1] if self._refusal is not None else passages:
                # Only the names count, and Django is slow to give the values.
                for name, value in passage.headers_missing_from([(own, "") for own in response.headers]):
                    response.headers[name] = value
        holds_slots = self.passage.holds_slots
        if holds_slots and isinstance(response, StreamingHttpResponse):
            finish_after_stream(response, self.passage)
            return False
        return holds_slots


class Joining:
    """Gives the request with its limits, and whether it is the caller's own to end, as no middleware began it."""

    __slots__ = ("_is_own", "_limited")

    def __init__(self, subject: Any) -> None:
        request = getattr(subject, "_request", subject)
        begun: LimitedRequest | None = request.META.get(_REQUEST_KEY)
        self._limited, self._is_own = begun or LimitedRequest(Site.current(), request, False), begun is None

    def __enter__(self) -> tuple[LimitedRequest, bool]:
        return self._limited, self._is_own

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None and self._is_own:
            self._limited.passage.finish()


def _after_authentication(subject: Any) -> None:
    limited: LimitedRequest | None = subject.META.get(_REQUEST_KEY)
    if limited is not None and (schedule := limited._waiting) is not None:
        limited._waiting = None
        if refusal := limited._admit(schedule, limited.passage, subject, Stage.LOGIN):
            limited._stop(refusal, subject)


def _note_invalid(request: HttpRequest) -> None:
    if limited := request.META.get(_REQUEST_KEY):
        limited.is_invalid = True


def _await(answer: Awaitable[Any]) -> Any:
    return async_to_sync(awaited)(answer)
