"""A gate with the app's callbacks."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeAlias, TypedDict, TypeVar, cast

from ratewell import (
    ConfigError,
    Cost,
    Gate,
    GateOptions,
    GlobalRule,
    Keys,
    Limit,
    Passage,
    Place,
    Policy,
    Request,
    Verdict,
)

if TYPE_CHECKING:
    from typing_extensions import Self

STATE_KEY = "ratewell.rate_limit"
"""Where a request's passage is kept in an environ or a scope, so that all its adapters use the one."""

T = TypeVar("T")
Callback: TypeAlias = Callable[[Any], T | Awaitable[T]]
Rules: TypeAlias = Gate | Mapping[str, Any] | Limit
Awaiter: TypeAlias = Callable[[Awaitable[Any]], Any]
"""Blocks on what an async callback gave, in the framework's way."""

_QUESTIONS = ("skip", "key", "policy", "cost")
_JSON_BUT_NO_KEY = (list, dict, float, bool, type(None))
_USUAL_ANSWERS = frozenset({str, int, bool, list, tuple, dict, Policy, type(None)})
"""Types that cannot be awaited. `inspect` takes longer to say so than the check takes."""


class Callbacks(TypedDict, total=False):
    """Each is given the framework's request. If one raises, the request is counted and the error is the app's."""

    skip: Callback[bool] | None
    """True lifts the limit from the request."""
    key: Callback[Keys | None] | None
    """The client, such as the authenticated user. None leaves it to the policy."""
    policy: Callback[Limit | None] | None
    """The client's plan, in place of the global rule. None keeps that rule."""
    cost: Callback[Cost | None] | Cost | None
    on_refusal: Callable[[Any, Verdict], Any] | None
    """Makes the refusal's response or its body, to which the limit's headers are added."""


class Options(Callbacks, GateOptions, total=False):
    """What an adapter takes besides its limit."""


class EndpointOptions(Callbacks, total=False):
    """What an endpoint's limit takes."""

    name: str | None
    """Names its unnamed policies. Endpoints that use one name share its counters."""
    methods: str | Iterable[str] | None
    """The HTTP methods that it applies to."""


def _refuse_to_await(answer: Awaitable[Any]) -> NoReturn:
    # A coroutine is truthy, and would skip every request. Left open, it would also warn from somewhere else.
    if inspect.iscoroutine(answer):
        answer.close()
    raise ConfigError("a callback cannot be async here")


def call_and_block(callback: Callable[..., Any], *arguments: Any, awaiter: Awaiter = _refuse_to_await) -> Any:
    answer = callback(*arguments)
    return awaiter(answer) if inspect.isawaitable(answer) else answer


async def awaited(answer: Awaitable[T]) -> T:
    """For an `Awaiter` whose framework runs only coroutine functions."""
    return await answer


async def call_and_await(callback: Callable[..., Any], *arguments: Any) -> Any:
    answer = callback(*arguments)
    return await answer if inspect.isawaitable(answer) else answer


