"""Races Ratewell against its peers, and writes the figures into docs/performance.md.

run.py WORD... runs only the races whose titles have one of the words, and writes nothing.
"""

import contextlib
import json
import os
import re
import sys
import uuid
from functools import partial

from ratewell import Limiter, RedisStore

from harness.processes import ROOT, run
from harness.redis import Redis
from harness.servers import Server, gunicorn, uvicorn
from replay import replay_table
from report import Race, chart, growth_table, others_table, race_table, write_section

BENCH = ROOT / "bench"
ROUNDS, SECONDS = int(os.environ.get("ROUNDS", 9)), 1
FEW_ROUNDS = min(3, ROUNDS)
OTHER_ALGORITHMS = ["token_bucket", "leaky_bucket", "sliding_window"]
FLEXIBLE, MOVING, BARE = "rate-limiter-flexible", "limits' moving window", "the bare app"


def alternate(contestants, rounds=ROUNDS):
    """Each contestant's samples. They take turns, so a busy moment falls on all alike."""
    samples = {name: [] for name in contestants}
    for turn in range(rounds):
        for name in list(contestants)[:: -1 if turn % 2 else 1]:
            samples[name].append(contestants[name]())
    return samples


def column(samples, field="rate"):
    return {name: [each[field] for each in own] for name, own in samples.items()}


def rust(name, size=10_000, threads=1):
    return json.loads(run([ROOT / "target" / "release" / "ratewell-bench", SECONDS, name, size, threads]).stdout)


def script(language, redis, in_flight, name):
    def redis_seconds():
        cpu = redis.client.info("cpu")
        return cpu["used_cpu_sys"] + cpu["used_cpu_user"]

    program = [sys.executable, BENCH / "takes.py"] if language == "python" else ["node", BENCH / "takes.js"]
    if not redis:
        return json.loads(run([*program, SECONDS, name, in_flight]).stdout)
    redis("FLUSHALL")
    before = redis_seconds()
    figures = json.loads(run([*program, SECONDS, name, in_flight, redis.url]).stdout)
    return {**figures, "per_redis_second": figures.get("total", 0) / (redis_seconds() - before)}


def go_zero(redis, callers):
    flags = [f"-redis={redis.address}", f"-prefix={uuid.uuid4()}", f"-seconds={SECONDS}", f"-callers={callers}"]
    return {"rate": float(run([ROOT / ".tools" / "gozero", *flags]).stdout)}


def take_races(redis):
    """For each race: its title, its target, how to sample a contestant, our entry, the peer, and others to show."""
    python, node = partial(script, "python"), partial(script, "node")
    fixed, others = "fixed_window", OTHER_ALGORITHMS
    yield "Python, memory", 15, partial(python, None, 0), fixed, "limits", ["throttled-py", *others]
    yield "Python, Redis, blocking", 1.8, partial(python, redis, 0), fixed, "limits", others
    yield "Python, Redis, 64 in flight", 7, partial(python, redis, 64), fixed, "limits", others
    yield "Python, sliding log, memory", 10, partial(python, None, 0), "sliding_log", MOVING, []
    yield "Python, sliding log, Redis", 2, partial(python, redis, 0), "sliding_log", MOVING, []
    yield "Node, memory", 1.3, partial(node, None, 1), fixed, FLEXIBLE, ["express-rate-limit", *others]
    yield "Node, Redis, one at a time", 0.75, partial(node, redis, 1), fixed, FLEXIBLE, others
    yield "Node, Redis, 64 in flight", 2, partial(node, redis, 64), fixed, FLEXIBLE, others
    for threads, target in [(1, 1), (2, 1.5)]:
        title = f"Rust, memory, {threads} thread{'s' * (threads - 1)}"
        yield title, target, partial(rust, threads=threads), "token_bucket", "governor", [fixed, *others[1:]]
    for title, callers, in_flight in [("one caller", 1, 0), ("64 in flight", 64, 64)]:

        def sample(name, callers=callers, in_flight=in_flight):
            return go_zero(redis, callers) if name == "go-zero" else python(redis, in_flight, name)

        yield f"PeriodLimit from Python, Redis, {title}", None, sample, "period_limit", "go-zero", []


