"""Django's responses: the one to a request that is refused, and streams that hold a slot."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator
from typing import Any, cast

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import get_callable, get_resolver

from ratewell import ConfigError, Passage, RatewellError, Verdict
from ratewell.adapter import FinishingIterable, Guard, as_body, refusal_status
from ratewell.adapter.guard import Awaiter, call_and_block

from ._views import Handler


class TooManyRequests(RatewellError):
    """What the URLconf's `handler429` is given."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.body)
        self.verdict = verdict


def usual_response(verdict: Verdict) -> HttpResponse:
    return HttpResponse(verdict.body.encode(), status=verdict.status_code, headers=dict(verdict.headers))


def own_response(
    request: HttpRequest, subject: object, guard: Guard, verdict: Verdict, awaiter: Awaiter
) -> HttpResponseBase | None:
    """What `on_refusal` makes of a refusal, or else the URLconf's `handler429`."""
    handler = getattr(get_resolver(getattr(request, "urlconf", None)).urlconf_module, "handler429", None)
    if guard.on_refusal is not None:
        answer = call_and_block(guard.on_refusal, subject, verdict, awaiter=awaiter)
    elif handler is not None and verdict.status_code == 429:
        answer = call_and_block(get_callable(handler), request, TooManyRequests(verdict), awaiter=awaiter)
    else:
        return None
    if answer is None:
        return None
    # A response of Django REST framework's can be rendered only by its view.
    is_unrendered = hasattr(answer, "data") and not hasattr(answer, "accepted_renderer")
    if written := as_body(answer.data if is_unrendered else answer):
        status = answer.status_code if is_unrendered else None
        answer = HttpResponse(written[0], content_type=written[1], status=status)
    if not isinstance(answer, HttpResponseBase):
        raise ConfigError(f"on_refusal must return a body or a response, not {type(answer).__name__}")
    answer.status_code = refusal_status(answer.status_code, verdict)
    return answer.render() if hasattr(answer, "render") else answer


def api_error(subject: Any, handler: Handler | None, verdict: Verdict) -> HttpResponseBase | None:
    """What the exception handlers of Django REST framework or django-ninja make of a refusal in one of their views."""
    if verdict.status_code != 429:
        return None
    headers = dict(verdict.headers)
    wait = int(headers["Retry-After"]) if headers.get("Retry-After", "").isdigit() else None
    if view := getattr(subject, "parser_context", {}).get("view"):
        from rest_framework.exceptions import Throttled

        error = Throttled(detail=verdict.body)
        error.wait = wait
        if headers.get("Content-Type") == "application/json":
            error.detail = json.loads(verdict.body)
        response = type(view).finalize_response(view, subject, view.handle_exception(error)).render()
    elif handler is not None and handler.operation is not None:
        import ninja.errors

        response = handler.operation.api.on_exception(subject, ninja.errors.Throttled(wait))
    else:
        return None
    response.status_code = refusal_status(response.status_code, verdict)
    return cast(HttpResponseBase, response)


def finish_after_stream(response: Any, passage: Passage) -> None:
    stream = response.streaming_content
    response.streaming_content = (_AsyncStream if response.is_async else FinishingIterable)(stream, passage)


class _AsyncStream:
    """Django calls `close` on a stream that has one, also when the client has left."""

    def __init__(self, body: AsyncIterator[bytes], passage: Passage) -> None:
        self._body, self._passage, self.close = body, passage, passage.finish

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._body:
                yield chunk
        finally:
            await self._passage.finish_async()
