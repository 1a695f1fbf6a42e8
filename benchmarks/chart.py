"""The bar chart in docs/performance.md."""

from collections.abc import Mapping

_COLOURS = {"floor": "#9aa0a6", "serve": "#4c8c00", "copy-and-diff": "#c5652b"}


def bars(rates: Mapping[str, Mapping[str, float]]) -> str:
    """`rates` holds, for each review, each server's reviews a second."""
    top = max(rate for row in rates.values() for rate in row.values())
    parts, y = ['<text x="12" y="22" font-weight="bold">Reviews a second on one core</text>'], 30
    for review, row in rates.items():
        y += 12
        parts.append(f'<text x="12" y="{y + 13}" font-weight="bold">{review}</text>')
        for server, rate in row.items():
            width = max(1, round(400 * rate / top))
            parts.append(f'<text x="180" y="{y + 13}" text-anchor="end">{server}</text>')
            parts.append(f'<rect x="188" y="{y}" width="{width}" height="17" fill="{_COLOURS[server]}"/>')
            parts.append(f'<text x="{194 + width}" y="{y + 13}">{rate:,.0f}</text>')
            y += 21
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{y + 10}" style="font: 13px sans-serif">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
