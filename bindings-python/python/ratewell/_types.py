"""What arguments may be."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TypeAlias
from uuid import UUID

from ._native import Policy

Key: TypeAlias = str | int | UUID
Cost: TypeAlias = int | Mapping[str, int]
Seconds: TypeAlias = float | timedelta
Limit: TypeAlias = Policy | str | Sequence[Policy | str]
Overrides: TypeAlias = tuple[Key | None, Limit | None, Cost | None]
"""The app's key, policies and cost for one request."""