class Guard:
    """Asks the app's callbacks about a request, and takes it through a gate with their answers."""

    def __init__(self, gate: Gate, callbacks: Mapping[str, Any]) -> None:
        _check_callbacks(callbacks)
        self.gate = gate
        self.callbacks = {name: callback for name, callback in callbacks.items() if callback is not None}
        self.on_refusal = self.callbacks.get("on_refusal")
        self._questions = [(name, self.callbacks[name]) for name in _QUESTIONS if callable(self.callbacks.get(name))]
        cost = self.callbacks.get("cost")
        self._answers_unasked = {"key": None, "policy": None, "cost": None if callable(cost) else cost}
        if "policy" in self.callbacks:
            gate.expect_plans()
        self.has_questions = bool(self._questions)
        """Whether a check calls the app."""
        self.is_plain = not self.callbacks.keys() - {"on_refusal"}
        """Whether a check is no more than the passage's."""

    @classmethod
    def of(cls, rules: Rules | None, options: Options, place: Place | None = None) -> Self:
        """The guard of a whole app. Without `rules`, only plans and endpoints are limited."""
        settings = {name: value for name, value in options.items() if name in GateOptions.__annotations__}
        callbacks = {name: value for name, value in options.items() if name not in settings}
        if not isinstance(rules, Gate):
            return cls(Gate([] if rules is None else rules, place=place, **cast(GateOptions, settings)), callbacks)
        if settings:
            raise ConfigError(f"{', '.join(settings)} must be given to the Gate, which has settings of its own")
        return cls(rules, callbacks)

    @classmethod
    def for_middleware(cls, rules: Rules | None, options: Options, place: Place | None = None) -> Self:
        """As `of`, where there are no endpoints, so that having no limit is a mistake."""
        if rules is None and options.get("policy") is None:
            raise ConfigError('the middleware needs a limit, such as "100/minute", or a policy callback')
        return cls.of(rules, options, place)

    def check(
        self,
        passage: Passage,
        request: Request,
        subject: object,
        awaiter: Awaiter = _refuse_to_await,
        global_rule: GlobalRule | None = None,
        is_backed: bool = False,
        key: Any = None,
    ) -> Verdict | None:
        """The request's refusal, if it is refused. The callbacks are given `subject`.

        If one of them fails, the request is counted without its answer, and the error is raised unless it is
        refused. `is_backed` says that another limit counts it then, so that this one need not. `key` is what
        the `key` callback gave, if it has been asked already.
        """
        if self.is_plain:
            holdup = passage.admit(self.gate, request, None, None, None, global_rule)
            return None if holdup is None else passage.wait_out(holdup)
        try:
            self.check_async(passage, request, subject, awaiter, global_rule, is_backed, key).send(None)
        except StopIteration as end:
            refusal: Verdict | None = end.value
            return refusal
        raise AssertionError("a check that has an awaiter never suspends")

    async def check_async(
        self,
        passage: Passage,
        request: Request,
        subject: object,
        awaiter: Awaiter | None = None,
        global_rule: GlobalRule | None = None,
        is_backed: bool = False,
        key: Any = None,
    ) -> Verdict | None:
        """As `check`, without blocking. With an `awaiter` it does block, which is how `check` runs it."""
        if passage.has_passed(self.gate):
            return None
        answers, questions, failure = self._answers_unasked.copy(), self._questions, None
        is_by_address = global_rule == "until_rechecked"
        if is_by_address:
            answers["cost"], questions = None, [each for each in questions if each[0] == "skip"]
        for name, callback in questions:
            try:
                answer = callback(subject) if key is None or name != "key" else key
                if type(answer) not in _USUAL_ANSWERS and inspect.isawaitable(answer):
                    answer = await answer if awaiter is None else awaiter(answer)
            except Exception as error:
                # Before a recheck, the callback is asked again later, and whatever it raises then is raised.
                failure = None if is_by_address else failure or error
                continue
            if name != "skip":
                answers[name] = answer
            elif answer:
                if not is_by_address:
                    await passage.waive_async(self.gate) if awaiter is None else passage.waive(self.gate)
                return None
        key, policy, cost = answers.values()
        if type(key) is not str:
            key = _usable(key)
        while True:
            if failure and is_backed and request.announced_method is None:
                raise failure
            try:
                holdup = passage.admit(self.gate, request, key, policy, cost, global_rule)
                break
            except ConfigError as error:
                if key is None and policy is None and cost is None:
                    raise
                key, policy, cost, failure = None, None, None, failure or error
        if holdup is not None:
            refusal = await passage.wait_out_async(holdup) if awaiter is None else passage.wait_out(holdup)
            if refusal is not None:
                return refusal
        # A preflight has neither the body nor the credentials that callbacks expect.
        if failure and request.announced_method is None:
            raise failure
        return None


def _usable(key: Any) -> Any:
    """A key is often a field of the client's JSON. One of the wrong type is no key, so the address is counted."""
    if key is not None and isinstance(key, Mapping):
        return {name: each for name, each in key.items() if not isinstance(each, _JSON_BUT_NO_KEY)}
    return None if isinstance(key, _JSON_BUT_NO_KEY) else key


def _check_callbacks(callbacks: Mapping[str, Any]) -> None:
    for name, callback in callbacks.items():
        if name not in Callbacks.__annotations__:
            raise ConfigError(f"unknown option {name!r}; the callbacks are {', '.join(Callbacks.__annotations__)}")
        # An annotated type can be called, and would make a new key of every request.
        if typing.get_origin(callback) is Annotated:
            raise ConfigError(f"{name} must be a function of the request; only an endpoint's limit takes a dependency")
        if name != "cost" and callback is not None and not callable(callback):
            raise ConfigError(f"{name} must be a function of the request, not {type(callback).__name__}")
