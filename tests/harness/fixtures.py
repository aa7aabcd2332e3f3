import gc
import itertools
import logging
import re
import uuid

import pytest
import yaml

from ratewell import ManualClock, MemoryStore, RedisStore, SharedStore

from .nginx import Nginx
from .processes import Process
from .provider import Provider
from .proxy import Proxy
from .redis import Redis
from .servers import Server

_clients = itertools.count(1)
_ended_ports = set()


def _is_about_this_test(record):
    """A store that an earlier test left for the garbage collector goes on asking its Redis for blocks."""
    return _ended_ports.isdisjoint(map(int, re.findall(r"127\.0\.0\.1:(\d+)", record.getMessage())))


logging.getLogger("ratewell").addFilter(_is_about_this_test)


def pytest_collection_finish():
    """A full collection of all the frameworks and tests would stop the proxies, which are threads of this process."""
    gc.freeze()


def _starter(kind, scope="function"):
    def fixture():
        started = []

        def start(*arguments, **options):
            started.append(kind(*arguments, **options))
            return started[-1]

        yield start
        for each in started:
            _ended_ports.add(getattr(each, "port", None))
            each.kill()

    return pytest.fixture(scope=scope)(fixture)


start_nginx = _starter(Nginx)
start_process = _starter(Process)
start_proxy = _starter(Proxy)
start_redis = _starter(Redis)
start_server = _starter(Server)


@pytest.fixture(scope="session")
def redis():
    """A server for tests that leave it healthy."""
    server = Redis()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def unique():
    return uuid.uuid4().hex


@pytest.fixture
def new_client():
    """Makes public addresses that no other test has used."""
    return lambda: "198.18.{}.{}".format(*divmod(next(_clients), 256))


@pytest.fixture
def client(new_client):
    return new_client()


@pytest.fixture
def clock():
    return ManualClock(1_800_000_000)


@pytest.fixture
def still_store(clock):
    """For a test of a `Retry-After`, which must not depend on how long the requests take."""
    return MemoryStore(clock=clock)


@pytest.fixture(params=["memory", "shared", "redis"])
def make_store(request, unique):
    def make(clock=None):
        if request.param == "redis":
            return RedisStore(request.getfixturevalue("redis").url, prefix=unique, timeout=10, clock=clock)
        if request.param == "memory":
            return MemoryStore(clock=clock)
        store = SharedStore(unique, clock=clock, max_keys=1000)
        SharedStore.remove(unique)
        return store

    return make


@pytest.fixture
def store(make_store, clock):
    return make_store(clock)


@pytest.fixture
def write_config(tmp_path):
    """Writes a config that believes the tests' own `X-Forwarded-For`, unless it has settings of its own."""

    def write(**config):
        config.setdefault("ratewell", {"trusted_proxies": ["127.0.0.1"]})
        draft, path = tmp_path / "draft", tmp_path / "ratelimit.yaml"
        draft.write_text(yaml.safe_dump(config))
        return draft.rename(path)

    return write
