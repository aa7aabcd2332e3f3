"""A throttle for Django REST framework, which asks only for `allow_request`. It can be imported from the settings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from ratewell import ConfigError, Key, Limit
from ratewell.adapter import EndpointLimit, EndpointOptions
from ratewell.django._visit import Visit

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["RateLimitThrottle", "throttle"]


class RateLimitThrottle:
    """Holds each endpoint that it is on to `limit`, besides the site's. Subclass it, or call `throttle`.

    It counts in the store of the setting `RATEWELL`. Without a `key`, the client is the authenticated
    user, or else the address. Callbacks are given the framework's request.
    """

    limit: ClassVar[Limit | None] = None
    options: ClassVar[EndpointOptions] = {}
    endpoint_limit: ClassVar[EndpointLimit]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.limit is not None or cls.options.get("policy") is not None:
            cls.endpoint_limit = EndpointLimit(cls.limit, cls.options, _user)

    def allow_request(self, request: Any, view: Any) -> bool:
        if not hasattr(self, "endpoint_limit"):
            raise ConfigError(f'{type(self).__name__} needs a limit, such as limit = "100/minute"')
        with Visit.joined(request) as (visit, is_own):
            if is_own:
                finalize = view.finalize_response
                view.finalize_response = lambda *args, **kwargs: visit.leave(finalize(*args, **kwargs))
            # It raises, so that the throttles after it are not charged.
            visit.throttle(type(self), request)
        return True


def throttle(limit: Limit | None = None, **options: Unpack[EndpointOptions]) -> type[RateLimitThrottle]:
    """A class for `throttle_classes`."""
    if limit is None and options.get("policy") is None:
        raise ConfigError("a throttle needs a policy, a rate or a policy callback")
    return type("Throttle", (RateLimitThrottle,), {"limit": limit, "options": options})


def _user(request: Any) -> Key | None:
    user = request.user
    return str(user.pk) if user is not None and user.is_authenticated else None
