"""Who races whom. A row compares entrants of one race, and names the table that shows it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from harness.processes import ROOT, run
from stage import BENCH, CONTESTANTS, RUST, Stage
from turns import BOTH_CORES, LAST_CORE, Contestant, Pace, Program, on_cores

FIXED, FLEXIBLE = "fixed_window", "rate-limiter-flexible"
ALGORITHMS = [FIXED, "token_bucket", "leaky_bucket", "sliding_window"]
KOTLIN = ROOT / "bindings-uniffi" / "kotlin" / "target"
CLASSPATH = f"{KOTLIN}/classes:{KOTLIN}/dependency/*:{BENCH}/jvm/target/dependency/*"
TAKES = {
    "Python": [sys.executable, CONTESTANTS / "takes.py"],
    "Node": ["node", CONTESTANTS / "takes.js"],
    "Kotlin": ["java", "--class-path", CLASSPATH, BENCH / "jvm" / "Takes.java"],
}


@dataclass(frozen=True)
class Row:
    table: Literal["memory", "redis", "algorithms", "calls", "imports", "frameworks"]
    title: str
    ours: str
    against: str
    heats: int = 2
    """How many fresh processes of each are timed."""
    clock: Literal["seconds", "cpu", "redis_cpu"] = "seconds"
    bare: str | None = None
    """A third entrant, whose rate both are shown as shares of."""

    @property
    def entrants(self) -> list[str]:
        return [name for name in [self.ours, self.against, self.bare] if name]


@dataclass(frozen=True)
class Race:
    start: Callable[[str], Contestant]
    """Starts the entrant of that name."""
    rows: list[Row]
    pace: Pace = field(default_factory=Pace)


def takes(language: str, name: str, in_flight: int, url: str = "") -> Program:
    """On Redis a contestant may use both cores, as its client may have a thread of its own."""
    return Program([*TAKES[language], name, in_flight, *[url] * bool(url)], BOTH_CORES if url else LAST_CORE)


def callers(language: str, url: str = "", in_flight: int | None = None) -> Callable[[str], Program]:
    """By default there is one caller, which in Python blocks."""
    return partial(takes, language, in_flight=in_flight or int(language != "Python"), url=url)


def rust(name: str, size: int = 10_000, threads: int = 1) -> Program:
    return Program([RUST, name, size, threads], BOTH_CORES if threads > 1 else LAST_CORE)


@dataclass
class GoZero(Contestant):
    """A fresh process for each turn, which warms up and times itself."""

    address: str

    def run(self, seconds: float) -> tuple[float, float]:
        flags = [f"-redis={self.address}", "-prefix=go:", f"-seconds={seconds}", "-callers=64"]
        return float(run(on_cores(BOTH_CORES, [ROOT / ".tools" / "gozero", *flags])).stdout) * seconds, seconds


@dataclass
class Importer(Contestant):
    """A fresh process for each turn, which prints how long it took to load a package."""

    command: Sequence[str]

    def run(self, seconds: float) -> tuple[float, float]:
        return 1, float(run(on_cores(LAST_CORE, self.command), cwd=CONTESTANTS).stdout)


def with_each_algorithm(row: Row) -> list[Row]:
    others = [name for name in ALGORITHMS if name != row.ours]
    return [row, *(Row("algorithms", f"{row.title}: {name}", name, row.against, heats=1) for name in others)]


def calls(title: str) -> list[Row]:
    titles = {
        "reserve": "`reserve` and `settle`",
        "hold": "`hold` and release",
        "new limiter": "a limiter for each take",
    }
    return [Row("calls", f"{title}, {words}", name, FIXED, heats=1) for name, words in titles.items()]


def rust_races() -> Iterator[Race]:
    one = Row("memory", "Rust, 1 thread", "token_bucket", "governor", heats=3)
    shared = Row("memory", "Rust, 1 thread, the default store", "token_bucket, default store", "governor")
    yield Race(rust, [*with_each_algorithm(one), shared], Pace(warm=0.1))
    two = Row("memory", "Rust, 2 threads", "token_bucket", "governor", heats=3)
    yield Race(partial(rust, threads=2), [two], Pace(warm=0.1, timed=0.8))


def python_races(stage: Stage) -> Iterator[Race]:
    python, url, moving = partial(callers, "Python"), stage.redis.url, "limits' moving window"
    in_memory = [
        *with_each_algorithm(Row("memory", "Python", FIXED, "limits", heats=3)),
        Row("memory", "Python, against a native `allow`", FIXED, "rust-py-rate-limit"),
        Row("memory", "Python, against throttled-py", FIXED, "throttled-py", heats=1),
    ]
    yield Race(python(), [*in_memory, *calls("Python, memory")])
    # A turn lasts a whole window, or the log would never grow to its full length.
    yield Race(python(), [Row("memory", "Python, sliding log", "sliding_log", moving)], Pace(0.5, 1, turn=1))
    blocking = [
        Row("redis", "Python, blocking", FIXED, "limits"),
        Row("redis", "Python, blocking, sliding log", "sliding_log", moving),
        Row("calls", "Python, Redis, one busy key with `prefetch`", "busy key, prefetched", FIXED, heats=1),
    ]
    yield Race(python(url), [*calls("Python, Redis"), *blocking])
    yield Race(python(stage.far_url), [Row("redis", "Python, blocking, 0.5 ms away", FIXED, "limits", heats=1)])
    yield Race(python(stage.tls_url), [Row("redis", "Python, blocking, over TLS", FIXED, "limits", heats=1)])
    yield Race(python(url, 64), [Row("redis", "Python, 64 in flight", FIXED, "limits")])
    yield Race(
        lambda name: GoZero(stage.redis.address) if name == "go-zero" else python(url, 64)(name),
        [Row("redis", "Python's PeriodLimit, 64 in flight", "period_limit", "go-zero", heats=1)],
        Pace(timed=0.5, turn=0.5),
    )


def node_races(stage: Stage) -> Iterator[Race]:
    node, url, pace = partial(callers, "Node"), stage.redis.url, Pace(warm=0.7)
    in_memory = [
        Row("memory", "Node", FIXED, FLEXIBLE, heats=3),
        Row("memory", "Node, against a bare store", FIXED, "express-rate-limit"),
    ]
    yield Race(node(), [*in_memory, *calls("Node, memory")])
    yield Race(node(url), [Row("redis", "Node, one at a time", FIXED, FLEXIBLE), *calls("Node, Redis")], pace)
    many = Row("redis", "Node, 64 in flight", FIXED, FLEXIBLE)
    for_redis = Row("redis", "Node, 64 in flight, for a second of Redis's CPU", FIXED, FLEXIBLE, clock="redis_cpu")
    yield Race(node(url, 64), [*with_each_algorithm(many), for_redis], pace)
    for words, other_url in [("0.5 ms away", stage.far_url), ("over TLS", stage.tls_url)]:
        yield Race(node(other_url, 64), [Row("redis", f"{many.title}, {words}", FIXED, FLEXIBLE, heats=1)], pace)


def kotlin_races(stage: Stage) -> Iterator[Race]:
    for table, title, url in [("memory", "Kotlin", ""), ("redis", "Kotlin, blocking", stage.redis.url)]:
        yield Race(callers("Kotlin", url), [Row(table, title, "token_bucket", "Bucket4j", heats=1)], Pace(warm=5))


def check_races() -> Iterator[Race]:
    for language in ["Python", "Node"]:
        rows = [
            Row("calls", f"{language}, a gate's check with a plan", "planned check", "fixed check"),
            Row("calls", f"{language}, a gate's check that refuses", "refused check", "allowed check"),
        ]
        yield Race(callers(language), rows, Pace(warm=0.2, timed=0.3, turn=0.02))


def import_races() -> Iterator[Race]:
    def python(name: str) -> Importer:
        code = f"from time import perf_counter as now; start = now(); import {name}; print(now() - start)"
        return Importer([sys.executable, "-c", code])

    def node(name: str) -> Importer:
        code = f"const start = performance.now(); require('{name}'); console.log((performance.now() - start) / 1000)"
        return Importer(["node", "--eval", code])

    for language, start, peer in [("Python", python, "limits"), ("Node", node, FLEXIBLE)]:
        yield Race(start, [Row("imports", f"Import in {language}", "ratewell", peer)], Pace(warm=0.1, timed=0.12))


def call_races(stage: Stage) -> Iterator[Race]:
    yield from rust_races()
    yield from python_races(stage)
    yield from node_races(stage)
    yield from kotlin_races(stage)
    yield from check_races()
    yield from import_races()
