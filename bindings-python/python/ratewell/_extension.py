"""What the Flask and FastAPI extensions share: `init_app`, and limits on single endpoints."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast
from weakref import WeakKeyDictionary

from ._errors import ConfigError
from ._gate import Gate
from ._guard import Guard, Options, Rules, check_callbacks
from ._server import calling_site
from ._state import RateLimitState
from ._types import Limit

if TYPE_CHECKING:
    from typing_extensions import Unpack

App = TypeVar("App")


class Extension(ABC, Generic[App]):
    def __init__(self, app: App | None = None, limit: Rules | None = None, **options: Unpack[Options]) -> None:
        if app is not None and not callable(app):
            app, limit = None, cast(Rules, app)
        self._rules, self._options = limit, options
        self._guards: WeakKeyDictionary[App, Guard] = WeakKeyDictionary()
        if app is not None:
            self.init_app(app)

    def init_app(self, app: App, limit: Rules | None = None, **options: Unpack[Options]) -> None:
        """Limits `app`. Apps share no counters unless they are given one gate or store."""
        if app in self._guards:
            raise ConfigError("this RateLimit is on this app already")
        rules = self._rules if limit is None else limit
        self._guards[app] = Guard.of(rules, {**self._options, **options}, calling_site())
        self._install(app, self._guards[app])

    @abstractmethod
    def _install(self, app: App, guard: Guard) -> None: ...

    def _guard_of(self, app: App) -> Guard:
        if app not in self._guards:
            raise ConfigError("an endpoint has a limit, but its RateLimit was not given this app; call init_app(app)")
        return self._guards[app]


class EndpointLimit:
    """A limit that each endpoint it is put on counts for itself, in the store of the app's gate."""

    def __init__(self, limit: Limit | None, callbacks: Mapping[str, Any]) -> None:
        if limit is None and callbacks.get("policy") is None:
            raise ConfigError("an endpoint's limit needs a policy, a rate or a policy callback")
        self._limit, self._callbacks = [] if limit is None else limit, callbacks
        # Mistakes are raised where they are written, not at the first request.
        self.enforces = Gate._made_at(None, [], {})._for_endpoint("", self._limit)._enforces
        check_callbacks(callbacks)
        self._guards: WeakKeyDictionary[Guard, dict[str, Guard]] = WeakKeyDictionary()

    def guard_for(self, parent: Guard, endpoint: str, state: RateLimitState) -> Guard:
        state._endpoint_limits += 1
        # Two limits on one endpoint may have equal numbers and different keys.
        name = endpoint if state._endpoint_limits == 1 else f"{endpoint} #{state._endpoint_limits}"
        guards = self._guards.setdefault(parent, {})
        if name not in guards:
            inherited = {name: parent.callbacks.get(name) for name in ("key", "skip", "on_refusal")}
            guards[name] = Guard(parent.gate._for_endpoint(name, self._limit), {**inherited, **self._callbacks})
        return guards[name]
