"""A limit for single endpoints."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Iterable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from ratewell import ConfigError, Gate, Keys, Limit, MemoryStore, Policy

from .guard import Callback, Guard


class EndpointLimit:
    """A limit that each endpoint it is put on counts for itself, in the store of the app's gate."""

    def __init__(
        self, limit: Limit | None, options: Mapping[str, Any], usual_key: Callback[Keys | None] | None = None
    ) -> None:
        """If the limit has no `key` of its own, `usual_key` is asked where the app's gives nothing."""
        if limit is None and options.get("policy") is None:
            raise ConfigError("an endpoint's limit needs a policy, a rate or a policy callback")
        self._limit, self._callbacks, self._usual_key = [] if limit is None else limit, dict(options), usual_key
        self._name, methods = self._callbacks.pop("name", None), self._callbacks.pop("methods", None)
        self._methods = list(methods) if isinstance(methods, Iterable) and not isinstance(methods, str) else methods
        self._replaces = bool(self._callbacks.pop("replaces", True))
        self._guards: WeakKeyDictionary[Guard, dict[str, Guard]] = WeakKeyDictionary()
        # Mistakes are raised where they are written, not at the first request.
        self.guard_for(Guard(Gate([], store=MemoryStore(max_keys=1)), {}), "this endpoint")
        given = self._limit if isinstance(self._limit, Iterable) else [self._limit]
        settings = [each.settings for each in given if isinstance(each, Policy)]
        self.needs_response = any(each["success"] is not None or each["lease"] is not None for each in settings)
        """Whether it counts failures or holds slots."""

    def guard_for(self, parent: Guard, endpoint: str, number: int = 1) -> Guard:
        """Its guard on `endpoint`. The `number` tells it from the others there, whose policies may be equal."""
        name = endpoint if number == 1 else f"{endpoint} #{number}"
        guards = self._guards.get(parent) or self._guards.setdefault(parent, {})
        if name not in guards:
            inherited = {name: parent.callbacks[name] for name in parent.callbacks.keys() - {"policy", "cost"}}
            if usual := self._usual_key:
                inherited["key"] = partial(_first_answer, inherited["key"], usual) if "key" in inherited else usual
            gate = parent.gate.for_endpoint(name, self._limit, name=self._name, methods=self._methods)
            if self._callbacks.get("policy") is not None:
                parent.gate.expect_plans()
            guards.setdefault(name, Guard(gate, {**inherited, **self._callbacks}, self._replaces))
        return guards[name]


def _first_answer(first: Callback[Any], second: Callback[Any], subject: object) -> Any:
    def or_second(answer: object) -> object:
        return second(subject) if answer is None else answer

    async def later(answer: Awaitable[object]) -> object:
        return or_second(await answer)

    answer = first(subject)
    return later(answer) if inspect.isawaitable(answer) else or_second(answer)
