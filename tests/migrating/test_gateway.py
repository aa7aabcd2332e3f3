"""The differences that docs/reference/migrating.md lists for the go-zoox gateway's routes."""

import pytest

from ratewell import Gate, Request


@pytest.mark.parametrize("route", ["/", "/api/"])
def test_a_route_that_ends_in_a_slash_covers_every_path_beneath_it(route):
    gate = Gate({"routes": [{"path": route, "rate_limit": {"enable": True, "limit": 1, "window": 3600}}]})
    verdicts = [gate.check(Request("GET", path, peer="203.0.113.7")) for path in ["/api/users/7", "/api/orders"]]
    assert [verdict.allowed for verdict in verdicts] == [True, False]
