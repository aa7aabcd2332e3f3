from enum import IntEnum


class Status(IntEnum):
    """How a take ended, with go-zero's numbers."""

    UNKNOWN = 0
    """Refused without being counted: the store failed under `on_store_error="deny"`."""
    ALLOWED = 1
    """Allowed, and something remains."""
    HIT_QUOTA = 2
    """Allowed, and nothing remains."""
    OVER_QUOTA = 3
    """Refused."""
