"""Limits that decorate views, as in Flask and Django, where the nearest replaces those further out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from ratewell import GlobalRule, Passage, Request, Verdict

from .endpoint import EndpointLimit
from .guard import Awaiter, Guard

_MARKS = "_ratewell"


class Use(NamedTuple):
    """A limit on one function."""

    limit: EndpointLimit
    function: str
    depth: int
    """1 for the function's innermost limit."""


class Uses:
    """The functions that each living limit decorates. Some are decorated during a request, so on any thread."""

    def __init__(self) -> None:
        self._by_limit: WeakKeyDictionary[EndpointLimit, set[tuple[str, int]]] = WeakKeyDictionary()

    def __bool__(self) -> bool:
        return bool(self._by_limit)

    def add(self, use: Use) -> None:
        self._by_limit.setdefault(use.limit, set()).add((use.function, use.depth))

    def all(self) -> set[Use]:
        # `keyrefs` and `copy` each take their snapshot in one step.
        limits = filter(None, (reference() for reference in self._by_limit.keyrefs()))
        return {Use(limit, *use) for limit in limits for use in self._by_limit[limit].copy()}


@dataclass(frozen=True)
class Mark:
    """What decorators have said of a function or a group of views. `functools.wraps` hands it outwards."""

    is_exempt: bool = False
    wrapped: tuple[Use, ...] = ()
    """The limits that calling the function applies, outermost first."""
    pending: tuple[EndpointLimit, ...] = ()
    """The limits to apply before it, as their wrappers are not what the router holds."""
    outermost: int = 0
    """The `id` of the wrapper that wrote this."""
    exposed: int = 0
    """How many of `wrapped` that wrapper reaches with no other decorator in between."""


def mark_of(target: object, owner: object) -> Mark:
    """The mark that the decorators of `owner` left on `target`."""
    mark: Mark = getattr(target, _MARKS, {}).get(owner, _UNMARKED)
    is_behind_another = mark.exposed and mark.outermost != id(target)
    return replace(mark, exposed=0) if is_behind_another else mark


_UNMARKED = Mark()


def set_mark(target: object, owner: object, mark: Mark) -> None:
    # A new dict, as the old one may also be a wrapped function's or a base class's.
    setattr(target, _MARKS, {**getattr(target, _MARKS, {}), owner: mark})


def use_of(limit: EndpointLimit, view: object, owner: object) -> Use:
    return Use(limit, getattr(view, "__name__", ""), len(mark_of(view, owner).wrapped) + 1)


def mark_wrapper(wrapper: object, view: object, use: Use, owner: object) -> None:
    inner = mark_of(view, owner)
    set_mark(wrapper, owner, Mark(inner.is_exempt, (use, *inner.wrapped), (), id(wrapper), inner.exposed + 1))


def layers(view: object) -> Iterator[object]:
    """`view`, and each function that it wraps."""
    while view is not None:
        yield view
        view = getattr(view, "__wrapped__", None)


class HelperCalls:
    """A request's calls of limited functions that are no views.

    Each call has a passage of its own, so that it is charged every time, and a later refusal gives nothing back.
    """

    def __init__(self) -> None:
        self.latest = Passage()
        self._next_inner: tuple[str, int] | None = None

    def passage_for(self, use: Use, of_request: Passage) -> Passage:
        if use.limit.needs_response:
            return of_request
        # The limits that are stacked on one function are all or nothing.
        if (use.function, use.depth) != self._next_inner:
            self.latest = Passage()
        self._next_inner = (use.function, use.depth - 1)
        return self.latest


class Stage(IntEnum):
    """When a limit is checked."""

    ON_ARRIVAL = auto()
    AFTER_AUTHENTICATION = auto()
    """Until then the request is held to it by address, so that failed logins are limited."""
    IN_WRAPPER = auto()


class Step(NamedTuple):
    guard: Guard
    stage: Stage


Refusal: TypeAlias = tuple[Guard, Verdict]


class Plan:
    """The limits that requests of one method meet on one endpoint, in levels from the view's own to the app's."""

    def __init__(
        self, method: str, levels: Iterable[list[Step]], app: Step | None, guards: dict[Use, Guard | None]
    ) -> None:
        own = [level for level in levels if level]
        self.is_plain = app is not None and app.stage is Stage.ON_ARRIVAL and not own
        """Whether there is only the app's limit."""
        self._levels: list[tuple[list[tuple[Guard, Stage, bool]], bool]] = []
        """Each level's steps, with whether they can refuse, and whether any further out can."""
        is_backed = False
        for level in reversed(own if app is None else [*own, [app]]):
            steps = [(guard, stage, guard.gate.enforces(method)) for guard, stage in level]
            self._levels.insert(0, (steps, is_backed))
            is_backed = is_backed or any(enforces for _, _, enforces in steps)
        self.awaits_authentication = any(
            stage is Stage.AFTER_AUTHENTICATION for steps, _ in self._levels for _, stage, _ in steps
        )
        self._app = app and app.guard
        self.guards = guards
        """The guard for each wrapper, or None where the view is exempt from it."""

    def admit(
        self, passage: Passage, stage: Stage | None, request: Request, subject: object, awaiter: Awaiter
    ) -> Refusal | None:
        """Checks the limits of `stage`, or of all stages, and gives the first refusal."""
        rule: GlobalRule = "applies"
        failure = None
        for steps, is_backed in self._levels:
            level_rule = rule
            for guard, own_stage, enforces in steps:
                if stage is not None and own_stage > stage:
                    rule = "until_replaced" if enforces and rule == "applies" else rule
                    if own_stage is Stage.AFTER_AUTHENTICATION:
                        verdict = guard.check(passage, request, subject, awaiter, "until_rechecked")
                        if verdict is not None:
                            return guard, verdict
                    continue
                # A config's routes apply whatever the view's own limits.
                if stage in (None, own_stage) and (level_rule != "lifted" or guard is self._app):
                    try:
                        verdict = guard.check(passage, request, subject, awaiter, level_rule, is_backed)
                        if verdict is not None:
                            return guard, verdict
                    except Exception as error:
                        # The limits further out must still count the request.
                        failure = failure or error
                if enforces and passage.has_passed(guard.gate):
                    rule = "lifted"
        if failure is not None:
            raise failure
        return None
