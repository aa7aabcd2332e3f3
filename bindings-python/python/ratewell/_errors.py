"""One class for each of the core's kinds of error. A refusal is a decision, never an error."""


class RatewellError(Exception):
    """The base of all Ratewell's errors."""

    is_transient: bool = False
    """Whether the same call may succeed later, as after an outage. False if a person must act first."""


class ConfigError(RatewellError, ValueError):
    """A config or an argument is invalid."""


class StoreError(RatewellError):
    """The store could not answer."""


class UnknownCode(StoreError):
    """The store's answer made no sense."""


class DeadlineExceeded(RatewellError, TimeoutError):
    """The caller's deadline passed, or would pass before the wait is over."""


class Cancelled(RatewellError):
    """The caller cancelled its context."""
