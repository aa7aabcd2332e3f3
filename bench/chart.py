"""Each ratio to a peer as a bar on a logarithmic scale, with its target as a tick."""

import math

from report import Results, is_met

WIDTH = 900


def x(ratio: float) -> int:
    return round(420 + 56 * math.log2(ratio))


def chart(results: Results) -> str:
    bars = [(row, own) for row, own in results.items() if row.table == "peers"]
    height = 28 * len(bars) + 68
    parts = [
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        '<text x="16" y="24" font-weight="bold">Ratewell\'s rate over its peer\'s. A tick marks the target; '
        "an orange bar misses it, or is slower than the peer.</text>",
    ]
    for ratio in [0.5, 1, 2, 4, 8, 16, 32]:
        parts.append(f'<path d="M{x(ratio)} 36V{height - 24}" stroke="{"#555" if ratio == 1 else "#e4e4e4"}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{height - 8}" text-anchor="middle" fill="#555">{ratio:g}x</text>')
    for index, (row, own) in enumerate(bars):
        y, (left, right), tick = 44 + 28 * index, sorted([x(1), x(own.ratio)]), x(row.target or 1)
        colour = "#2a7ab0" if is_met(row, own) and own.ratio >= 1 else "#d98324"
        parts.append(f'<text x="16" y="{y + 13}">{row.title.replace("`", "")}</text>')
        parts.append(f'<rect x="{left}" y="{y}" width="{right - left}" height="18" fill="{colour}"/>')
        if row.target:
            parts.append(f'<path d="M{tick} {y - 3}v24" stroke="#111" stroke-width="2"/>')
        parts.append(f'<text x="{max(right, tick) + 8}" y="{y + 13}">{own.ratio:.2f}x {row.against}</text>')
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f"<svg {frame}>", *parts, "</svg>\n"])
