"""A gate with the app's callbacks."""

from __future__ import annotations

import contextlib
import inspect
import typing
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypedDict, TypeVar, cast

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
Caller: TypeAlias = Callable[..., Any]
"""Calls a callback with its arguments, in the framework's way."""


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


def call_plainly(callback: Callable[..., Any], *arguments: Any) -> Any:
    answer = callback(*arguments)
    # A coroutine is truthy, and would skip every request.
    if inspect.isawaitable(answer):
        raise ConfigError("a callback cannot be async here")
    return answer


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
        self._constants = {"cost": None if callable(cost) else cost}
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
        call: Caller = call_plainly,
        global_rule: GlobalRule | None = None,
        is_backed: bool = False,
    ) -> Verdict | None:
        """The request's refusal, if it is refused. The callbacks are given `subject`.

        If one of them fails, the request is counted without its answer, and the error is raised unless it is
        refused. `is_backed` says that another limit counts it then, so that this one need not.
        """
        if self.is_plain:
            verdict = passage.check(self.gate, request, None, None, None, global_rule)
            return None if verdict else verdict
        if passage.has_passed(self.gate):
            return None
        if global_rule == "until_rechecked":
            return self._check_by_address(passage, request, subject, call)
        answers, failure = dict(self._constants), None
        for name, callback in self._questions:
            try:
                answers[name] = call(callback, subject)
            except Exception as error:
                failure = failure or error
            if answers.pop("skip", False):
                passage.waive(self.gate)
                return None
        while True:
            if failure and is_backed and request.announced_method is None:
                raise failure
            try:
                verdict = passage.check(self.gate, request, global_rule=global_rule, **_usable(answers))
            except ConfigError as error:
                if not answers:
                    raise
                answers, failure = {}, failure or error
            else:
                return _conclude(verdict, failure, request)

    def _check_by_address(self, passage: Passage, request: Request, subject: object, call: Caller) -> Verdict | None:
        # The callback is asked again later, and whatever it raises then is raised.
        with contextlib.suppress(Exception):
            if "skip" in self.callbacks and call(self.callbacks["skip"], subject):
                return None
        verdict = passage.check(self.gate, request, global_rule="until_rechecked")
        return None if verdict else verdict

    async def check_async(
        self, passage: Passage, request: Request, subject: object, is_backed: bool = False
    ) -> Verdict | None:
        """As `check`, without blocking."""
        if passage.has_passed(self.gate):
            return None
        answers, failure = dict(self._constants), None
        for name, callback in self._questions:
            try:
                answers[name] = await call_and_await(callback, subject)
            except Exception as error:
                failure = failure or error
            if answers.pop("skip", False):
                return None
        while True:
            if failure and is_backed and request.announced_method is None:
                raise failure
            try:
                verdict = await passage.check_async(self.gate, request, **_usable(answers))
            except ConfigError as error:
                if not answers:
                    raise
                answers, failure = {}, failure or error
            else:
                return _conclude(verdict, failure, request)


_QUESTIONS = ("skip", "key", "policy", "cost")
_JSON_BUT_NO_KEY = (list, dict, float, bool, type(None))


def _usable(answers: dict[str, Any]) -> dict[str, Any]:
    """A key is often a field of the client's JSON. One of the wrong type is no key, so the address is counted."""
    key = answers.get("key")
    if isinstance(key, Mapping):
        answers["key"] = {name: each for name, each in key.items() if not isinstance(each, _JSON_BUT_NO_KEY)}
    elif isinstance(key, _JSON_BUT_NO_KEY):
        answers.pop("key", None)
    return answers


def _conclude(verdict: Verdict, failure: Exception | None, request: Request) -> Verdict | None:
    if not verdict:
        return verdict
    # A preflight has neither the body nor the credentials that callbacks expect.
    if failure and request.announced_method is None:
        raise failure
    return None


def _check_callbacks(callbacks: Mapping[str, Any]) -> None:
    for name, callback in callbacks.items():
        if name not in Callbacks.__annotations__:
            raise ConfigError(f"unknown option {name!r}; the callbacks are {', '.join(Callbacks.__annotations__)}")
        # An annotated type can be called, and would make a new key of every request.
        if typing.get_origin(callback) is Annotated:
            raise ConfigError(f"{name} must be a function of the request; only an endpoint's limit takes a dependency")
        if name != "cost" and callback is not None and not callable(callback):
            raise ConfigError(f"{name} must be a function of the request, not {type(callback).__name__}")
