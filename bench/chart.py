"""Each ratio to a peer as a bar on a logarithmic scale."""

import math

from report import Results, times

WIDTH, LEAST = 900, 1 / 8


def x(ratio: float) -> int:
    return round(400 + 48 * math.log2(max(ratio, LEAST)))


def chart(results: Results) -> str:
    """Of the rows with no variation, which in a title follows a second comma."""
    places = {"memory": ", memory", "redis": ", Redis", "frameworks": ""}
    bars = [
        (row.title.replace("`", "") + places[row.table], row.against.partition(":")[0], own.ratio)
        for row, own in results.items()
        if row.table in places and row.against != row.bare and row.title.count(",") < 2 and "against" not in row.title
    ]
    height = 22 * len(bars) + 68
    parts = [
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        '<text x="16" y="24" font-weight="bold">Ratewell\'s rate over its peer\'s</text>',
    ]
    for ratio in [0.25, 0.5, 1, 2, 4, 8, 16, 32]:
        parts.append(f'<path d="M{x(ratio)} 36V{height - 24}" stroke="{"#555" if ratio == 1 else "#e4e4e4"}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{height - 8}" text-anchor="middle" fill="#555">{ratio:g}x</text>')
    for index, (title, peer, ratio) in enumerate(bars):
        y, (left, right), colour = 44 + 22 * index, sorted([x(1), x(ratio)]), "#2a7ab0" if ratio >= 1 else "#d98324"
        parts.append(f'<text x="16" y="{y + 12}">{title}</text>')
        parts.append(f'<rect x="{left}" y="{y}" width="{right - left}" height="16" fill="{colour}"/>')
        parts.append(f'<text x="{right + 8}" y="{y + 12}">{times(ratio)} {peer}</text>')
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {frame}>", *parts, "</svg>\n"])
