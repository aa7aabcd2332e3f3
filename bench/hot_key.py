"""Eight processes on one key, with and without prefetching: what Redis is spared, and what is admitted."""

import contextlib
import math
import sys
import time
from subprocess import PIPE, Popen

from report import short, table
from stage import CONTESTANTS, Stage
from turns import BOTH_CORES, on_cores

PROCESSES = 8
WINDOW, LIMIT, DEMAND = 3, 15_000, 10_000


def measure(stage: Stage, kind: str, limit: int, demand: float, seconds: float) -> list[str]:
    stage.redis("FLUSHALL")
    command = [sys.executable, CONTESTANTS / "crowd.py", stage.redis.url, kind, limit, WINDOW, demand / PROCESSES]
    with contextlib.ExitStack() as started:
        pinned = on_cores(BOTH_CORES, command)
        crowd = [started.enter_context(Popen(pinned, stdin=PIPE, stdout=PIPE, bufsize=0)) for _ in range(PROCESSES)]
        assert all(process.stdout.readline() == b"ready\n" for process in crowd)
        before, begin = stage.commands(), time.monotonic() + 0.1
        for process in crowd:
            process.stdin.write(f"{begin} {begin + seconds}\n".encode())
        counts = [map(int, process.communicate()[0].split()) for process in crowd]
    decisions, allowed = map(sum, zip(*counts, strict=True))
    commands = stage.commands() - before - 1
    share = f"{allowed / limit:.2%}" if decisions > limit else "not reached"
    return [short(decisions / seconds), f"{commands / decisions * 1000:,.2f}", share]


def hot_key_section(stage: Stage, scale: float) -> str:
    # The demand stops just short of the window's end, so that all of it falls in one window.
    cases = {"Twice the limit": (LIMIT, DEMAND, WINDOW - 0.1), "As fast as they can": (10**9, math.inf, scale)}
    rows = [
        [f"{title}, {words}", *measure(stage, kind, *case)]
        for title, case in cases.items()
        for kind, words in [("plain", "without prefetch"), ("prefetch", "with prefetch")]
    ]
    return table(["Demand", "Decisions /s", "Redis commands for 1,000 decisions", "Share of the limit admitted"], rows)
