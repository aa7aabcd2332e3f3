"""Limits on keys of the caller's choosing. The blocking `take`, which must be fastest, is native."""

# mypy: no-warn-return-any

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from . import _family, _native
from ._native import Context, Decision, Hold, Reservation, Standing, Store
from ._place import Place
from ._status import Status
from ._turns import Holding, paced
from ._types import Cost, Key, Keys, Limit, Seconds
from ._waiting import block, finish, on_thread

if TYPE_CHECKING:
    from typing_extensions import Self

P = ParamSpec("P")
T = TypeVar("T")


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
        call = self._begin_take(key, cost)
        return call if isinstance(call, Decision) else await finish(call)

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
        return await on_thread(self._top, count)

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

    def override(
        self, key: str | int, limit: int | None, seconds: Seconds | None = None, policy: str | None = None
    ) -> list[Decision]:
        """Gives `key` another limit for that long, or with `None` ends that.

        `policy` names the policy, if there are several. Usage is kept, and is what it returns.
        """
        return block(self._begin_override(key, limit, seconds, policy))

    async def override_async(
        self, key: str | int, limit: int | None, seconds: Seconds | None = None, policy: str | None = None
    ) -> list[Decision]:
        return await finish(self._begin_override(key, limit, seconds, policy))

    def reserve(self, key: Keys, cost: Cost | None = None) -> Reservation:
        """Takes an estimate, to `settle` when the real cost is known."""
        return block(self._begin_reserve(key, cost))

    async def reserve_async(self, key: Keys, cost: Cost | None = None) -> Reservation:
        return await finish(self._begin_reserve(key, cost))

    def turn(
        self,
        key: Keys,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int = 0,
        group: Key | None = None,
    ) -> Hold:
        """Waits in the queue until `cost` fits, reserves it, and holds any slots until the end of its `with`.

        A higher `priority` goes first. Within one, groups take turns and share by cost, and within a `group` callers
        go in the order in which they came. Raises `DeadlineExceeded`, with nothing used, at the `timeout` or as soon
        as it is clear that the wait would pass it. Under a `ManualClock` it moves the clock in place of sleeping.
        """
        return self._join("turn", True, key, cost, timeout, priority, group)

    def turn_async(
        self,
        key: Keys,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int = 0,
        group: Key | None = None,
    ) -> Holding[Hold]:
        """As `turn`, without blocking: for `async with`, or to await."""
        return Holding(partial(self._join, "turn", False, key, cost, timeout, priority, group))

    def wait(
        self,
        key: Keys,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int = 0,
        group: Key | None = None,
    ) -> Decision:
        """As `turn`, for a call that holds no slot and is not settled."""
        return self._join("wait", True, key, cost, timeout, priority, group)

    def wait_ctx(
        self, context: Context, key: Keys, cost: Cost | None = None, *, priority: int = 0, group: Key | None = None
    ) -> Decision:
        """As `wait`, until `context` is cancelled and with its deadline as the timeout."""
        Context.check(context)
        return self._join("wait", True, key, cost, context.time_left, priority, group, context)

    async def wait_async(
        self,
        key: Keys,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int = 0,
        group: Key | None = None,
    ) -> Decision:
        """As `wait`, without blocking."""
        wait = self._join("wait", False, key, cost, timeout, priority, group)
        return wait if isinstance(wait, Decision) else await finish(wait)

    def hold(
        self,
        key: Keys,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int = 0,
        group: Key | None = None,
    ) -> Hold:
        """A reservation that also takes a slot of each concurrent policy, until the end of its `with`.

        With a `timeout` it waits that long, as `turn` does. If it gets no room, the hold is refused, and so false.
        """
        return self._join("hold", True, key, cost, 0 if timeout is None else timeout, priority, group)

    def hold_async(
        self,
        key: Keys,
        cost: Cost | None = None,
        timeout: Seconds | None = None,
        priority: int = 0,
        group: Key | None = None,
    ) -> Holding[Hold]:
        """As `hold`, without blocking: for `async with`, or to await."""
        return Holding(
            partial(self._join, "hold", False, key, cost, 0 if timeout is None else timeout, priority, group)
        )

    def paced(
        self,
        key: Keys | Callable[..., Keys],
        cost: Cost | Callable[..., Cost] | None = None,
        timeout: Seconds | Callable[..., Seconds | None] | None = None,
        priority: int | Callable[..., int] = 0,
        group: Key | Callable[..., Key | None] | None = None,
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Decorates a function, sync or async, so that each call waits for its `turn` and runs in it.

        Each setting may be a function, which is given the call's arguments.
        """
        settings = {"key": key, "cost": cost, "timeout": timeout, "priority": priority, "group": group}
        return lambda function: paced(function, self.turn, self.turn_async, settings)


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
