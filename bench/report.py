"""The rows' figures as Markdown."""

from collections.abc import Callable, Iterable, Sequence

from figures import Figures
from races import ALGORITHMS, Row

Results = dict[Row, Figures]


def short(number: float) -> str:
    scale, suffix = (1e6, "M") if number >= 999_500 else (1e3, "k")
    return f"{number / scale:.3g}{suffix}"


def duration(seconds: float) -> str:
    scale, unit = (1e9, "ns") if seconds < 999.5e-9 else (1e6, "µs") if seconds < 999.5e-6 else (1e3, "ms")
    scale, unit = (1, "s") if seconds >= 0.9995 else (scale, unit)
    return f"{seconds * scale:.3g} {unit}" if seconds else ""


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [titles, rule, *rows])


def times(ratio: float) -> str:
    return f"{ratio:.{1 if ratio >= 10 else 2 if ratio >= 0.1 else 3}f}x"


def _ratio(own: Figures, turned: Callable[[float], float] = float) -> str:
    ratios = [*map(turned, own.ratios)]
    spread = f" ±{(max(ratios) - min(ratios)) / 2:.2f}" if len(ratios) > 1 else ""
    return f"**{times(turned(own.ratio))}**{spread}"


def _beside_peer(row: Row, own: Figures) -> list[str]:
    ours, theirs = ([short(rate), duration(cpu)] for rate, cpu in zip(own.rates, own.cpu, strict=True))
    return [*ours, row.against, *theirs, _ratio(own)]


def _lengths(_: Row, own: Figures) -> list[str]:
    return [*(duration(1 / rate) for rate in own.rates), _ratio(own, lambda ratio: 1 / ratio)]


def _imports(row: Row, own: Figures) -> list[str]:
    return [duration(1 / own.rates[0]), row.against, duration(1 / own.rates[1])]


def _shares(row: Row, own: Figures) -> list[str]:
    assert own.bare_rate
    ours, theirs = (f"{rate / own.bare_rate:.0%}" for rate in own.rates)
    peer = [""] * 3 if row.against == row.bare else [row.against.partition(":")[0], theirs, _ratio(own)]
    return [short(own.bare_rate), f"**{ours}**", *peer]


_WITH_PEER = (["Work", "Ratewell /s", "CPU", "Against", "Its /s", "Its CPU", "Ratio"], _beside_peer)
_LAYOUTS = {
    "memory": _WITH_PEER,
    "redis": _WITH_PEER,
    "calls": (["Call", "Time", "The plain call's", "Times as long"], _lengths),
    "imports": (["Work", "Ratewell", "Against", "Its time"], _imports),
    "frameworks": (["App", "Bare /s", "Ratewell keeps", "Usual limiter", "It keeps", "Ratio"], _shares),
}


def line(row: Row, own: Figures) -> str:
    """For the terminal, as each race ends."""
    cells = _LAYOUTS.get(row.table, _WITH_PEER)[1](row, own)
    cpu = f"; CPU {duration(own.cpu[0])} against {duration(own.cpu[1])}" if row.table == "frameworks" else ""
    return f"{row.title}: {' | '.join(filter(None, cells)).replace('**', '')}{cpu}"


def _algorithms(results: Results) -> str:
    ratios = {(row.title.partition(":")[0], row.ours): times(own.ratio) for row, own in results.items()}
    works = dict.fromkeys((row.title.partition(":")[0], row.against) for row in results if row.table == "algorithms")
    rows = [[work, peer, *(ratios.get((work, name), "") for name in ALGORITHMS)] for work, peer in works]
    return table(["Work", "Against", *(name.replace("_", " ").capitalize() for name in ALGORITHMS)], rows)


def sections(results: Results) -> dict[str, str]:
    """By the names that mark their places in docs/performance.md."""
    tables = {
        name: table(titles, [[row.title, *cells(row, own)] for row, own in results.items() if row.table == name])
        for name, (titles, cells) in _LAYOUTS.items()
    }
    return {**tables, "algorithms": _algorithms(results)}
