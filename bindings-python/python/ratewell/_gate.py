"""Decisions on HTTP requests."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from . import _family, _native
from ._native import Decision, Request, Standing, Store, Verdict
from ._place import Place
from ._types import Cost, Keys, Limit, Seconds
from ._waiting import block, finish, on_thread

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class GateOptions(TypedDict, total=False):
    """Settings given in code. Each overrides the config's `cache` or `ratewell` block."""

    store: Store | None
    on_store_error: str | None
    trusted_proxies: str | Sequence[str] | int | None
    client_ip_header: str | None
    ipv6_prefix: int | None
    header_style: str | None
    show_keys: bool | None
    """Whether `top` shows the app's keys as it gave them. The text of the busy ones is then stored."""
    name: str | None
    """Names its unnamed policies."""
    methods: str | Iterable[str] | None
    """The HTTP methods of the policies that have none of their own."""


class Gate(_native.Gate):
    """Decides on HTTP requests, by a config mapping, or by a `Policy`, a rate or a list of those.

    `place` is for adapters, which make a gate on the app's behalf.
    """

    def __new__(
        cls, config: Mapping[str, Any] | Limit, *, place: Place | None = None, **options: Unpack[GateOptions]
    ) -> Self:
        return cls._of("mapping" if isinstance(config, Mapping) else "policies", config, place, options)

    @classmethod
    def _of(cls, kind: str, rules: object, place: Place | None, options: Mapping[str, Any]) -> Self:
        _family.declare()
        return super().__new__(cls, kind, rules, place or Place.of_caller(), **options)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, watch: bool = False, **options: Unpack[GateOptions]) -> Self:
        """A gate from a YAML file. With `watch`, it reloads when the file changes."""
        return cls._of("file", path, None, {**options, "watch": watch})

    @classmethod
    def from_yaml(cls, text: str, **options: Unpack[GateOptions]) -> Self:
        """A gate from YAML text."""
        return cls._of("yaml", text, None, options)

    def for_endpoint(
        self, endpoint: str, limit: Limit, *, name: str | None = None, methods: str | Iterable[str] | None = None
    ) -> Self:
        """A gate with this one's store and settings, whose unnamed policies count for `endpoint` alone."""
        return super().__new__(type(self), "policies", limit, None, (self, endpoint), name=name, methods=methods)

    def check(
        self, request: Request, *, key: Keys | None = None, policy: Limit | None = None, cost: Cost | None = None
    ) -> Verdict:
        """Decides on `request`, and charges it. `key` stands in for its own, and `policy` for the global rule."""
        return _native.check(True, self, None, request, key, policy, cost)  # type: ignore[return-value]

    async def check_async(
        self, request: Request, *, key: Keys | None = None, policy: Limit | None = None, cost: Cost | None = None
    ) -> Verdict:
        """As `check`, without blocking."""
        return await finish(_native.check(False, self, None, request, key, policy, cost))

    def usage(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        """How `key` stands with each policy, those of its endpoints included. Charges nothing.

        `key` is what a `key` callback returns, or one such as "ip:203.0.113.7". `policy` is the name of the one
        policy to look at, or the client's plan as its callback gives it. A mapping of keys covers the policies
        that it names.
        """
        return block(self._begin_usage(key, policy))

    async def usage_async(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        return await finish(self._begin_usage(key, policy))

    def reset(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        """Makes `key` as new and, with no `policy`, lifts its block. The arguments are as for `usage`."""
        return block(self._begin_reset(key, policy))

    async def reset_async(self, key: Keys, policy: Limit | None = None) -> list[Decision]:
        return await finish(self._begin_reset(key, policy))

    def block(self, key: Keys, seconds: Seconds, policy: Limit | None = None) -> list[Decision]:
        """Refuses `key` for that long. With no `policy` that holds everywhere, and the key may be a network."""
        return block(self._begin_block(key, policy, seconds))

    async def block_async(self, key: Keys, seconds: Seconds, policy: Limit | None = None) -> list[Decision]:
        return await finish(self._begin_block(key, policy, seconds))

    def override(
        self, key: str | int, limit: int | None, seconds: Seconds | None = None, policy: str | None = None
    ) -> list[Decision]:
        """Gives `key` another limit for that long, under any plan, or with `None` ends that.

        `policy` names the policy, if there are several. Usage is kept, and is what it returns.
        """
        return block(self._begin_override(key, limit, seconds, policy))

    async def override_async(
        self, key: str | int, limit: int | None, seconds: Seconds | None = None, policy: str | None = None
    ) -> list[Decision]:
        return await finish(self._begin_override(key, limit, seconds, policy))

    def top(self, count: int = 20) -> list[Standing]:
        """Up to `count` keys that are refused or have used half of a limit, the busiest first. Charges nothing."""
        return self._top(count)

    async def top_async(self, count: int = 20) -> list[Standing]:
        return await on_thread(self._top, count)
