"""One request's way through its limits."""

from __future__ import annotations

import asyncio
import time

from . import _native
from ._native import Gate, Pending, Request, Verdict
from ._types import Cost, GlobalRule, Keys, Limit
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
        global_rule: GlobalRule | None = None,
    ) -> Verdict:
        """Charges `request` to `gate`, once however often it is called, and sleeps out any delay.

        A refusal gives back what earlier gates charged. `key` stands in for the request's own, and
        `policy` for the gate's global rule.
        """
        call = self._begin_check(gate, request, key, policy, cost, global_rule)
        verdict = block(call)
        if verdict.delay:
            time.sleep(verdict.delay)
        return verdict

    async def check_async(
        self,
        gate: Gate,
        request: Request,
        key: Keys | None = None,
        policy: Limit | None = None,
        cost: Cost | None = None,
        global_rule: GlobalRule | None = None,
    ) -> Verdict:
        """As `check`, without blocking."""
        call = self._begin_check(gate, request, key, policy, cost, global_rule)
        verdict: Verdict = await finish(call) if isinstance(call, Pending) else call
        if verdict.delay:
            await asyncio.sleep(verdict.delay)
        return verdict

    def waive(self, gate: Gate) -> None:
        """Gives back what `gate` charged for the time being, as the request turns out not to need it."""
        block(self._begin_waive(gate))
