"""Decisions on HTTP requests."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from . import _family, _native
from ._controls import Controls
from ._native import Request, Store, Verdict
from ._place import Place
from ._types import Cost, Keys, Limit
from ._waiting import finish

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


class Gate(_native.Gate, Controls):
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

    def _gates(self) -> Sequence[Gate]:
        return [self]
