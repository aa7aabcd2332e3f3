"""Takes a request through an endpoint's limits. The core says what is next, and this asks the app and waits."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

from ratewell import ConfigError, Passage, Policy, Request, Verdict, _native, _waiting

Awaiter: TypeAlias = Callable[[Awaitable[Any]], Any]
"""Blocks on what an async callback gave, in the framework's way."""

_JSON_BUT_NO_KEY = (list, dict, float, bool)
_USUAL_ANSWERS = frozenset({str, int, bool, list, tuple, dict, Policy, type(None)})
"""Types that cannot be awaited. `inspect` takes longer to say so than the check takes."""
_FAILED = (False, True, False, None, None, None)


class Stage(IntEnum):
    """When a limit is checked."""

    ARRIVAL = 0
    LOGIN = 1
    """After the app has authenticated the request. Until then it is held by address, which limits failed logins."""
    HANDLER = 2
    """In a decorator's wrapper, on the limit's own schedule."""


class Asker(Protocol):
    """What a schedule needs of a `Guard`."""

    questions: dict[str, Callable[[Any], Any]]
    on_refusal: Callable[[Any, Verdict], Any] | None


class Refusal(NamedTuple):
    verdict: Verdict
    on_refusal: Callable[[Any, Verdict], Any] | None
    """That of the limit which refused."""


def refuse_to_await(answer: Awaitable[Any]) -> NoReturn:
    # A coroutine is truthy, and would skip every request. Left open, it would also warn from somewhere else.
    if inspect.iscoroutine(answer):
        answer.close()
    raise ConfigError("a callback cannot be async here")


class Schedule:
    """The limits of an endpoint, in levels from the handler's own out to the app's."""

    def __init__(self, *levels: Iterable[tuple[Asker, Stage]]) -> None:
        steps = [list(level) for level in levels]
        self._step = _native.Schedule(steps).step
        self._guards = [guard for level in steps for guard, _ in level]
        self.awaits_login = any(stage is Stage.LOGIN for level in steps for _, stage in level)

    def admit(
        self,
        passage: Passage,
        request: Request,
        subject: object,
        awaiter: Awaiter = refuse_to_await,
        stage: Stage = Stage.ARRIVAL,
        known: tuple[object, object] | None = None,
    ) -> Refusal | None:
        """Checks the limits of `stage`, and gives the refusal if there is one. The callbacks are given `subject`.

        `known` is a callback that has been asked already, and its answer.
        """
        if (outcome := self._step(passage, request, stage, 0)) is None:
            return None
        try:
            self._follow(outcome, passage, request, subject, stage, awaiter, known).send(None)
        except StopIteration as end:
            refusal: Refusal | None = end.value
            return refusal
        raise AssertionError("with an awaiter, nothing suspends")

    def begin(self, passage: Passage, request: Request, subject: object) -> Coroutine[Any, Any, Refusal | None] | None:
        """As `admit` on arrival, without blocking. It gives None if the request may go on at once."""
        outcome = self._step(passage, request, 0, 0)
        return None if outcome is None else self._follow(outcome, passage, request, subject, Stage.ARRIVAL, None, None)

    async def _follow(
        self,
        outcome: Any,
        passage: Passage,
        request: Request,
        subject: object,
        stage: Stage,
        awaiter: Awaiter | None,
        known: tuple[object, object] | None,
    ) -> Refusal | None:
        """With an `awaiter` it blocks, and never suspends."""
        index = 0
        failures: list[Exception] = []
        while outcome is not None:
            guard = self._guards[index]
            if outcome in ("ask", "ask_skip"):
                answers = await _ask(guard, outcome == "ask_skip", subject, awaiter, known, failures)
                try:
                    outcome = self._step(passage, request, stage, index, answers)
                except ConfigError as error:
                    failures.append(error)
                    outcome = self._step(passage, request, stage, index, _FAILED)
            elif outcome == "step":
                index += 1
                outcome = self._step(passage, request, stage, index)
            elif outcome == "fail":
                raise failures[0]
            elif isinstance(outcome, Verdict):
                return Refusal(outcome, guard.on_refusal)
            elif isinstance(outcome, float):
                await _sleep(outcome, awaiter)
                break
            elif isinstance(outcome, tuple):
                await _sleep(outcome[0], awaiter)
                outcome = self._step(passage, request, stage, index)
            else:
                outcome = await _waiting.finish(outcome) if awaiter is None else _waiting.block(outcome)
        return None


async def _sleep(seconds: float, awaiter: Awaiter | None) -> None:
    if awaiter is None:
        await asyncio.sleep(seconds)
    else:
        time.sleep(seconds)


async def _ask(
    guard: Asker,
    only_skip: bool,
    subject: object,
    awaiter: Awaiter | None,
    known: tuple[object, object] | None,
    failures: list[Exception],
) -> tuple[Any, ...]:
    """The callbacks' answers, as a step takes them."""
    said, has_failed = {}, False
    for name, callback in guard.questions.items():
        if only_skip and name != "skip":
            continue
        try:
            answer = known[1] if known and known[0] is callback else callback(subject)
            if type(answer) not in _USUAL_ANSWERS and inspect.isawaitable(answer):
                answer = await answer if awaiter is None else awaiter(answer)
        except Exception as error:
            failures.append(error)
            has_failed = True
            continue
        if name == "skip" and answer:
            return True, False, False, None, None, None
        said[name] = answer
    key, is_stray = said.get("key"), False
    if key is not None and type(key) is not str:
        key, is_stray = _without_strays(key)
    return False, has_failed, is_stray, key, said.get("policy"), said.get("cost")


def _without_strays(key: object) -> tuple[object, bool]:
    """A key is often a field of the client's JSON, and so may be of any of its types."""
    if not isinstance(key, Mapping):
        return (None, True) if isinstance(key, _JSON_BUT_NO_KEY) else (key, False)
    given = {name: each for name, each in key.items() if each is not None}
    usable = {name: each for name, each in given.items() if not isinstance(each, _JSON_BUT_NO_KEY)}
    return usable, len(usable) < len(given)
