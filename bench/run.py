"""Races Ratewell against its peers."""

import argparse
import re
from dataclasses import replace

from figures import run_race
from races import races
from stage import set_stage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only the rows whose titles match one, in any case")
    parser.add_argument("--list", action="store_true", help="print the titles")
    parser.add_argument("--heats", type=int, help="how many fresh processes of each contestant to time")
    parser.add_argument("--scale", type=float, default=1, help="multiplies how long each warms up and is timed")
    options = parser.parse_args()
    wanted = re.compile("|".join(options.patterns), re.IGNORECASE)
    with set_stage() as stage:
        for race in races(stage):
            rows = [replace(row, heats=options.heats or row.heats) for row in race.rows if wanted.search(row.title)]
            if options.list:
                print("".join(f"{row.title}\n" for row in rows), end="")
            elif rows:
                pace = replace(race.pace, warm=race.pace.warm * options.scale, timed=race.pace.timed * options.scale)
                for title, own in run_race(stage, race, rows, pace).items():
                    heats = " ".join(f"{ratio:.3f}" for ratio in own.ratios)
                    cpu = " against ".join(f"{seconds * 1e6:.3f}" for seconds in own.cpu)
                    print(f"{title}: {own.ratio:.3f}x the rate (heats: {heats}); CPU {cpu} µs", flush=True)


if __name__ == "__main__":
    main()
