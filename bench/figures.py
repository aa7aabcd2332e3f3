"""Runs a race's heats, and boils them down to each row's figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from races import Race, Row
from stage import Stage
from turns import Work, heat, lined_up


@dataclass(frozen=True)
class Figures:
    """Each pair is ours, and then the other's."""

    ratios: list[float]
    """Our rate over the other's, in each heat."""
    rates: tuple[float, float]
    cpu: tuple[float, float]
    """Seconds for each decision or request, or 0 if that is not known."""
    bare_rate: float | None

    @property
    def ratio(self) -> float:
        return middle(self.ratios)


def middle(values: Sequence[float]) -> float:
    """The mean, but for the highest and the lowest of three or more."""
    return fmean(sorted(values)[1:-1] or values)


def figures_of(row: Row, heats: Sequence[dict[str, Work]]) -> Figures:
    def rates(name: str) -> list[float]:
        return [each[name].count / getattr(each[name], row.clock) for each in heats]

    def cpu(name: str) -> float:
        return fmean(each[name].cpu / each[name].count for each in heats) if row.clock != "redis_cpu" else 0

    return Figures(
        [ours / other for ours, other in zip(rates(row.ours), rates(row.against), strict=True)],
        (fmean(rates(row.ours)), fmean(rates(row.against))),
        (cpu(row.ours), cpu(row.against)),
        fmean(rates(row.bare)) if row.bare else None,
    )


def run_race(stage: Stage, race: Race, rows: Sequence[Row], scale: float) -> dict[Row, Figures]:
    """A heat starts only the entrants that a row still needs. A row is left out if one of its entrants has failed."""
    stage.redis("FLUSHALL")
    heats = []
    for number in range(max(row.heats for row in rows)):
        names = [name for row in rows if number < row.heats for name in row.entrants]
        with lined_up({name: partial(race.start, name) for name in names}) as contestants:
            heats.append(heat(contestants, race.pace.scaled(scale), stage.redis_pid))
    whole = [row for row in rows if all(name in each for name in row.entrants for each in heats[: row.heats])]
    return {row: figures_of(row, heats[: row.heats]) for row in whole}
