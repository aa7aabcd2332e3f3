"""One request's way through its limits."""

from __future__ import annotations

import time

from . import _native
from ._native import Gate, Pending, Request, Verdict
from ._types import Cost, Keys, Limit
from ._waiting import block, finish


class Passage(_native.Passage):
    """One request's way through its limits, and its standing for the handler.

    An adapter makes one for each request, calls `check` for each gate, `respond` when the status is
    known, and `finish` when the response has ended. A handler uses `decision`, `report`, `settle` and
    `reset`.
    """

    __slots__ = ()

    def check(
        self,
        gate: Gate,
        request: Request,
        key: Keys | None = None,
        policy: Limit | None = None,
        cost: Cost | None = None,
    ) -> Verdict:
        """Charges `request` to `gate`, once however often it is called, and sleeps out any delay.

        A refusal gives back what earlier gates charged. `key` stands in for the request's own, and
        `policy` for the gate's global rule.
        """
        return _waited_out(_native.check(False, gate, self, request, key, policy, cost))

    async def check_async(
        self,
        gate: Gate,
        request: Request,
        key: Keys | None = None,
        policy: Limit | None = None,
        cost: Cost | None = None,
    ) -> Verdict:
        """As `check`, without blocking."""
        return await _waited_out_async(_native.check(False, gate, self, request, key, policy, cost))

    def admit(
        self,
        gate: Gate,
        request: Request,
        key: Keys | None = None,
        policy: Limit | None = None,
        cost: Cost | None = None,
    ) -> Verdict | Pending[Verdict] | None:
        """Begins a check, and never blocks. None lets the request go on, and anything else is for `wait_out`."""
        begun = _native.check(False, gate, self, request, key, policy, cost)
        return begun if isinstance(begun, Pending) or not begun or begun.delay else None

    def wait_out(self, holdup: Verdict | Pending[Verdict]) -> Verdict | None:
        """Ends a check that `admit` began, and gives the request's refusal if it is refused."""
        verdict = _waited_out(holdup)
        return None if verdict else verdict

    async def wait_out_async(self, holdup: Verdict | Pending[Verdict]) -> Verdict | None:
        """As `wait_out`, without blocking."""
        verdict = await _waited_out_async(holdup)
        return None if verdict else verdict


def _waited_out(call: Verdict | Pending[Verdict]) -> Verdict:
    verdict = block(call)
    if verdict.delay:
        time.sleep(verdict.delay)
    return verdict


async def _waited_out_async(call: Verdict | Pending[Verdict]) -> Verdict:
    verdict = await finish(call)
    if verdict.delay:
        import asyncio

        await asyncio.sleep(verdict.delay)
    return verdict
