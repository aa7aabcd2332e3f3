"""One Python contestant: takes.py NAME IN_FLIGHT [REDIS_URL]. With 0 in flight the caller blocks.

It takes turns as `Program` in turns.py describes.
"""

import asyncio
import itertools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

KEYS = [f"user:{number}" for number in range(10_000)]
LIMIT = 10**9
LONGEST_LOG = 10_000

Take = Callable[..., Any]
Walk = Callable[[list[str]], None]
"""Decides once for each key, and asserts the outcome. The loop is inside, so that no wrapper is timed."""


def of_limits(name: str, is_async: bool, url: str | None) -> tuple[Take, object]:
    import limits.aio

    package = limits.aio if is_async else limits
    options = {"implementation": "redispy", "max_connections": 1000} if is_async else {}
    storage = limits.storage.storage_from_string(f"{'async+' * is_async}{url or 'memory://'}", **options)
    if name == "limits":
        return package.strategies.FixedWindowRateLimiter(storage).hit, limits.RateLimitItemPerHour(LIMIT)
    return package.strategies.MovingWindowRateLimiter(storage).hit, limits.RateLimitItemPerSecond(LONGEST_LOG)


def of_ratewell(name: str, is_async: bool, url: str | None) -> Take:
    from ratewell import Limiter, PeriodLimit, Policy, RedisStore

    store = RedisStore(url, timeout=10) if url else None
    if name == "period_limit":
        period = PeriodLimit(3600, LIMIT, store, "period:")
        return period.take_async if is_async else period.take
    if name == "busy key, prefetched":
        policy = Policy.fixed_window(LIMIT, 3600).named("ahead").prefetch()
    else:
        policy = getattr(Policy, name)(*((LONGEST_LOG, 1) if name == "sliding_log" else (LIMIT, 3600)))
    limiter = Limiter(policy, store, on_store_error="raise")
    return limiter.take_async if is_async else limiter.take


def take_of(name: str, is_async: bool, url: str | None) -> tuple[Take, object]:
    """A function of a key, whose result is true if allowed, and the argument that comes before the key, if any."""
    if name.startswith("limits"):
        return of_limits(name, is_async, url)
    if name == "rust-py-rate-limit":
        from rust_py_rate_limit import RateLimiter

        return RateLimiter(LIMIT, 3600).allow, None
    if name == "throttled-py":
        import throttled

        store = throttled.MemoryStore(options={"MAX_SIZE": 2 * len(KEYS)})
        limit = throttled.Throttled(using="fixed_window", quota=throttled.per_hour(LIMIT), store=store).limit
        return (lambda key: not limit(key).limited), None
    return of_ratewell(name, is_async, url), None


def takes(take: Take, first: object) -> Walk:
    def walk(keys: list[str]) -> None:
        for key in keys:
            assert take(key)

    def walk_with_first(keys: list[str]) -> None:
        for key in keys:
            assert take(first, key)

    return walk if first is None else walk_with_first


def calls(name: str, url: str | None) -> Walk:
    from ratewell import Limiter, Policy, RedisStore

    store, rate = RedisStore(url, timeout=10) if url else None, f"{LIMIT}/hour"
    limiter = Limiter(
        Policy.concurrent(10) if name == "hold" else rate, store, name=name.split()[0], on_store_error="raise"
    )

    def reserve(keys: list[str]) -> None:
        for key in keys:
            reservation = limiter.reserve(key, 10)
            assert reservation
            reservation.settle(5)

    def hold(keys: list[str]) -> None:
        for key in keys:
            with limiter.hold(key) as held:
                assert held

    def make(keys: list[str]) -> None:
        for key in keys:
            assert Limiter(rate, store, name="new", on_store_error="raise").take(key)

    return {"reserve": reserve, "hold": hold, "new limiter": make}[name]


def checks(name: str) -> Walk:
    from ratewell import Gate, Policy, Request

    stack = [Policy.fixed_window(LIMIT, 60).named("minute"), Policy.fixed_window(LIMIT, 3600).named("hour")]
    rule, plan = {
        "allowed check": (f"{LIMIT}/hour", None),
        "refused check": ("1/hour", None),
        "fixed check": (stack, None),
        "planned check": ("1/hour", stack),
    }[name]
    check, request, outcome = Gate(rule).check, Request("GET", "/", peer="203.0.113.7"), name != "refused check"
    assert check(request)

    def walk_by_key(keys: list[str]) -> None:
        for key in keys:
            assert check(request, key=key, policy=plan).allowed

    # With no key to digest, which would hide some of a refusal's cost.
    def walk_by_address(keys: list[str]) -> None:
        for _ in keys:
            assert check(request).allowed is outcome

    return walk_by_address if name in ("allowed check", "refused check") else walk_by_key


class Blocking:
    def __init__(self, walk: Walk, keys: list[str], stride: int) -> None:
        """The clock is read once in `stride` decisions."""
        self.walk = walk
        self.chunks = itertools.cycle([keys[index : index + stride] for index in range(0, len(keys), stride)])

    def turn(self, seconds: float) -> dict[str, float]:
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            self.walk(chunk := next(self.chunks))
            count += len(chunk)
        return {"count": count, "seconds": elapsed}


class Concurrent:
    def __init__(self, take: Take, first: object, in_flight: int) -> None:
        self.take, self.before, self.in_flight = take, () if first is None else (first,), in_flight
        self.keys, self.loop = itertools.cycle(KEYS), asyncio.new_event_loop()
        self.waits: list[float] = []

    def turn(self, seconds: float) -> dict[str, float]:
        self.waits.clear()
        take, before, keys, waits, now = self.take, self.before, self.keys, self.waits, time.perf_counter

        async def caller() -> None:
            asked = now()
            while asked - start < seconds:
                assert await take(*before, next(keys))
                answered = now()
                waits.append(answered - asked)
                asked = answered

        async def callers() -> None:
            await asyncio.gather(*(caller() for _ in range(self.in_flight)))

        start = now()
        self.loop.run_until_complete(callers())
        return {"count": len(waits), "seconds": now() - start}

    def latencies(self) -> dict[str, float]:
        waits = sorted(self.waits)
        return {"p50": waits[len(waits) // 2], "p99": waits[len(waits) * 99 // 100]}


def contestant(name: str, in_flight: str, url: str | None = None) -> Any:
    if name.endswith("check"):
        return Blocking(checks(name), KEYS, 1000)
    if name in ("reserve", "hold", "new limiter"):
        return Blocking(calls(name, url), KEYS, 10 if url else 200)
    if in_flight != "0":
        return Concurrent(*take_of(name, True, url), int(in_flight))
    keys = KEYS[:1] * 1000 if name.startswith("busy key") else KEYS
    return Blocking(takes(*take_of(name, False, url)), keys, 10 if url and "prefetched" not in name else 1000)


if __name__ == "__main__":
    own = contestant(*sys.argv[1:])
    for line in sys.stdin:
        print(json.dumps(own.latencies() if line == "latencies\n" else own.turn(float(line))), flush=True)
