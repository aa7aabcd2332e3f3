"""One sample of one Python contestant: takes.py SECONDS NAME IN_FLIGHT [REDIS_URL]. It prints JSON.

With 0 in flight the caller blocks.
"""

import asyncio
import itertools
import json
import sys
import time

KEYS = [f"user:{number}" for number in range(10_000)]
LIMIT = 10**9
LONGEST_LOG = 10_000


def contestant(name, is_async, url):
    """A function of a key, whose result is true if allowed, and any arguments that come before the key."""
    if name in ("limits", "limits' moving window"):
        import limits.aio

        package = limits.aio if is_async else limits
        options = {"implementation": "redispy", "max_connections": 1000} if is_async else {}
        storage = limits.storage.storage_from_string(f"{'async+' * is_async}{url or 'memory://'}", **options)
        if name == "limits":
            return package.strategies.FixedWindowRateLimiter(storage).hit, limits.RateLimitItemPerHour(LIMIT)
        return package.strategies.MovingWindowRateLimiter(storage).hit, limits.RateLimitItemPerSecond(LONGEST_LOG)
    if name == "throttled-py":
        import throttled

        store = throttled.MemoryStore(options={"MAX_SIZE": 2 * len(KEYS)})
        limit = throttled.Throttled(using="fixed_window", quota=throttled.per_hour(LIMIT), store=store).limit
        return (lambda key: not limit(key).limited), None
    import ratewell

    store = url and ratewell.RedisStore(url, timeout=10)
    if name == "period_limit":
        limiter = ratewell.PeriodLimit(3600, LIMIT, store, "period:")
    else:
        numbers = (LONGEST_LOG, 1) if name == "sliding_log" else (LIMIT, 3600)
        limiter = ratewell.Limiter(getattr(ratewell.Policy, name)(*numbers), store, on_store_error="raise")
    return limiter.take_async if is_async else limiter.take, None


def blocking(take, first, seconds):
    chunks = itertools.cycle([KEYS[index : index + 1000] for index in range(0, len(KEYS), 1000)])
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        chunk = next(chunks)
        if first is None:
            for key in chunk:
                assert take(key)
        else:
            for key in chunk:
                assert take(first, key)
        count += len(chunk)
    return {"rate": count / elapsed}


async def concurrent(take, first, seconds, in_flight):
    now, latencies, before = time.perf_counter, [], () if first is None else (first,)
    keys, start = itertools.cycle(KEYS), now()

    async def caller():
        asked = now()
        while asked - start < seconds:
            assert await take(*before, next(keys))
            answered = now()
            latencies.append(answered - asked)
            asked = answered

    await asyncio.gather(*(caller() for _ in range(in_flight)))
    count = len(latencies)
    rate = count / (now() - start)
    latencies.sort()
    return {"rate": rate, "p50": latencies[count // 2], "p99": latencies[count * 99 // 100]}


async def main(seconds, name, in_flight, url=None):
    take, first = contestant(name, in_flight != "0", url)
    for span in [0.4, float(seconds)]:
        figures = (
            blocking(take, first, span) if in_flight == "0" else await concurrent(take, first, span, int(in_flight))
        )
    print(json.dumps(figures))


asyncio.run(main(*sys.argv[1:]))
