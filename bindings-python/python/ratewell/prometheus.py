"""Ratewell's metrics for `prometheus_client`."""

import json
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector

from ._native import metric_families_json

__all__ = ["RatewellCollector"]


class RatewellCollector(Collector):
    """Register it once: `REGISTRY.register(RatewellCollector())`. Any worker reports the totals of all."""

    def describe(self) -> list[Metric]:
        # Without this, registering would read the counters before the process has become a worker.
        return []

    def collect(self) -> Iterator[Metric]:
        for family in json.loads(metric_families_json()):
            metric = Metric(family["name"], family["help"], family["kind"])
            for sample in family["samples"]:
                metric.add_sample(family["name"] + sample["suffix"], sample["labels"], sample["value"])
            yield metric
