"""Writes docs/performance.md and its chart. figures.json keeps each row's heats, so that a run may redo only some."""

import json
import platform
import re
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from chart import chart
from figures import Figures
from harness.processes import ROOT, run
from races import Row
from report import Results, duration, sections
from stage import BENCH, Stage, round_trip

PAGE, KEPT = ROOT / "docs" / "performance.md", BENCH / "figures.json"
PYTHON_PEERS = ["limits", "redis", "hiredis", "rust-py-rate-limit", "throttled-py", "Flask-Limiter", "slowapi"]
PYTHON_PEERS += ["django-ratelimit", "djangorestframework", "aiolimiter", "pyrate-limiter"]
NODE_PEERS = ["rate-limiter-flexible", "ioredis", "express-rate-limit", "rate-limit-redis", "bottleneck"]
NODE_PEERS += ["@fastify/rate-limit", "koa-ratelimit", "hono-rate-limiter", "@nestjs/throttler"]
RUST_PEERS = ["governor", "tower_governor"]


def write_section(name: str, text: str) -> None:
    section = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    page, count = section.subn(lambda _: text + "\n", PAGE.read_text())
    assert count == 1, f"{PAGE} has no place for {name}"
    PAGE.write_text(page)


def write_rows(rows: Sequence[Row], fresh: Results) -> None:
    """`rows` are all that there are. Those that were not run keep their last figures."""
    kept = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    kept |= {row.title: asdict(own) for row, own in fresh.items()}
    results = {row: Figures(**kept[row.title]) for row in rows if row.title in kept}
    lines = [f"  {json.dumps(row.title)}: {json.dumps(kept[row.title])}" for row in results]
    KEPT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, text in sections(results).items():
        write_section(name, text)
    PAGE.with_suffix(".svg").write_text(chart(results))


def machine_section(stage: Stage, _: float) -> str:
    def found(pattern: str, path: Path) -> str:
        return re.findall(pattern, path.read_text())[0]

    def of_npm(name: str) -> str:
        return json.loads((ROOT / "node_modules" / name / "package.json").read_text())["version"]

    runtimes = {
        "Redis": stage.redis.client.info("server")["redis_version"],
        "Rust": run(["rustc", "--version"]).stdout.split()[1],
        "Python": platform.python_version(),
        "Node": run(["node", "--version"]).stdout.strip("v\n"),
    }
    peers = {
        **{name: version(name) for name in PYTHON_PEERS},
        **{name: of_npm(name) for name in NODE_PEERS},
        **{name: found(f'name = "{name}"\nversion = "(.*)"', ROOT / "Cargo.lock") for name in RUST_PEERS},
        "Bucket4j": found(r"-core</artifactId>\s*<version>(.*)<", BENCH / "jvm" / "pom.xml"),
        "go-zero": found(r"go-zero v(\S+)", ROOT / "tests" / "interop" / "gozero" / "go.mod"),
    }
    near, far = (duration(round_trip(url)) for url in [stage.redis.url, stage.far_url])
    items = [
        f"**Machine:** 2 cores of {found(r'model name.*: (.*)', Path('/proc/cpuinfo'))}. "
        + ", ".join(map(" ".join, runtimes.items())),
        f"**Round trip:** a `PING` from redis-py takes {near} on loopback, and {far} through the relay",
        "**Peers:** " + ", ".join(map(" ".join, peers.items())),
    ]
    return "\n".join(textwrap.fill(f"- {item}.", 120, subsequent_indent="  ", break_on_hyphens=False) for item in items)
