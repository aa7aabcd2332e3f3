"""The benchmark's figures as Markdown tables and as a chart."""

import math
import re
from dataclasses import dataclass
from statistics import median


@dataclass
class Race:
    title: str
    target: float | None
    ours: str
    peer: str
    rates: dict[str, list[float]]
    """Each contestant's rate in each round."""
    other_rates: dict[str, list[float]]

    def ratios(self, name, rates):
        return [own / peers for own, peers in zip(rates[name], rates[self.peer], strict=True)]

    @property
    def ratio(self):
        return median(self.ratios(self.ours, self.rates))

    def __str__(self):
        return f"{self.title}: {self.ratio:.2f}x {self.peer}"


def short(number):
    scale, suffix = (1e6, "M") if number >= 999_500 else (1e3, "k")
    return f"{number / scale:.3g}{suffix}"


def table(titles, rows):
    rule = ["---", *["--:"] * (len(titles) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [titles, rule, *rows])


def race_table(races):
    def row(race):
        ratios = race.ratios(race.ours, race.rates)
        ours, peers = (short(median(race.rates[name])) for name in [race.ours, race.peer])
        target = race.target and f"{race.target:g}x, {'met' if race.ratio >= race.target else '**missed**'}"
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        return [race.title, ours, race.peer, peers, f"**{race.ratio:.2f}x**", spread, target or ""]

    return table(["Work", "Ratewell /s", "Against", "Its /s", "Ratio", "Range", "Target"], map(row, races))


def others_table(races):
    def row(race):
        ratios = {name: median(race.ratios(name, race.other_rates)) for name in race.other_rates if name != race.peer}
        return [race.title, ", ".join(f"{name.replace('_', ' ')} {ratio:.2f}x" for name, ratio in ratios.items())]

    return table(["Work", "Against the same peer"], [row(race) for race in races if race.other_rates])


def growth_table(samples):
    def time(seconds):
        return f"{seconds * 1e9:.0f} ns" if seconds < 1e-5 else f"{seconds * 1e3:.2f} ms"

    def row(title, own):
        rate, usual, slow = (median(each[field] for each in own) for field in ["rate", "p50", "p99"])
        return [title, short(rate), time(usual), time(slow)]

    return table(["Work", "Takes /s", "Median", "p99"], [row(*item) for item in samples.items()])


def write_section(path, name, text):
    section = re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    path.write_text(section.sub(lambda _: text + "\n", path.read_text()))


def chart(races):
    """Each ratio to a peer as a bar on a logarithmic scale, with its target as a tick."""
    races = [race for race in races if race.target and "hello" not in race.title]
    height = 30 * len(races) + 64

    def x(ratio):
        return round(400 + 62 * math.log2(ratio))

    parts = [f'<rect width="820" height="{height}" fill="#fff"/>']
    parts.append(
        '<text x="16" y="24" font-weight="bold">Ratewell\'s rate over its peer\'s; a tick marks the target</text>'
    )
    for ratio in [0.5, 1, 2, 4, 8, 16, 32]:
        parts.append(f'<path d="M{x(ratio)} 36V{height - 24}" stroke="{"#555" if ratio == 1 else "#e4e4e4"}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{height - 8}" text-anchor="middle" fill="#555">{ratio:g}x</text>')
    for index, race in enumerate(races):
        y, (left, right) = 44 + 30 * index, sorted([x(1), x(race.ratio)])
        colour = "#2a7ab0" if race.ratio >= race.target else "#d98324"
        parts.append(f'<text x="16" y="{y + 13}">{race.title}</text>')
        parts.append(f'<rect x="{left}" y="{y}" width="{right - left}" height="18" fill="{colour}"/>')
        parts.append(f'<path d="M{x(race.target)} {y - 3}v24" stroke="#111" stroke-width="2"/>')
        parts.append(f'<text x="{max(right, x(race.target)) + 8}" y="{y + 13}">{race.ratio:.2f}x {race.peer}</text>')
    attributes = (
        f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {height}" font-family="sans-serif" font-size="13"'
    )
    return "\n".join([f"<svg {attributes}>", *parts, "</svg>\n"])
