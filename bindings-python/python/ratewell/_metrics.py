import json
from typing import Any

from ._native import metrics_json


def metrics() -> dict[str, Any]:
    """What has been counted so far: by all workers of this server if `shared` is true, else by this process."""
    snapshot: dict[str, Any] = json.loads(metrics_json())
    return snapshot
