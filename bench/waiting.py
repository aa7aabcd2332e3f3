"""Callers that wait: the pace that they keep, what they cost, and how they share."""

import json
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness.processes import run
from report import duration, table
from stage import CONTESTANTS, Stage
from turns import BOTH_CORES, on_cores

SLOTS, PROCESSES = 4, 4
TIME_TO_START = 1.5


def python(work: str, *arguments: object) -> list[object]:
    return [sys.executable, CONTESTANTS / "waiters.py", work, *map(json.dumps, arguments)]


def together(*commands: Sequence[object]) -> list[Any]:
    """What each prints. They mostly sleep, and so can share the machine."""
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda each: json.loads(run(on_cores(BOTH_CORES, each), seconds=120).stdout), commands))


def with_room(scale: float) -> Iterator[list[str]]:
    take, wait, wait_async, theirs = together(python("room", round(200 * scale)))[0].values()
    yield ["A `wait` that finds room", duration(wait), f"a take {duration(take)}"]
    yield ["A `wait_async` that does", duration(wait_async), f"aiolimiter {duration(theirs)}"]


def drains(scale: float) -> Iterator[list[str]]:
    count = round(5000 * scale)
    ours, aio, pyrate = together(
        *(python("drain", name, count) for name in ["ratewell", "aiolimiter", "pyrate-limiter"])
    )
    yield [
        f"CPU for {count:,} waiters",
        duration(ours),
        f"aiolimiter {duration(aio)}; pyrate-limiter {duration(pyrate)}",
    ]
    ours, theirs = together(*(["node", CONTESTANTS / "waiters.js", name, count] for name in ["ratewell", "bottleneck"]))
    yield ["The same in Node", duration(ours), f"bottleneck {duration(theirs)}"]


def crowds(scale: float) -> Iterator[list[str]]:
    count = round(100_000 * scale)
    [bare] = together(python("crowd", "nothing", count, 0))
    pair = together(*(python("crowd", library, count, 2 * scale) for library in ["ratewell", "aiolimiter"]))
    for title, spelled in {
        f"{count:,} waiters at 1,000 a second: the pace": lambda each: f"{each['rate'] / 1000:.1%}",
        "CPU for each that is served": lambda each: duration(each["cpu"]),
        "Memory for each, beyond its task": lambda each: f"{each['bytes'] - bare['bytes']:,.0f} B",
    }.items():
        yield [title, spelled(pair[0]), f"aiolimiter {spelled(pair[1])}"]


def slots(stage: Stage, scale: float) -> Iterator[list[str]]:
    stage.redis("FLUSHALL")
    seconds, begin = 4 * scale, time.monotonic() + TIME_TO_START
    with ThreadPoolExecutor() as pool:
        running = pool.submit(together, *[python("jobs", stage.redis.url, 2000, begin, begin + seconds)] * PROCESSES)
        time.sleep(begin - time.monotonic())
        before = stage.commands()
        time.sleep(seconds)
        commands, lengths = stage.commands() - before, running.result()
    done, busy = sum(map(len, lengths)), sum(map(sum, lengths)) / (SLOTS * seconds)
    furthest = max(abs(len(own) * PROCESSES / done - 1) for own in lengths)
    yield [f"Jobs of 20 ms from {PROCESSES} processes, on {SLOTS} slots in Redis: the slots' use", f"{busy:.1%}", ""]
    yield ["Redis commands for a job", f"{commands / done:.1f}", ""]
    yield ["The process that is furthest from an equal share", f"{furthest:.1%}", ""]


def urgency(stage: Stage, scale: float) -> Iterator[list[str]]:
    url, begin = stage.redis.url, time.monotonic() + TIME_TO_START
    end = begin + 2 * scale
    wait, *_ = together(python("urgent", url, begin, end), *[python("batch", url, end)] * 3)
    yield ["An urgent call, while 3 processes keep 200 waiters each at 100 a second: median wait", duration(wait), ""]


def waiting_section(stage: Stage, scale: float) -> str:
    rows = [*with_room(scale), *drains(scale), *crowds(scale), *slots(stage, scale), *urgency(stage, scale)]
    return table(["Work", "Ratewell", "Beside it"], rows)
