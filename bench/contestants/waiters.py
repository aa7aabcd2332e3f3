"""Callers that wait, under asyncio: waiters.py WORK ARGUMENT... It prints its figures as JSON."""

import asyncio
import gc
import json
import resource
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median

import aiolimiter
import pyrate_limiter

from ratewell import Limiter, Policy, RedisStore

Wait = Callable[[], Awaitable[object]]


def waiting_by(library: str, limit: int, window: float) -> Wait:
    if library == "aiolimiter":
        return aiolimiter.AsyncLimiter(limit, window).acquire
    if library == "pyrate-limiter":
        return pyrate_limiter.Limiter(pyrate_limiter.Rate(limit, round(window * 1000))).try_acquire_async
    if library == "nothing":
        return asyncio.get_running_loop().create_future
    return partial(Limiter(Policy.token_bucket(limit, window)).wait_async, "key")


def on_redis(policy: Policy, url: str) -> Limiter:
    return Limiter(policy, RedisStore(url, timeout=10), name="waiters", on_store_error="raise")


async def crowd(library: str, count: int, seconds: float) -> dict[str, float]:
    """Each caller queues again when it is served, at 1,000 a second."""
    wait, served = waiting_by(library, 100, 0.1), 0

    async def caller() -> None:
        nonlocal served
        while True:
            await wait()
            served += 1

    tasks = [asyncio.create_task(caller()) for _ in range(count)]
    await asyncio.sleep(0)
    gc.freeze()
    await asyncio.sleep(0.5)
    before, start, cpu = served, time.monotonic(), time.process_time()
    await asyncio.sleep(seconds)
    # The peak would start from the parent's size.
    calls, size = served - before, int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    rate, cpu = calls / (time.monotonic() - start), (time.process_time() - cpu) / max(calls, 1)
    return {"rate": rate, "cpu": cpu, "bytes": size / len(tasks)}


async def drain(library: str, count: int) -> float:
    """The CPU that it takes to serve them all, at 1,000 a second."""
    wait, cpu = waiting_by(library, 100, 0.1), time.process_time()
    await asyncio.gather(*(wait() for _ in range(count)))
    return time.process_time() - cpu


async def room(rounds: int) -> dict[str, float]:
    """The seconds for a call that finds room. The four take turns."""
    ours, theirs = Limiter(Policy.token_bucket(10**9, 1)), aiolimiter.AsyncLimiter(10**9, 1)
    calls = {"take": partial(ours.take, "key"), "wait": partial(ours.wait, "key")}
    waits: dict[str, Wait] = {"wait_async": partial(ours.wait_async, "key"), "aiolimiter": partial(theirs.acquire, 1)}
    times: dict[str, list[float]] = {name: [] for name in [*calls, *waits]}
    for _ in range(rounds):
        for name, own in times.items():
            start = time.perf_counter()
            if call := calls.get(name):
                for _ in range(1000):
                    call()
            else:
                wait = waits[name]
                for _ in range(1000):
                    await wait()
            own.append((time.perf_counter() - start) / 1000)
    return {name: median(own) for name, own in times.items()}


async def jobs(url: str, count: int, begin: float, end: float) -> list[float]:
    """How long each job of 20 ms took that ended between two moments, with `count` of them queued for 4 slots."""
    slots, lengths = on_redis(Policy.concurrent(4), url), []

    @slots.paced("key")
    async def job() -> None:
        start = time.monotonic()
        await asyncio.sleep(0.02)
        if begin <= (now := time.monotonic()) < end:
            lengths.append(now - start)

    await asyncio.wait([asyncio.create_task(job()) for _ in range(count)], timeout=end - time.monotonic())
    return lengths


async def batch(url: str, end: float) -> None:
    pace = on_redis(Policy.leaky_bucket(100, 1), url)

    async def caller() -> None:
        while True:
            await pace.wait_async("key")

    await asyncio.wait([asyncio.create_task(caller()) for _ in range(200)], timeout=end - time.monotonic())


async def urgent(url: str, begin: float, end: float) -> float:
    pace, waits = on_redis(Policy.leaky_bucket(100, 1), url), []
    await asyncio.sleep(begin - time.monotonic())
    while (start := time.monotonic()) < end:
        await pace.wait_async("key", priority=1)
        waits.append(time.monotonic() - start)
        await asyncio.sleep(0.047)
    return median(waits)


if __name__ == "__main__":
    print(json.dumps(asyncio.run(globals()[sys.argv[1]](*map(json.loads, sys.argv[2:])))))
