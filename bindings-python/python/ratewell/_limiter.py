"""Limits on keys of the caller's choosing. The blocking `take`, which must be fastest, is native."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from . import _native
from ._native import Context, Decision, Reservation, Store
from ._server import calling_site
from ._status import Status
from ._types import Cost, Key, Limit, Seconds
from ._waiting import block, finish, sleep

if TYPE_CHECKING:
    from typing_extensions import Self


class Limiter(_native.Limiter):
    """One policy, or a stack of them that admits a take only if all do.

    `limit` is a `Policy`, a rate such as "10/second; 1000/day", or a list of those. With no `store`,
    the workers of one server share their counters. While the store is failing, `on_store_error` says
    what happens: "local", "allow", "deny" or "raise".
    """

    def __new__(cls, limit: Limit, store: Store | None = None, *, on_store_error: str = "local") -> Self:
        return super().__new__(cls, limit, store, on_store_error, calling_site())

    async def take_async(self, key: Key, cost: Cost | None = None) -> Decision:
        """As `take`, without blocking."""
        return await finish(self._begin_take(key, cost))

    def peek(self, key: Key) -> Decision:
        """How `key` stands now, and whether a take would fit. Charges nothing."""
        return block(self._begin_peek(key))

    async def peek_async(self, key: Key) -> Decision:
        return await finish(self._begin_peek(key))

    def refund(self, key: Key, cost: Cost | None = None) -> Decision:
        """Gives `cost` back to `key`, up to its capacity."""
        return block(self._begin_refund(key, cost))

    async def refund_async(self, key: Key, cost: Cost | None = None) -> Decision:
        return await finish(self._begin_refund(key, cost))

    def reset(self, key: Key) -> Decision:
        """Makes `key` as new, and lifts any block."""
        return block(self._begin_reset(key))

    async def reset_async(self, key: Key) -> Decision:
        return await finish(self._begin_reset(key))

    def block(self, key: Key, seconds: Seconds) -> Decision:
        """Refuses `key` for that long, or for as long as it is blocked already."""
        return block(self._begin_block(key, seconds))

    async def block_async(self, key: Key, seconds: Seconds) -> Decision:
        return await finish(self._begin_block(key, seconds))

    def reserve(self, key: Key, cost: Cost | None = None) -> Reservation:
        """Takes an estimate, to `settle` when the real cost is known."""
        return block(self._begin_reserve(key, cost))

    async def reserve_async(self, key: Key, cost: Cost | None = None) -> Reservation:
        return await finish(self._begin_reserve(key, cost))

    def wait(self, key: Key, cost: Cost | None = None, *, timeout: Seconds | None = None) -> Decision:
        """Sleeps until `cost` fits, takes it, and then sleeps out a leaky bucket's delay.

        Raises `DeadlineExceeded` at once, charging nothing, if that would take longer than `timeout`.
        Under a `ManualClock` it moves the clock in place of sleeping.
        """
        return _pace(_native.Pacer(self, key, cost, timeout), None)

    def wait_ctx(self, context: Context, key: Key, cost: Cost | None = None) -> Decision:
        """As `wait`, until `context` is cancelled and with its deadline as the timeout."""
        Context.check(context)
        return _pace(_native.Pacer(self, key, cost, context.time_left), context)

    async def wait_async(self, key: Key, cost: Cost | None = None, *, timeout: Seconds | None = None) -> Decision:
        pacer = _native.Pacer(self, key, cost, timeout)
        while True:
            seconds, decision = await finish(pacer.begin_attempt())
            await asyncio.sleep(seconds)
            if decision is not None:
                return decision


def _pace(pacer: _native.Pacer, context: Context | None) -> Decision:
    while True:
        seconds, decision = block(pacer.begin_attempt(), context)
        sleep(seconds, context)
        if decision is not None:
            return decision


class PeriodLimit(_native.PeriodLimit):
    """go-zero's: at most `quota` takes of a key in each period, which starts at the key's first take.

    With `align`, periods end on multiples of the period in `timezone`, or in the system's zone. On
    Redis it keeps go-zero's own counter at `key_prefix + key`. A store failure raises `StoreError`.
    """

    async def take_async(self, key: Key) -> Status:
        """As `take`, without blocking."""
        return await finish(self._begin_take(key))

    def peek(self, key: Key) -> Decision:
        """How `key` stands now. Counts nothing."""
        return block(self._begin_peek(key))

    async def peek_async(self, key: Key) -> Decision:
        return await finish(self._begin_peek(key))

    def reset(self, key: Key) -> Decision:
        """Makes `key` as new."""
        return block(self._begin_reset(key))

    async def reset_async(self, key: Key) -> Decision:
        return await finish(self._begin_reset(key))
