"""One suite for every adapter, each on its real server. tests/apps/README.md says how the apps behave."""

import re
import uuid

import pytest

from harness.servers import ADAPTERS, APPS, Server


def serving(adapter, **env):
    server = Server(ADAPTERS[adapter], **env)
    server.adapter = adapter
    yield server
    server.kill()
    errors = re.findall(r"^\s*[\w.]*(?:Error|Exception)\b.*", server.process.log, re.MULTILINE)
    # pytest reports this under the test that comes next, which is another adapter's.
    assert [error for error in errors if not re.search("on purpose|later", error)] == [], f"in {adapter}'s log"


# DRF's throttles are only ever declared in code, and under tower the suite's callbacks are not.
@pytest.fixture(scope="session", params=[adapter for adapter in ADAPTERS if adapter != "drf"])
def app(request):
    """An app that follows suite.yaml."""
    yield from serving(request.param, CONFIG=APPS / "suite.yaml")


IN_CODE = [(adapter, way) for adapter in ADAPTERS if adapter != "axum" for way in ["callback", "handler"]]


@pytest.fixture(scope="session", params=IN_CODE, ids="-".join)
def coded(request, redis):
    """An app with limits in code: one with `on_refusal` on the default store, and one with a 429 handler on Redis."""
    adapter, way = request.param
    store = {"REDIS_URL": redis.url, "PREFIX": uuid.uuid4().hex} if way == "handler" else {}
    yield from serving(adapter, IN_CODE=way, **store)


def pytest_configure(config):
    config.addinivalue_line("markers", "apps_where(test): only for the `coded` apps whose adapter and way pass `test`")


def pytest_collection_modifyitems(items):
    def applies(item):
        marker = item.get_closest_marker("apps_where")
        return marker is None or marker.kwargs["test"](*item.callspec.params["coded"])

    items[:] = filter(applies, items)
