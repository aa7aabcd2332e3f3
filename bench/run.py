"""Races Ratewell against its peers. docs/performance.md has the method."""

import argparse
import re
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from figures import run_race
from frameworks import framework_races
from growth import growth_section
from hot_key import hot_key_section
from page import machine_section, write_rows, write_section
from races import Race, Row, call_races
from replay import replay_section
from report import line
from stage import Stage, set_stage
from upstream import transport_section, upstream_section
from waiting import waiting_section

SECTIONS = {
    "machine": machine_section,
    "waiting": waiting_section,
    "eight processes": hot_key_section,
    "growth": growth_section,
    "replay": replay_section,
    "transports": transport_section,
    "upstream": upstream_section,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run only what has a title that one of these regexes finds")
    parser.add_argument("--list", action="store_true", help="print the titles")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/performance.md")
    parser.add_argument("--heats", type=int, help="how many fresh processes of each contestant to time")
    parser.add_argument("--scale", type=float, default=1, help="multiplies how long each warms up and is timed")
    return parser.parse_args()


def jobs(stage: Stage, options: argparse.Namespace) -> Iterator[tuple[list[str], Callable[[], list[str]]]]:
    """Titles that are wanted, and a job that measures and writes them, and gives the titles that it has renewed."""
    is_wanted = re.compile("|".join(options.patterns), re.IGNORECASE).search
    all_races = [*call_races(stage), *framework_races(stage)]

    def do_race(race: Race, rows: list[Row]) -> list[str]:
        fresh = run_race(stage, race, rows, options.scale)
        print(*(line(*item) for item in fresh.items()), sep="\n", flush=True)
        if options.write:
            write_rows([row for each in all_races for row in each.rows], fresh)
        return [row.title for row in fresh]

    def do_section(name: str) -> list[str]:
        text = SECTIONS[name](stage, options.scale)
        print(f"\n{text}", flush=True)
        if options.write:
            write_section(name, text)
        return [name]

    for race in all_races:
        if rows := [replace(row, heats=options.heats or row.heats) for row in race.rows if is_wanted(row.title)]:
            yield [row.title for row in rows], partial(do_race, race, rows)
    for name in filter(is_wanted, SECTIONS):
        yield [name], partial(do_section, name)


def main() -> str | None:
    options, start, failed = parse_options(), time.monotonic(), []
    with set_stage() as stage:
        wanted = list(jobs(stage, options))
        if not wanted:
            return "No title matches. --list prints them."
        if options.list:
            return print(*(title for titles, _ in wanted for title in titles), sep="\n")
        for titles, job in wanted:
            try:
                renewed = job()
            except Exception:
                traceback.print_exc()
                renewed = []
            failed += [title for title in titles if title not in renewed]
            print(f"({time.monotonic() - start:.0f} s)", flush=True)
    return "\n  ".join(["These failed, and their figures were not renewed:", *failed]) if failed else None


if __name__ == "__main__":
    # So that a run that is told to end also stops its servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
