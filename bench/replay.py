"""Times `ratewell replay` against awk, and measures its memory on a long log and a longer one.

Run by itself it prints the figures. It needs target/release/ratewell, and 2 GB in the temporary folder.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness.logs import AGENT, PAGES, START, address
from harness.processes import ROOT
from report import table

PROGRAM = ROOT / "target" / "release" / "ratewell"
AWK = ["awk", "{ seen[$1]++ } END { for (address in seen) count++; print count }"]
CLIENTS, SECONDS = 20_000, 86_400
SHORT, LONG = 1_000_000, 10_000_000
ROUNDS, TARGET = 5, 6


def write_log(path, lines):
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


def timed(command):
    started = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - started, json.loads(output)


def peak_memory(command):
    """In MiB. A child's peak starts from its parent's size, so the parent is a Python that has loaded nothing."""
    meter = (
        "import os, sys; argv = sys.argv[1:]; "
        "print(os.wait4(os.posix_spawn(argv[0], argv, os.environ), 0)[2].ru_maxrss)"
    )
    output = subprocess.run([sys.executable, "-IS", "-c", meter, *command], check=True, stdout=subprocess.PIPE).stdout
    return int(output.split()[-1]) / (2**20 if sys.platform == "darwin" else 2**10)


def measure(log, lines):
    replay = [PROGRAM, "replay", "--json", "--rate", "100/minute", log]
    everything = [*replay, "--suggest", "--html", log.with_suffix(".html")]
    rounds = []
    for _ in range(ROUNDS if lines == SHORT else 1):
        (awk, addresses), (plain, summary), (full, _) = map(timed, [[*AWK, log], replay, everything])
        assert (summary["requests"], summary["clients"]) == (lines, addresses)
        rounds.append((awk, plain, full, plain / awk))
    awk, plain, full, ratio = map(median, zip(*rounds, strict=True))
    return [
        f"{lines:,}",
        f"{awk:.2f} s",
        f"{plain:.2f} s",
        f"**{ratio:.1f}x**, {'met' if ratio <= TARGET else '**missed**'}",
        f"{peak_memory(replay):.0f} MiB",
        f"{full:.2f} s, {peak_memory(everything):.0f} MiB",
    ]


def replay_table():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for lines in [SHORT, LONG]:
            write_log(log := Path(folder) / "access.log", lines)
            rows.append(measure(log, lines))
    ratio = f"Times as long (target: {TARGET})"
    titles = [f"Lines from {CLIENTS:,} clients", "awk", "`replay`", ratio, "Peak memory", "With `--suggest --html`"]
    return table(titles, rows)


if __name__ == "__main__":
    print(replay_table())