def race_takes(redis, is_wanted):
    for title, target, sample, ours, peer, others in take_races(redis):
        if not is_wanted(title):
            continue
        samples = alternate({name: partial(sample, name) for name in [ours, peer]})
        yield Race(title, target, ours, peer, column(samples), column(beside(sample, peer, others)))
        if title == "Node, Redis, 64 in flight":
            yield Race("Decisions for a second of Redis's CPU", 2, ours, peer, column(samples, "per_redis_second"), {})


def beside(sample, peer, others):
    return alternate({name: partial(sample, name) for name in [peer, *others] if others}, FEW_ROUNDS)


def requests_a_second(server):
    report = run(
        ["wrk", "--threads=1", "--connections=32", f"--duration={SECONDS}s", f"http://127.0.0.1:{server.port}/"]
    ).stdout
    assert "Non-2xx" not in report, report
    return {"rate": float(re.search(r"Requests/sec:\s*(\S+)", report)[1])}


def race_frameworks(redis, is_wanted):
    frameworks = [
        ("Flask", gunicorn("hello_flask:app"), "Flask-Limiter", 0.75),
        ("FastAPI", uvicorn("hello_fastapi:app"), "slowapi", 0.75),
        ("Express", ["node", "hello_express.js"], "express-rate-limit", 0.85),
    ]
    for name, command, peer, redis_target in frameworks:
        for store, url, target in [("memory", "", 0.9), ("Redis", redis.url, redis_target)]:
            if not is_wanted(title := f"{name} hello, {store}"):
                continue
            with contextlib.ExitStack() as servers:
                samplers = {}
                for limiter in ["none", "ratewell", "peer"]:
                    server = Server(command, cwd=BENCH, LIMITER=limiter, REDIS=url)
                    servers.callback(server.kill)
                    assert ("X-RateLimit-Remaining" in server.request().headers) == (limiter != "none")
                    samplers[limiter] = partial(requests_a_second, server)
                    samplers[limiter]()
                rates = column(alternate(samplers))
            rates = dict(zip([BARE, "ratewell", peer], rates.values(), strict=True))
            yield Race(title, target, "ratewell", BARE, rates, {name: rates[name] for name in [BARE, peer]})


def growth(redis):
    pairs = {
        "Rust gate, {:,} routes": (partial(rust, "routes"), [10, 10_000]),
        "Rust, {:,} keys": (partial(rust, "fixed_window"), [100_000, 1_000_000]),
        "Python, Redis, {} in flight": (lambda size: script("python", redis, size, "fixed_window"), [64, 640]),
        "Node, Redis, {} in flight": (lambda size: script("node", redis, size, "fixed_window"), [64, 640]),
    }
    figures = {}
    for title, (sample, sizes) in pairs.items():
        figures |= alternate({title.format(size): partial(sample, size) for size in sizes}, FEW_ROUNDS)
    resident = sorted((int(keys), size) for keys, size in rust("memory").items())
    memory = ", ".join(f"{size / 2**20:.1f} MiB after {keys:,}" for keys, size in resident)
    return (
        f"{growth_table(figures)}\n\n"
        f"- A default memory store holds {memory} distinct keys:\n"
        f"  {resident[-1][1] / 10**6:.1f} bytes for each key of its cap.\n"
        f"- 50,000 refused takes of one key cost {commands_for_refusals(redis)} Redis commands,\n"
        "  with those inside scripts (target: under 500)."
    )


def commands_for_refusals(redis):
    limiter = Limiter("1/hour", RedisStore(redis.url, prefix=uuid.uuid4().hex), on_store_error="raise")
    limiter.take("key")
    before = redis.client.info("stats")["total_commands_processed"]
    assert not any(limiter.take("key") for _ in range(50_000))
    return redis.client.info("stats")["total_commands_processed"] - before - 1


def main(words):
    def is_wanted(title):
        return not words or any(word.lower() in title.lower() for word in words)

    redis, races = Redis(), []
    try:
        for source in [race_takes, race_frameworks]:
            for race in source(redis, is_wanted):
                print(race, flush=True)
                races.append(race)
        sections = {"races": race_table(races), "others": others_table(races)}
        if is_wanted("growth"):
            sections["growth"] = growth(redis)
        if is_wanted("replay"):
            sections["replay"] = replay_table()
    finally:
        redis.kill()
    print("", *sections.values(), sep="\n\n")
    if not words:
        for name, text in sections.items():
            write_section(ROOT / "docs" / "performance.md", name, text)
        (ROOT / "docs" / "performance.svg").write_text(chart(races))


main(sys.argv[1:])
