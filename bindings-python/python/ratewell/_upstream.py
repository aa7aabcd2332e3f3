"""Calling somebody else's API, and what the transports have in common. The rules are the core's."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from . import _family, _native
from ._errors import ConfigError, DeadlineExceeded
from ._native import Store, Turn, WaitOptions
from ._turns import Holding, served
from ._types import Cost, Key, Limit, Seconds
from ._waiting import on_thread

if TYPE_CHECKING:
    from typing_extensions import Self

R = TypeVar("R")


class _Scope(NamedTuple):
    given: tuple[Seconds | None, int | None, Key | None]
    options: WaitOptions

    def within(self, *given: Any) -> _Scope:
        """With the timeout, priority and group that are given in place of its own."""
        timeout, priority, group = (old if new is None else new for old, new in zip(self.given, given, strict=True))
        return _Scope((timeout, priority, group), WaitOptions(timeout, priority, group))  # type: ignore[arg-type]


_NO_SCOPE = _Scope((None, None, None), WaitOptions())
_scopes: ContextVar[Mapping[str, _Scope]] = ContextVar("ratewell_scopes", default=MappingProxyType({}))
"""By the upstream's name."""


class Upstream(_native.Upstream):
    """Somebody else's API. It learns the provider's limits from its answers, and paces calls to them.

    Give it to a transport of `ratewell.httpx`, `ratewell.requests` or `ratewell.aiohttp`, or use `turn`. What it
    learns is in the `store`, under its `name`. A `limit` of your own applies as well: to all its calls together, or to
    each key if `key` is given. `key` and `cost` replace the defaults, and may be functions of the client's request. A
    refused call is sent again up to `retries` times. No call waits longer than `timeout` in all.
    """

    _key: Key | Callable[[Any], Key | None] | None
    _cost: Cost | Callable[[Any], Cost | None] | None

    def __new__(
        cls,
        name: str,
        limit: Limit | None = None,
        store: Store | None = None,
        *,
        key: Key | Callable[[Any], Key | None] | None = None,
        cost: Cost | Callable[[Any], Cost | None] | None = None,
        retries: int = 2,
        timeout: Seconds | None = None,
    ) -> Self:
        _family.declare()
        self = super().__new__(cls, name, limit, store, key is not None, retries, timeout)
        self._key, self._cost = key, cost
        return self

    @contextlib.contextmanager
    def scope(
        self, *, priority: int | None = None, group: Key | None = None, timeout: Seconds | None = None
    ) -> Iterator[None]:
        """Sets how the calls made inside wait, also in the tasks started there. What it omits stays as it is."""
        token = _scopes.set({**_scopes.get(), self.name: self._scope().within(timeout, priority, group)})
        try:
            yield
        finally:
            _scopes.reset(token)

    def turn(
        self,
        key: Key | None = None,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int | None = None,
        group: Key | None = None,
    ) -> Turn:
        """Waits until the provider has room for a call with any client. Show the turn its response with `observe`.

        `key` stands for whatever the provider counts by. A call is one request, and a plain `cost` is its tokens.
        """
        return cast(Turn, self._turn(True, *self._settings(key, cost, timeout, priority, group)))

    def turn_async(
        self,
        key: Key | None = None,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int | None = None,
        group: Key | None = None,
    ) -> Holding[Turn]:
        """As `turn`, for `async with` or `await`."""
        return Holding(partial(self._turn, False, *self._settings(key, cost, timeout, priority, group)))

    async def reset_async(self) -> None:
        await on_thread(self.reset)

    def _scope(self) -> _Scope:
        return _scopes.get().get(self.name, _NO_SCOPE)

    def _settings(self, key: Key | None, cost: Cost | None, *waiting: Any) -> tuple[Key, Cost | None, WaitOptions]:
        if key is None:
            key = "default" if self._key is None or callable(self._key) else self._key
        if cost is None and not callable(self._cost):
            cost = self._cost
        return key, cost, self._scope().within(*waiting).options


class Transport(Generic[R]):
    """Sends a client's requests in their turns. A subclass says how that client's responses are handled."""

    def __init__(self, upstream: Upstream) -> None:
        if not isinstance(upstream, Upstream):
            raise ConfigError(f"a transport needs an Upstream, not {type(upstream).__name__}")
        self.upstream = upstream

    def _observe(self, turn: Turn, response: R) -> bool:
        raise NotImplementedError

    def _forbid_retry(self, response: R) -> None:
        """Keeps an SDK from retrying on top of the retries that have been made."""
        raise NotImplementedError

    def _release_with(self, response: R, turn: Turn) -> None:
        """Has the turn released when the response's body has ended."""
        raise NotImplementedError

    def _timeout(self, error: DeadlineExceeded, request: Any) -> DeadlineExceeded:
        """The error as one that the client's users take for a timeout."""
        return error

    def _first_turn(self, blocks: bool, request: Any, url: str, headers: Any, body: bytes | None) -> Any:
        api = self.upstream
        key = api._key(request) if callable(api._key) else api._key
        cost = api._cost(request) if callable(api._cost) else api._cost
        return api._turn_to_send(blocks, (url, headers, body or b""), key, cost, api._scope().options)

    def _is_final(self, turn: Turn, response: R, can_resend: bool) -> bool:
        if self._observe(turn, response):
            if not turn._should_retry:
                self._forbid_retry(response)
            elif can_resend:
                return False
        if turn._has_slots:
            self._release_with(response, turn)
        return True

    def _send(
        self, request: Any, parts: tuple[str, Any, bytes | None], send: Callable[[], R], close: Callable[[R], object]
    ) -> R:
        """`parts` has the URL, the headers and the body, which is `None` if it can be sent only once."""
        wait: Callable[[], Any] = partial(self._first_turn, True, request, *parts)
        while True:
            try:
                turn: Turn = wait()
            except DeadlineExceeded as error:
                raise self._timeout(error, request) from None
            if not turn._has_moved:
                try:
                    response = send()
                except BaseException:
                    turn.release()
                    raise
                if self._is_final(turn, response, parts[2] is not None):
                    return response
                close(response)
            wait = partial(turn._again, True)

    async def _send_async(
        self,
        request: Any,
        parts: tuple[str, Any, bytes | None],
        send: Callable[[], Awaitable[R]],
        close: Callable[[R], Awaitable[object]],
    ) -> R:
        wait: Callable[[], Any] = partial(self._first_turn, False, request, *parts)
        while True:
            try:
                turn: Turn = await served(wait)
            except DeadlineExceeded as error:
                raise self._timeout(error, request) from None
            if not turn._has_moved:
                try:
                    response = await send()
                except BaseException:
                    turn.release()
                    raise
                if self._is_final(turn, response, parts[2] is not None):
                    return response
                await close(response)
            wait = partial(turn._again, False)
