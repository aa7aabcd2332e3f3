"""Throttles for Django REST framework, which asks only for `allow_request`. They can be imported from the settings."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from django.conf import settings

from ratewell import ConfigError, Gate, Key, Limit, Policy, Request, extract_key
from ratewell.adapter import EndpointLimit, EndpointOptions
from ratewell.django._request import Joining
from ratewell.django._site import Site

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["AnonRateThrottle", "RateLimitThrottle", "ScopedRateThrottle", "UserRateThrottle", "throttle"]

_PERIODS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
"""The framework reads only a period's first letter."""
_NEVER_USED = ("cache", "timer", "wait", "throttle_success", "throttle_failure")
"""What the framework's throttles keep and read their history with."""
_CACHE_KEY = "ratewell.cache_key"


class RateLimitThrottle:
    """Holds each endpoint that it is on to `limit`, besides the site's. Subclass it, or call `throttle`.

    It counts in the store of the setting `RATEWELL`. Without a `key`, the client is the authenticated
    user, or else the address. Callbacks are given the framework's request.

    In place of a `limit` it takes a `scope` or a `rate`, with the methods of the framework's `SimpleRateThrottle`.
    """

    limit: ClassVar[Limit | None] = None
    options: ClassVar[EndpointOptions] = {}
    scope: str | None = None
    """The name of a rate in `DEFAULT_THROTTLE_RATES`. All views of one scope share a budget."""
    rate: str | None = None
    THROTTLE_RATES: ClassVar[Mapping[str, str | None] | None] = None
    cache_format = "throttle_%(scope)s_%(ident)s"
    num_requests: int | None
    duration: float | None
    _own: ClassVar[EndpointLimit | None] = None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls._makes_keys() and cls.options.get("key") is not None:
            raise ConfigError(f"{cls.__name__} has both a key and a get_cache_key or a get_ident; keep one")
        if cls.limit is not None or cls.options.get("policy") is not None:
            if cls._overrides("rate", "get_rate"):
                raise ConfigError(f"{cls.__name__} has both a limit and a rate; keep one")
            cls._own = EndpointLimit(cls.limit, cls._options(), _user)
        elif unused := [name for name in _NEVER_USED if hasattr(cls, name)]:
            raise ConfigError(f"{cls.__name__}.{unused[0]} would never be used; see RATEWELL's store and on_refusal")
        elif isinstance(cls.rate, str) and not cls._overrides("parse_rate"):
            _parse(cls.rate)

    def __init__(self) -> None:
        if self._own is None:
            if not self.rate:
                self.rate = self.get_rate()
            self.num_requests, self.duration = self.parse_rate(self.rate)

    def get_rate(self) -> str | None:
        """The rate of its scope. None lifts the limit."""
        if not self.scope:
            raise ConfigError(f'{type(self).__name__} needs a limit, such as limit = "100/minute", or a scope')
        usual = getattr(settings, "REST_FRAMEWORK", {}).get("DEFAULT_THROTTLE_RATES", {})
        rates: Mapping[str, str | None] = self.THROTTLE_RATES or usual
        if self.scope not in rates:
            raise ConfigError(f"DEFAULT_THROTTLE_RATES has no rate for the scope {self.scope!r}")
        return rates[self.scope]

    def parse_rate(self, rate: str | None) -> tuple[int | None, float | None]:
        """The number of requests, and the seconds that they are allowed in."""
        return (None, None) if rate is None else _parse(str(rate))

    def get_cache_key(self, request: Any, view: Any) -> Key | None:
        """The client. None lifts the limit from the request."""
        if not self._applies(request):
            return None
        return self.cache_format % {"scope": self.scope, "ident": _user(request) or self.get_ident(request)}

    def get_ident(self, request: Any) -> str:
        """The client's address, behind the `trusted_proxies` of `RATEWELL`."""
        setting = getattr(settings, "RATEWELL", None)
        given = setting if isinstance(setting, Mapping) else {"limit": setting}
        is_gates_own = isinstance(given.get("limit"), Gate) or Site.current().guard.gate.has_config
        if is_gates_own or given.get("client_ip_header") or given.get("ipv6_prefix"):
            raise ConfigError(
                "get_ident cannot follow a Gate, a config, client_ip_header or ipv6_prefix; "
                "in place of get_cache_key, give the throttle a key that returns None to count by address"
            )
        key = extract_key(Request.from_environ(request.META), "ip", trusted_proxies=given.get("trusted_proxies"))
        return key.removeprefix("ip:")

    @classmethod
    def limit_for(cls, throttle_scope: str | None) -> EndpointLimit | None:
        """Its limit on a view that has this `throttle_scope`, as far as that is known without a request."""
        return cls._own or cls()._limit()

    def allow_request(self, request: Any, view: Any) -> bool:
        limit = self._own or self._limit()
        if limit is None:
            return True
        if self._makes_keys():
            if (key := self.get_cache_key(request, view)) is None:
                return True
            # An empty key is a key too, and must not leave the request to its address.
            request.META[_CACHE_KEY] = str(key).strip() or "-"
        elif not self._applies(request):
            return True
        with Joining(request) as (limited, is_own):
            if is_own:
                finalize = view.finalize_response
                view.finalize_response = lambda *args, **kwargs: limited.leave(finalize(*args, **kwargs))
            # It raises, so that the throttles after it are not charged.
            limited.throttle(limit, request)
        return True

    def _applies(self, request: Any) -> bool:
        return True

    def _limit(self) -> EndpointLimit | None:
        kind: type = type(self)
        return None if self.rate is None else _limit_of_rate(kind, self.scope, self.num_requests, self.duration)

    @classmethod
    def _overrides(cls, *names: str) -> bool:
        return any(getattr(cls, name) is not getattr(RateLimitThrottle, name) for name in names)

    @classmethod
    def _makes_keys(cls) -> bool:
        base = RateLimitThrottle
        return cls.get_cache_key is not base.get_cache_key or cls.get_ident is not base.get_ident

    @classmethod
    def _options(cls) -> Mapping[str, Any]:
        if not cls._makes_keys():
            return cls.options
        return {**cls.options, "key": lambda request: request.META[_CACHE_KEY]}


