"""What the adapters are made of, for those who write their own. It needs only Ratewell's public API."""

from .admin import Admin
from .endpoint import EndpointLimit
from .extension import Extension
from .guard import STATE_KEY, Callbacks, EndpointOptions, Guard, Options, Rules
from .response import FinishingIterable, as_body, refusal_status

__all__ = [
    "STATE_KEY",
    "Admin",
    "Callbacks",
    "EndpointLimit",
    "EndpointOptions",
    "Extension",
    "FinishingIterable",
    "Guard",
    "Options",
    "Rules",
    "as_body",
    "refusal_status",
]
