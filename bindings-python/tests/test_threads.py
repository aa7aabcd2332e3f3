"""Many threads at once. A free-threaded build runs them side by side, and any other switches between them often."""

import asyncio
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import django.http
import fastapi
import flask
import httpx
import pytest
from django.test import RequestFactory, override_settings

import ratewell.asgi
import ratewell.django
import ratewell.fastapi
import ratewell.flask
from ratewell import Gate, Limiter, ManualClock, MemoryStore, Policy, RedisStore, Request

THREADS = 8


def at_once(work):
    """What `work` gives on each thread, joined. It is given the thread's number."""
    start = threading.Barrier(THREADS)

    def run(number):
        start.wait()
        return work(number)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return [each for results in pool.map(run, range(THREADS)) for each in results]
    finally:
        sys.setswitchinterval(interval)


def still_store():
    return MemoryStore(clock=ManualClock(1_800_000_000))


def test_importing_leaves_the_gil_as_it_was():
    program = (
        "import sys; has_gil = getattr(sys, '_is_gil_enabled', lambda: True); before = has_gil()\n"
        "import ratewell, ratewell.asgi, ratewell.wsgi; assert has_gil() == before"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


@pytest.mark.parametrize("algorithm", ["token_bucket", "fixed_window", "sliding_window", "sliding_log"])
def test_each_unit_is_taken_once(algorithm):
    limiter = Limiter(getattr(Policy, algorithm)(1000, 3600), still_store())
    taken = at_once(lambda _: [(key, each.remaining) for key in "ab" * 200 if (each := limiter.take(key))])
    assert sorted(taken) == [(key, remaining) for key in "ab" for remaining in range(1000)]


def test_no_more_slots_are_held_than_there_are():
    limiter, holders = Limiter(Policy.concurrent(3), still_store()), set()

    def hold(number):
        for _ in range(100):
            with limiter.hold("key") as held:
                if held:
                    holders.add(number)
                    yield len(holders)
                    holders.remove(number)

    assert 1 <= max(at_once(lambda number: list(hold(number)))) <= 3
    assert limiter.peek("key").remaining == 3


def test_blocking_callers_and_loops_share_a_redis_store(redis):
    limiter = Limiter(Policy.fixed_window(150, 3600), RedisStore(redis.url, timeout=30), on_store_error="raise")

    async def on_a_loop():
        return await asyncio.gather(*(limiter.take_async("threads") for _ in range(25)))

    def take(number):
        return asyncio.run(on_a_loop()) if number % 2 else [limiter.take("threads") for _ in range(25)]

    assert sorted(each.remaining for each in at_once(take) if each) == list(range(150))


def test_plans_are_kept_apart_while_the_gate_reloads(tmp_path):
    path = tmp_path / "limits.yaml"
    path.write_text("rate_limit: {enable: true, limit: 1, window: 3600}")
    gate, request = Gate.from_file(path, store=still_store()), Request("GET", "/", peer="203.0.113.7")

    def check(number):
        for turn in range(100):
            if number == 0 and turn % 10 == 0:
                gate.reload()
            limit = 100 + turn % 4
            if gate.check(request, key=limit, policy=f"{limit}/hour"):
                yield limit

    assert Counter(at_once(lambda number: list(check(number)))) == {limit: limit for limit in range(100, 104)}


def flask_visitor():
    app = flask.Flask(__name__)
    limiter = ratewell.flask.RateLimit(app)
    app.get("/")(limiter.limit(key=lambda _: "ada", policy=lambda _: "10/day")(lambda: "ok"))
    return lambda: app.test_client().get("/").status_code


def asgi_visitor(app):
    return lambda: asyncio.run(httpx.AsyncClient(transport=httpx.ASGITransport(app)).get("http://app/")).status_code


async def hello():
    return "ok"


def fastapi_visitor():
    app = fastapi.FastAPI()
    app.get("/", dependencies=[ratewell.fastapi.RateLimit(app).limit("10/day")])(hello)
    return asgi_visitor(app)


def starlette_middleware_visitor():
    app = fastapi.FastAPI()
    app.get("/")(hello)
    app.add_middleware(ratewell.asgi.RateLimitMiddleware, limit="10/day")
    # A server has it built at start-up, before any request.
    app.middleware_stack = app.build_middleware_stack()
    return asgi_visitor(app)


def django_visitor():
    view = ratewell.django.limit("10/day")(lambda request: django.http.HttpResponse("ok"))
    return lambda: view(RequestFactory().get("/")).status_code


@pytest.mark.parametrize("visitor", [flask_visitor, fastapi_visitor, starlette_middleware_visitor, django_visitor])
def test_an_apps_first_requests_count_together(visitor):
    with override_settings(RATEWELL={}):
        visit = visitor()
        assert Counter(at_once(lambda _: [visit() for _ in range(3)])) == {200: 10, 429: 14}
