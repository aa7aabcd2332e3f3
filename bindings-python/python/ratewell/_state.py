"""What the gates that one request has passed made of it."""

from __future__ import annotations

from ._native import Decision, Gate, Verdict

STATE_KEY = "ratewell.rate_limit"
"""Where the state is kept in an environ or a scope."""


class RateLimitState:
    """A request's standing, for its handler."""

    __slots__ = ("_endpoint_limits", "_gates", "_shown", "_success", "_unsettled")

    def __init__(self) -> None:
        self._gates: list[Gate] = []
        self._shown: Verdict | None = None
        self._unsettled: tuple[Verdict, ...] = ()
        self._success: bool | None = None
        self._endpoint_limits = 0

    @property
    def decision(self) -> Decision | None:
        """The tightest decision on the request, or None if no policy applied."""
        return None if self._shown is None else self._shown.decision

    def report(self, success: bool) -> None:
        """Tells the policies that count only failures how the request went, whatever its status."""
        self._success = bool(success)

    def _add(self, gate: Gate, verdict: Verdict) -> None:
        self._gates.append(gate)
        if self._shown is None or verdict._outranks(self._shown):
            self._shown = verdict
        if verdict.needs_settling:
            self._unsettled += (verdict,)

    def _settle(self, status: int) -> None:
        for verdict in self._unsettled:
            verdict.settle(status, self._success)

    async def _settle_async(self, status: int) -> None:
        for verdict in self._unsettled:
            await verdict.settle_async(status, self._success)
