"""Decisions on HTTP requests."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from ._errors import ConfigError
from ._native import Request, Store, Verdict
from ._server import calling_site
from ._types import Cost, Key, Limit
from ._waiting import block, finish

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class GateOptions(TypedDict, total=False):
    """Settings given in code. Each overrides the config's `cache` or `ratewell` block."""

    store: Store | None
    on_store_error: str | None
    trusted_proxies: Sequence[str] | int | None
    client_ip_header: str | None
    ipv6_prefix: int | None
    header_style: str | None


class Gate(_native.Gate):
    """Decides on HTTP requests, by a config mapping, or by a `Policy`, a rate or a list of those."""

    def __new__(cls, config: Mapping[str, Any] | Limit, **options: Unpack[GateOptions]) -> Self:
        return cls._made_at(calling_site(), config, options)

    @classmethod
    def _made_at(cls, site: str | None, config: Mapping[str, Any] | Limit, options: GateOptions) -> Self:
        if isinstance(config, Mapping):
            return super().__new__(cls, "mapping", _as_json(config), site, **options)
        return super().__new__(cls, "policies", config, site, **options)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, watch: bool = False, **options: Unpack[GateOptions]) -> Self:
        """A gate from a YAML file. With `watch`, it reloads when the file changes."""
        return super().__new__(cls, "file", path, calling_site(), watch=watch, **options)

    @classmethod
    def from_yaml(cls, text: str, **options: Unpack[GateOptions]) -> Self:
        """A gate from YAML text."""
        return super().__new__(cls, "yaml", text, calling_site(), **options)

    def check(
        self, request: Request, *, key: Key | None = None, policy: Limit | None = None, cost: Cost | None = None
    ) -> Verdict:
        """Decides on `request`, and charges it. `key` stands in for its own, and `policy` for the global rule."""
        return block(self._begin_check(request, (key, policy, cost)))

    async def check_async(
        self, request: Request, *, key: Key | None = None, policy: Limit | None = None, cost: Cost | None = None
    ) -> Verdict:
        """As `check`, without blocking."""
        return await finish(self._begin_check(request, (key, policy, cost)))


def _as_json(config: Mapping[str, Any]) -> str:
    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, Set):
            return list(value)
        return value.total_seconds() if hasattr(value, "total_seconds") else str(value)

    try:
        return json.dumps(config, default=plain, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"the config must be plain data: {error}") from None
