"""How time, memory and Redis's work grow with the job."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from ratewell import Limiter, RedisStore

from harness.processes import run
from races import FIXED, rust, takes
from report import duration, short, table
from stage import RUST, Stage
from turns import Pace, Program, heat, lined_up


def speeds(stage: Stage, scale: float) -> Iterator[list[str]]:
    pairs: dict[str, tuple[Callable[[int], Program], list[int]]] = {
        "Rust gate, {:,} routes": (partial(rust, "routes"), [10, 10_000]),
        "Rust, {:,} keys": (partial(rust, f"{FIXED}, default store"), [100_000, 1_000_000]),
        "Python, Redis, {} in flight": (partial(takes, "Python", FIXED, url=stage.redis.url), [64, 640]),
        "Node, Redis, {} in flight": (partial(takes, "Node", FIXED, url=stage.redis.url), [64, 640]),
    }
    # Latencies are those of the last turn, and a long turn has more of them.
    pace = Pace(warm=0.4, timed=0.6, turn=0.3).scaled(scale)
    for title, (start, sizes) in pairs.items():
        with lined_up({title.format(size): partial(start, size) for size in sizes}) as contestants:
            for name, work in heat(contestants, pace, stage.redis_pid).items():
                with contestants[name].thawed():
                    waits = contestants[name].ask("latencies")
                yield [name, short(work.count / work.seconds), duration(waits["p50"]), duration(waits["p99"])]


def commands_for_refusals(stage: Stage) -> int:
    limiter = Limiter("1/hour", RedisStore(stage.redis.url, timeout=10), on_store_error="raise")
    limiter.take("key")
    before = stage.commands()
    assert not any(limiter.take("key") for _ in range(50_000))
    return stage.commands() - before - 1


def growth_section(stage: Stage, scale: float) -> str:
    resident = sorted((int(keys), size) for keys, size in json.loads(run([RUST, "memory"]).stdout).items())
    memory = ", ".join(f"{size / 2**20:.1f} MiB after {keys:,}" for keys, size in resident)
    return (
        f"{table(['Work', 'Takes /s', 'Median', 'p99'], speeds(stage, scale))}\n\n"
        f"- A default memory store holds {memory} distinct keys:\n"
        f"  {resident[-1][1] / 10**6:.1f} bytes for each key of its cap.\n"
        f"- 50,000 refused takes of one key cost {commands_for_refusals(stage)} Redis commands,\n"
        "  with those inside scripts."
    )
