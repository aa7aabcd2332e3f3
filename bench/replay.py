"""Times `ratewell replay` against awk, and measures its memory on a long log and a longer one.

It needs target/release/ratewell, and 1 GB in the temporary folder.
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.logs import AGENT, PAGES, START, address
from harness.processes import ROOT, run
from report import table
from stage import Stage
from turns import BOTH_CORES, on_cores

PROGRAM = ROOT / "target" / "release" / "ratewell"
AWK = ["awk", "{ seen[$1]++ } END { for (address in seen) count++; print count }"]
CLIENTS, SECONDS = 20_000, 86_400
LENGTHS = [200_000, 2_000_000]
CROWD = 1_000_000


def write_log(path: Path, lines: int) -> None:
    """A day in the combined format. A few clients are far busier than the rest, and lines are a little out of order."""
    chance = random.Random(lines)
    clients = [address(number) for number in range(CLIENTS)]
    start = int(START.timestamp())
    stamps = [time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(start + second)) for second in range(SECONDS + 3)]
    tails = [f'"GET {page} HTTP/1.1" 200 5120 "https://example.com/" "{AGENT}"' for page in PAGES]
    with path.open("w") as log:
        for line in range(lines):
            client, stamp = clients[int(CLIENTS * chance.random() ** 3)], stamps[line * SECONDS // lines + line % 3]
            log.write(f"{client} - - [{stamp}] {tails[line % len(tails)]}\n")


def timed(command: Sequence[object]) -> tuple[Any, float, float]:
    """Its JSON output, its seconds, and its peak memory in MiB.

    A child's peak starts from its parent's size, so the parent is a Python that has loaded nothing.
    """
    meter = (
        "import os, sys, time; argv, start = sys.argv[1:], time.perf_counter(); "
        "_, status, usage = os.wait4(os.posix_spawnp(argv[0], argv, os.environ), 0); "
        "print(time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr); sys.exit(status != 0)"
    )
    done = run(on_cores(BOTH_CORES, [sys.executable, "-IS", "-c", meter, *command]), seconds=300)
    seconds, kibibytes = done.stderr.split()[-2:]
    return json.loads(done.stdout), float(seconds), int(kibibytes) / 1024


def measure(log: Path, lines: int) -> list[str]:
    replay = [PROGRAM, "replay", "--json", "--rate", "100/minute", log]
    addresses, awk, _ = timed([*AWK, log])
    summary, plain, peak = timed(replay)
    _, full, full_peak = timed([*replay, "--suggest", "--html", log.with_suffix(".html")])
    assert (summary["requests"], summary["clients"]) == (lines, addresses)
    return [f"{lines:,}", f"{awk:.2f} s", f"{plain:.2f} s", f"{peak:.0f} MiB", f"{full:.2f} s, {full_peak:.0f} MiB"]


def crowd_sentence(log: Path, lines: int) -> str:
    """The most that there can be to remember: each line has a client and a path of its own, all within one window."""
    with log.open("w") as text:
        for line in range(lines):
            client = f"2001:db8:{line >> 16:x}:{line & 0xFFFF:x}::1"
            stamp = f"{START:%d/%b/%Y:%H:%M}:{line * 60 // lines:02} +0000"
            text.write(f'{client} - - [{stamp}] "GET /api/{line} HTTP/1.1" 200 5120\n')
    flags = ["--json", "--rate", "100/minute", "--suggest", "--html", log.with_suffix(".html")]
    summary, _, mebibytes = timed([PROGRAM, "replay", *flags, log])
    assert summary["clients"] == lines
    return (
        f"{lines:,} lines in one minute, each with an IPv6 client and a path of its own, take "
        f"{mebibytes:.0f} MiB with `--suggest --html`."
    )


def replay_section(_: Stage, scale: float) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for size in LENGTHS:
            write_log(log := Path(folder) / "access.log", lines := round(size * min(1, scale)))
            rows.append(measure(log, lines))
        crowd = crowd_sentence(log, round(CROWD * min(1, scale)))
    titles = [f"Lines from {CLIENTS:,} clients", "awk", "`replay`", "Peak memory", "With `--suggest --html`"]
    return f"{table(titles, rows)}\n\n{crowd}"
