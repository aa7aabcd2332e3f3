"""Looking at a client, and stepping in, through a gate or an adapter's object."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ._errors import ConfigError
from ._native import Decision, Gate, Standing
from ._types import Keys, Limit, Seconds
from ._waiting import block, finish, on_thread

Row = TypeVar("Row")


class Controls:
    """The base of `Gate` and of the adapters' objects."""

    def _gates(self) -> Sequence[Gate]:
        raise NotImplementedError

    def usage(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        """How `key` stands with each policy, those of its endpoints included. Charges nothing.

        `key` is what a `key` callback returns, or one such as "ip:203.0.113.7". `policy` is the name of the one
        policy to look at, or the client's plan as its callback gives it. A mapping of keys covers the policies
        that it names.
        """
        return self._on_each(lambda gate: block(gate._begin_usage(key, policy)))

    async def usage_async(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        return await self._on_each_async(lambda gate: finish(gate._begin_usage(key, policy)))

    def reset(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        """Makes `key` as new and, with no `policy`, lifts its block. The arguments are as for `usage`."""
        return self._on_each(lambda gate: block(gate._begin_reset(key, policy)))

    async def reset_async(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        return await self._on_each_async(lambda gate: finish(gate._begin_reset(key, policy)))

    def block(self, key: Keys, seconds: Seconds, policy: Limit | None = None) -> list[Decision]:
        """Refuses `key` for that long. With no `policy` that holds everywhere, and the key may be a network."""
        return self._on_each(lambda gate: block(gate._begin_block(key, policy, seconds)))

    async def block_async(self, key: Keys, seconds: Seconds, policy: Limit | None = None) -> list[Decision]:
        return await self._on_each_async(lambda gate: finish(gate._begin_block(key, policy, seconds)))

    def override(
        self, key: str | int, limit: int | None, seconds: Seconds | None = None, policy: str | None = None
    ) -> list[Decision]:
        """Gives `key` another limit for that long, under any plan, or with `None` ends that.

        `policy` names the policy, if there are several. Usage is kept, and is what it returns.
        """
        return self._on_each(lambda gate: block(gate._begin_override(key, limit, seconds, policy)))

    async def override_async(
        self, key: str | int, limit: int | None, seconds: Seconds | None = None, policy: str | None = None
    ) -> list[Decision]:
        return await self._on_each_async(lambda gate: finish(gate._begin_override(key, limit, seconds, policy)))

    def top(self, count: int = 20) -> list[Standing]:
        """Up to `count` clients of each app that are refused or have used half of a limit, the busiest first."""
        return self._on_each(lambda gate: gate._top(count))

    async def top_async(self, count: int = 20) -> list[Standing]:
        return await self._on_each_async(lambda gate: on_thread(gate._top, count))

    def _on_each(self, act: Callable[[Gate], list[Row]]) -> list[Row]:
        results: list[list[Row] | ConfigError] = []
        for gate in self._gates():
            try:
                results.append(act(gate))
            except ConfigError as error:
                results.append(error)
        return _joined(results)

    async def _on_each_async(self, act: Callable[[Gate], Awaitable[list[Row]]]) -> list[Row]:
        results: list[list[Row] | ConfigError] = []
        for gate in self._gates():
            try:
                results.append(await act(gate))
            except ConfigError as error:
                results.append(error)
        return _joined(results)


def _joined(results: list[list[Row] | ConfigError]) -> list[Row]:
    """A policy or a key that one app lacks may be another's, so it is a mistake only if all lack it."""
    found = [rows for rows in results if isinstance(rows, list)]
    if not found and isinstance(results[0], ConfigError):
        raise results[0]
    return [row for rows in found for row in rows]
