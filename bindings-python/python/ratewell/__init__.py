"""A rate limiter that is right by default and stays up when Redis is down.

The adapters are `ratewell.flask`, `ratewell.fastapi`, `ratewell.django`, `ratewell.asgi` and `ratewell.wsgi`.
"""

from ._errors import Cancelled, ConfigError, DeadlineExceeded, RatewellError, StoreError, UnknownCode
from ._gate import Gate
from ._limiter import Limiter, PeriodLimit
from ._metrics import metrics
from ._native import (
    VERSION,
    Context,
    Decision,
    ManualClock,
    MemoryStore,
    Policy,
    RedisStore,
    Request,
    Reservation,
    SharedStore,
    Store,
    Verdict,
    extract_key,
    set_enabled,
)
from ._state import RateLimitState
from ._status import Status

__version__ = VERSION

__all__ = [
    "Cancelled",
    "ConfigError",
    "Context",
    "DeadlineExceeded",
    "Decision",
    "Gate",
    "Limiter",
    "ManualClock",
    "MemoryStore",
    "PeriodLimit",
    "Policy",
    "RateLimitState",
    "RatewellError",
    "RedisStore",
    "Request",
    "Reservation",
    "SharedStore",
    "Status",
    "Store",
    "StoreError",
    "UnknownCode",
    "Verdict",
    "extract_key",
    "metrics",
    "set_enabled",
]
