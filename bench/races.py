"""Who races whom. A row compares two entrants of one race, and names the table that shows it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from harness.processes import ROOT, run
from harness.servers import gunicorn, uvicorn
from load import HelloServer
from stage import CONTESTANTS, RUST, Stage
from turns import BOTH_CORES, LAST_CORE, Contestant, Pace, Program, on_cores

FIXED, FLEXIBLE, BARE = "fixed_window", "rate-limiter-flexible", "the bare app"
ALGORITHMS = [FIXED, "token_bucket", "leaky_bucket", "sliding_window"]
TAKES = {"Python": [sys.executable, CONTESTANTS / "takes.py"], "Node": ["node", CONTESTANTS / "takes.js"]}


@dataclass(frozen=True)
class Row:
    table: Literal["peers", "others", "prefetch", "costs", "hello", "hello peers", "distance", "control"]
    title: str
    ours: str
    against: str
    target: float | None = None
    heats: int = 4
    """How many fresh processes of each are timed."""
    clock: Literal["seconds", "redis_cpu"] = "seconds"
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


def rust(name: str, size: int = 10_000, threads: int = 1) -> Program:
    return Program([RUST, name, size, threads], BOTH_CORES if threads > 1 else LAST_CORE)


@dataclass
class GoZero(Contestant):
    """A fresh process for each turn, which warms up and times itself."""

    address: str
    callers: int

    def run(self, seconds: float) -> tuple[float, float]:
        flags = [f"-redis={self.address}", "-prefix=go:", f"-seconds={seconds}", f"-callers={self.callers}"]
        command = on_cores(BOTH_CORES, [ROOT / ".tools" / "gozero", *flags])
        return float(run(command).stdout) * seconds, seconds


def against(peer: str, title: str, target: float, ours: str = FIXED) -> list[Row]:
    """The row with the target, and one for each other algorithm."""
    others = [name for name in ALGORITHMS if name != ours]
    return [
        Row("peers", title, ours, peer, target),
        *(Row("others", f"{title}: {name.replace('_', ' ')}", name, peer, heats=1) for name in others),
    ]


def rust_races() -> Iterator[Race]:
    cases = [(1, "1 thread", 1, Pace(warm=0.1)), (2, "2 threads", 1.3, Pace(warm=0.1, timed=1.2))]
    for threads, words, target, pace in cases:
        rows = against("governor", f"Rust, memory, {words}", target, "token_bucket")
        rows.append(Row("peers", f"Rust, default store, {words}", "token_bucket, default store", "governor", heats=3))
        yield Race(partial(rust, threads=threads), rows, pace)


def python_races(stage: Stage) -> Iterator[Race]:
    def python(in_flight: int = 0, url: str = "") -> Callable[[str], Program]:
        return partial(takes, "Python", in_flight=in_flight, url=url)

    url, moving = stage.redis.url, "limits' moving window"
    in_memory = [
        *against("limits", "Python, memory", 20),
        Row("peers", "Python, memory, against a native `allow`", FIXED, "rust-py-rate-limit", 1.3),
        Row("peers", "Python, memory, against throttled-py", FIXED, "throttled-py", heats=2),
    ]
    yield Race(python(), in_memory)
    yield Race(python(0, url), against("limits", "Python, Redis, blocking", 1.8))
    yield Race(python(64, url), against("limits", "Python, Redis, 64 in flight", 7))
    # A turn lasts a whole window, or the log would never grow to its full length.
    log = Row("peers", "Python, sliding log, memory", "sliding_log", moving, 10)
    yield Race(python(), [log], Pace(warm=0.5, timed=1, turn=1))
    yield Race(python(0, url), [Row("peers", "Python, sliding log, Redis", "sliding_log", moving, 2)])
    busy = Row("prefetch", "One busy key on Redis, blocking Python", "busy key, prefetched", "busy key", 20, heats=3)
    yield Race(python(0, url), [busy])
    for title, in_flight in [("one caller", 0), ("64 in flight", 64)]:

        def start(name: str, in_flight: int = in_flight) -> Contestant:
            return GoZero(stage.redis.address, in_flight or 1) if name == "go-zero" else python(in_flight, url)(name)

        row = Row("peers", f"PeriodLimit from Python, Redis, {title}", "period_limit", "go-zero", heats=2)
        yield Race(start, [row], Pace(timed=0.5, turn=0.5))


def node_races(stage: Stage) -> Iterator[Race]:
    def node(in_flight: int, url: str = "") -> Callable[[str], Program]:
        return partial(takes, "Node", in_flight=in_flight, url=url)

    bare_map = Row("peers", "Node, memory, against a bare store", FIXED, "express-rate-limit", heats=2)
    yield Race(node(1), [*against(FLEXIBLE, "Node, memory", 1.5), bare_map])
    yield Race(node(1, stage.redis.url), against(FLEXIBLE, "Node, Redis, one at a time", 1), Pace(warm=0.8))
    for_redis = Row("peers", "Decisions for a second of Redis's CPU", FIXED, FLEXIBLE, 2, clock="redis_cpu")
    rows = [*against(FLEXIBLE, "Node, Redis, 64 in flight", 2), for_redis]
    yield Race(node(64, stage.redis.url), rows, Pace(warm=0.5))


def check_races() -> Iterator[Race]:
    for language, in_flight in [("Python", 0), ("Node", 1)]:
        rows = [
            Row("costs", f"{language} check, with a plan", "planned check", "fixed check", 1.2, heats=3),
            Row("costs", f"{language} check, with a plan and no rule", "only-planned check", "fixed check", heats=2),
            Row("costs", f"{language} check, with a plan as text", "text-planned check", "fixed check", heats=1),
            Row("costs", f"{language} check, refused", "refused check", "allowed check", 1.2, heats=3),
        ]
        yield Race(partial(takes, language, in_flight=in_flight), rows, Pace(warm=0.2, timed=0.4, turn=0.02))


def distance_races(stage: Stage) -> Iterator[Race]:
    callers = [
        ("Python", "limits", "blocking", 0),
        ("Python", "limits", "64 in flight", 64),
        ("Node", FLEXIBLE, "one at a time", 1),
        ("Node", FLEXIBLE, "64 in flight", 64),
    ]
    for where, url in [("0.5 ms away", stage.far_url), ("over TLS", stage.tls_url)]:
        for language, peer, how, in_flight in callers:
            row = Row("distance", f"{language}, Redis {where}, {how}", FIXED, peer, 1, heats=2)
            pace = Pace(warm=0.8 if language == "Node" else 0.25)
            yield Race(partial(takes, language, in_flight=in_flight, url=url), [row], pace)


def hello_race(stage: Stage, name: str, command: Sequence[str], peer: str, on_redis: float, pace: Pace) -> Race:
    """An entrant is named by its limiter and its case."""
    cases = {
        "": ("", ""),
        "again": ("", ""),
        "memory": ("", ""),
        "Redis": ("", stage.redis.url),
        "prefetch": ("prefetch", stage.redis.url),
        "1,000 addresses": ("proxy", ""),
        "a key and a plan": ("plan", ""),
        "Redis 0.5 ms away": ("", stage.far_url),
    }

    def start(entrant: str) -> HelloServer:
        limiter, _, case = entrant.partition(": ")
        setup, url = cases[case]
        # uvicorn reads X-Forwarded-For in the server, and the others in the app.
        words = [word for word in command if (word, setup) != ("--no-proxy-headers", "proxy")]
        return HelloServer(words, {BARE: "none", peer: "peer"}.get(limiter, limiter), setup, url)

    def beside_peer(case: str, bare: str = BARE) -> Row:
        title = f"{name} against {peer}, {case}"
        return Row("hello peers", title, f"ratewell: {case}", f"{peer}: {case}", 1, heats=2, bare=bare)

    targets = {"memory": 0.93, "Redis": on_redis, "prefetch": 0.9}
    rows = [
        *(Row("hello", f"{name} hello, {case}", f"ratewell: {case}", BARE, targets[case], 6) for case in targets),
        Row("control", f"{name}, the bare app against itself", f"{BARE}: again", BARE, heats=6),
        *map(beside_peer, ["memory", "Redis", "Redis 0.5 ms away"]),
        *(beside_peer(case, f"{BARE}: {case}") for case in ["1,000 addresses", "a key and a plan"]),
    ]
    return Race(start, rows, pace)


def races(stage: Stage) -> Iterator[Race]:
    yield from rust_races()
    yield from python_races(stage)
    yield from node_races(stage)
    yield from check_races()
    yield from distance_races(stage)
    # No server may time out while it is frozen.
    flask = gunicorn("hello_flask:app", "--log-level=warning", "--timeout=600")
    fastapi = uvicorn("hello_fastapi:app", "--log-level=warning", "--timeout-keep-alive=600")
    python, node = Pace(warm=0.2, timed=1, turn=0.02), Pace(warm=2, timed=1.2, turn=0.02)
    yield hello_race(stage, "Flask", flask, "Flask-Limiter", 0.75, python)
    yield hello_race(stage, "FastAPI", fastapi, "slowapi", 0.85, python)
    yield hello_race(stage, "Express", ["node", "hello.js", "express"], "express-rate-limit", 0.9, node)
