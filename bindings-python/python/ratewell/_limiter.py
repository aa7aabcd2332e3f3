"""Limits on keys of the caller's choosing. The blocking `take`, which must be fastest, is native."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from . import _family, _native
from ._hold import Holding, hold
from ._native import Context, Decision, Hold, Pending, Reservation, Standing, Store
from ._place import Place
from ._status import Status
from ._types import Cost, Key, Keys, Limit, Seconds
from ._waiting import block, finish, sleep, submit

if TYPE_CHECKING:
    from typing_extensions import Self


class Limiter(_native.Limiter):
    """One policy, or a stack of them that admits a take only if all do.

    `limit` is a `Policy`, a rate such as "10/second; 1000/day", or a list of those. With no `store`,
    the workers of one server share their counters. `name` names its unnamed policies, and limiters of one
    name count together. While the store is failing, `on_store_error` says what happens:
    "local", "allow", "deny" or "raise".
    """

    def __new__(
        cls, limit: Limit, store: Store | None = None, *, name: str | None = None, on_store_error: str = "local"
    ) -> Self:
        _family.declare()
        # A named limiter may be made for each call, and its name is all that identifies it.
        return super().__new__(cls, limit, store, name, on_store_error, Place.of_caller() if name is None else None)

    async def take_async(self, key: Keys, cost: Cost | None = None) -> Decision:
        """As `take`, without blocking."""
        # This is `finish`, spelled out to spare the commonest call a second coroutine.
        call = self._begin_take(key, cost)
        if not isinstance(call, Pending):
            return call
        try:
            await submit(call)
        except BaseException:
            call.withdraw()
            raise
        return call.result()

    def peek(self, key: Keys) -> Decision:
        """How `key` stands now, and whether a take would fit. Charges nothing."""
        return block(self._begin_peek(key))

    async def peek_async(self, key: Keys) -> Decision:
        return await finish(self._begin_peek(key))

    def usage(self, key: Keys) -> list[Decision]:
        """How `key` stands with each policy, in their order. Charges nothing."""
        return block(self._begin_usage(key))

    async def usage_async(self, key: Keys) -> list[Decision]:
        return await finish(self._begin_usage(key))

    def top(self, count: int = 20) -> list[Standing]:
        """Up to `count` keys that are refused or have used half of a limit, the busiest first. Charges nothing."""
        return self._top(count)

    async def top_async(self, count: int = 20) -> list[Standing]:
        return await asyncio.to_thread(self._top, count)

    def refund(self, key: Keys, cost: Cost | None = None) -> Decision:
        """Gives `cost` back to `key`, up to its capacity."""
        return block(self._begin_refund(key, cost))

    async def refund_async(self, key: Keys, cost: Cost | None = None) -> Decision:
        return await finish(self._begin_refund(key, cost))

    def reset(self, key: Keys) -> Decision:
        """Makes `key` as new, and lifts any block."""
        return block(self._begin_reset(key))

    async def reset_async(self, key: Keys) -> Decision:
        return await finish(self._begin_reset(key))

    def block(self, key: Keys, seconds: Seconds) -> Decision:
        """Refuses `key` for that long, or for as long as it is blocked already."""
        return block(self._begin_block(key, seconds))

    async def block_async(self, key: Keys, seconds: Seconds) -> Decision:
        return await finish(self._begin_block(key, seconds))

    def reserve(self, key: Keys, cost: Cost | None = None) -> Reservation:
        """Takes an estimate, to `settle` when the real cost is known."""
        return block(self._begin_reserve(key, cost))

    async def reserve_async(self, key: Keys, cost: Cost | None = None) -> Reservation:
        return await finish(self._begin_reserve(key, cost))

    def hold(self, key: Keys, cost: Cost | None = None, *, timeout: Seconds | None = None) -> Hold:
        """A reservation that also takes a slot of each concurrent policy, until the end of its `with`.

        With a `timeout` it waits that long for room. If there is none, the hold is refused, and so false.
        """
        return hold(_native.Waiter(self, key, cost, timeout))

    def hold_async(self, key: Keys, cost: Cost | None = None, *, timeout: Seconds | None = None) -> Holding:
        """As `hold`, without blocking: for `async with`, or to await."""
        return Holding(_native.Waiter(self, key, cost, timeout))

    def wait(self, key: Keys, cost: Cost | None = None, *, timeout: Seconds | None = None) -> Decision:
        """Sleeps until `cost` fits, takes it, and then sleeps out a leaky bucket's delay.

        Raises `DeadlineExceeded` at once, charging nothing, if that would take longer than `timeout`.
        Under a `ManualClock` it moves the clock in place of sleeping.
        """
        return _pace(_native.Pacer(self, key, cost, timeout), None)

    def wait_ctx(self, context: Context, key: Keys, cost: Cost | None = None) -> Decision:
        """As `wait`, until `context` is cancelled and with its deadline as the timeout."""
        Context.check(context)
        return _pace(_native.Pacer(self, key, cost, context.time_left), context)

    async def wait_async(self, key: Keys, cost: Cost | None = None, *, timeout: Seconds | None = None) -> Decision:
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
