#!/usr/bin/env python3
"""Draws the last column of benchmark tables, our time over the best peer's, as an SVG bar chart."""

import sys
from pathlib import Path
from xml.sax.saxutils import escape

PANEL, LABEL, UNIT, ROW, TOP = 370, 160, 75, 17, 64
LONGEST = 2.2  # A longer bar is cut short, and keeps its figure.


def ratios(page, name):
    table = page.split(f"<!-- {name} -->")[1].split("<!-- end -->")[0]
    for line in table.strip().splitlines()[2:]:
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if cells[-1] != "-":
            yield cells[0], float(cells[-1])


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def panel(left, title, rows):
    zero = left + LABEL
    yield text(zero, TOP - 12, title, 'font-weight="bold"')
    yield f'<path d="M{zero + UNIT} {TOP - 4}v{len(rows) * ROW + 4}" stroke="#888" stroke-dasharray="3"/>'
    for index, (name, ratio) in enumerate(rows):
        y, width = TOP + index * ROW, min(ratio, LONGEST) * UNIT
        colour = "#4c8fc0" if ratio <= 1 else "#e8873a"
        yield text(zero - 6, y + 11, name, 'text-anchor="end"')
        yield f'<rect x="{zero}" y="{y}" width="{width:.0f}" height="{ROW - 4}" fill="{colour}"/>'
        yield text(zero + max(width, UNIT) + 5, y + 11, f"{ratio:.2g}")


def main(page, names):
    tables = [(name, list(ratios(page, name))) for name in names]
    width, height = PANEL * len(tables), TOP + ROW * max(len(rows) for _, rows in tables) + 12
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">')
    print(f'<rect width="{width}" height="{height}" fill="white"/>')
    title = "Heap: time over the fastest no_std peer. Left of the dashes is faster; /2 is two threads."
    print(text(16, 24, title, 'font-size="14" font-weight="bold"'))
    for index, (name, rows) in enumerate(tables):
        print(*panel(index * PANEL, name, rows), sep="\n")
    print("</svg>")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit("usage: chart.py PAGE.md TABLE...")
    main(Path(sys.argv[1]).read_text(encoding="utf-8"), sys.argv[2:])
