"""A rate limiter that is right by default and stays up when Redis is down.

The adapters are `ratewell.flask`, `ratewell.fastapi`, `ratewell.django`, `ratewell.drf`, `ratewell.asgi` and
`ratewell.wsgi`. `ratewell.adapter` helps to write another. An `Upstream` has transports in `ratewell.httpx`,
`ratewell.requests` and `ratewell.aiohttp`.
"""

from ._controls import Controls
from ._errors import Cancelled, ConfigError, DeadlineExceeded, RatewellError, StoreError, UnknownCode
from ._gate import Gate, GateOptions
from ._limiter import Limiter, PeriodLimit
from ._metrics import metrics
from ._native import (
    VERSION,
    Context,
    Decision,
    Hold,
    ManualClock,
    MemoryStore,
    Policy,
    RedisStore,
    Request,
    Reservation,
    SharedStore,
    Standing,
    Store,
    Turn,
    Verdict,
    advance_all,
    extract_key,
    reset_all,
    set_enabled,
)
from ._passage import Passage
from ._place import Place
from ._status import Status
from ._types import Cost, Key, Keys, Limit, Seconds
from ._upstream import Upstream

__version__ = VERSION

__all__ = [
    "Cancelled",
    "ConfigError",
    "Context",
    "Controls",
    "Cost",
    "DeadlineExceeded",
    "Decision",
    "Gate",
    "GateOptions",
    "Hold",
    "Key",
    "Keys",
    "Limit",
    "Limiter",
    "ManualClock",
    "MemoryStore",
    "Passage",
    "PeriodLimit",
    "Place",
    "Policy",
    "RatewellError",
    "RedisStore",
    "Request",
    "Reservation",
    "Seconds",
    "SharedStore",
    "Standing",
    "Status",
    "Store",
    "StoreError",
    "Turn",
    "UnknownCode",
    "Upstream",
    "Verdict",
    "advance_all",
    "extract_key",
    "metrics",
    "reset_all",
    "set_enabled",
]
