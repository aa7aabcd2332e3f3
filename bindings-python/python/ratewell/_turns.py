"""Waiting for a turn under asyncio, and functions that wait for theirs. The queue is the core's."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from typing import Any, TypeVar

from ._native import Hold, Pending, Turn, Waiter
from ._waiting import finish

T = TypeVar("T")
H = TypeVar("H", Hold, Turn)


async def served(begin: Callable[[], T | Pending[T] | Waiter[T]]) -> T:
    return await finish(begin())


class Holding(Coroutine[Any, Any, H]):
    """A hold or a turn that has yet to be taken. It is a whole coroutine, as `create_task` takes no other awaitable."""

    __slots__ = ("_held", "_taking")

    def __init__(self, begin: Callable[[], H | Pending[H] | Waiter[H]]) -> None:
        self._taking: Coroutine[Any, Any, H] = served(begin)

    def __await__(self) -> Generator[Any, None, H]:
        return self._taking.__await__()

    def send(self, value: Any, /) -> Any:
        return self._taking.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._taking.throw(*exception)

    def close(self) -> None:
        self._taking.close()

    async def __aenter__(self) -> H:
        self._held: H = await self._taking
        return self._held

    async def __aexit__(self, *exception: object) -> None:
        await self._held.release_async()


def paced(
    function: Callable[..., Any],
    turn: Callable[..., Hold],
    turn_async: Callable[..., Holding[Hold]],
    settings: dict[str, Any],
) -> Callable[..., Any]:
    """`function`, with each call made in a turn. A generator's turn lasts until it ends."""
    import inspect  # It is slow to import, and most programs pace no function.

    def settings_for(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return {name: value(*args, **kwargs) if callable(value) else value for name, value in settings.items()}

    def call(*args: Any, **kwargs: Any) -> Any:
        with turn(**settings_for(*args, **kwargs)):
            return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        async with turn_async(**settings_for(*args, **kwargs)):
            return await function(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with turn(**settings_for(*args, **kwargs)):
            return (yield from function(*args, **kwargs))

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with turn_async(**settings_for(*args, **kwargs)), contextlib.aclosing(function(*args, **kwargs)) as items:
            async for item in items:
                yield item

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.iscoroutinefunction, call_async),
        (inspect.isasyncgenfunction, generate_async),
        (inspect.isgeneratorfunction, generate),
    ]
    return functools.wraps(function)(next((wrapper for is_kind, wrapper in kinds if is_kind(function)), call))