def _user(request: Any) -> Key | None:
    user = request.user
    return str(user.pk) if user is not None and user.is_authenticated else None


class UserRateThrottle(RateLimitThrottle):
    """Holds each user, and anybody else by address, to the rate `user`."""

    scope = "user"


class AnonRateThrottle(RateLimitThrottle):
    """Holds those who have not logged in to the rate `anon`."""

    scope = "anon"

    def _applies(self, request: Any) -> bool:
        return _user(request) is None


class ScopedRateThrottle(RateLimitThrottle):
    """Holds a view to the rate that its `throttle_scope` names, if it has one."""

    scope_attr = "throttle_scope"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls._own is not None or cls._overrides("rate", "scope"):
            raise ConfigError(
                f"{cls.__name__} takes its rate from each view's {cls.scope_attr}; "
                "for a rate, a scope or a limit of its own, subclass UserRateThrottle"
            )

    def __init__(self) -> None:
        """Its rate is not known until it has a view."""

    @classmethod
    def limit_for(cls, throttle_scope: str | None) -> EndpointLimit | None:
        # A subclass's `get_rate` may need the request.
        if cls.scope_attr != "throttle_scope" or cls._overrides("get_rate"):
            return None
        scoped = cls()
        scoped._enter(throttle_scope)
        return scoped._limit()

    def allow_request(self, request: Any, view: Any) -> bool:
        self._enter(getattr(view, self.scope_attr, None))
        return super().allow_request(request, view)

    def _enter(self, scope: str | None) -> None:
        self.scope, self.rate = scope, None
        if scope:
            self.rate = self.get_rate()
            self.num_requests, self.duration = self.parse_rate(self.rate)


@functools.lru_cache(maxsize=1024)
def _parse(rate: str) -> tuple[int, int]:
    count, _, period = (part.strip() for part in rate.partition("/"))
    if not count.isdecimal() or period[:1] not in _PERIODS:
        raise ConfigError(f'the rate of a throttle must be such as "100/hour", not {rate!r}')
    return int(count), _PERIODS[period[0]]


@functools.cache
def _limit_of_rate(kind: Any, scope: str | None, count: int, seconds: float) -> EndpointLimit:
    try:
        policy = Policy.sliding_log(count, seconds)
    except ConfigError:
        # It is too long for a log.
        policy = Policy.sliding_window(count, seconds)
    usual_key = None if issubclass(kind, AnonRateThrottle) else _user
    return EndpointLimit(policy, {"name": scope or "throttle", **kind._options()}, usual_key)


def throttle(limit: Limit | None = None, **options: Unpack[EndpointOptions]) -> type[RateLimitThrottle]:
    """A class for `throttle_classes`."""
    if limit is None and options.get("policy") is None:
        raise ConfigError("a throttle needs a policy, a rate or a policy callback")
    return type("Throttle", (RateLimitThrottle,), {"limit": limit, "options": options})
