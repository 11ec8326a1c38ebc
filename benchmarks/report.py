"""The table and the chart of a run of `benchmarks.cpu --json`: `python -m benchmarks.report JSON SVG`."""

import json
import math
import sys
from pathlib import Path
from xml.sax.saxutils import escape

ROW, PANEL, MARGIN, TOP = 15, 180, 270, 44
OCTAVE = 45  # pixels for a factor of two


def ratios(run: dict) -> dict[str, dict[str, float]]:
    """For each model, and last for their mean, the ratio in each measure."""
    table: dict[str, dict[str, float]] = {}
    for result in run["results"]:
        table.setdefault(result["model"], {})[result["measure"]] = result["ratio"]
    return table | {"geometric mean": run["means"]}


def markdown(run: dict) -> str:
    """Times are those of the first measure."""
    measures = list(run["means"])
    first = {result["model"]: result for result in run["results"] if result["measure"] == measures[0]}
    lines = [["Model", "Ours", "Best peer", "Floor", *measures], ["---"] * (4 + len(measures))]
    for model, row in ratios(run).items():
        times = ["", "", ""]
        if result := first.get(model):
            peer = min(result["peers"], key=result["peers"].get)
            times = [f"{t * 1e6:,.0f}" for t in (result["ours"], result["peers"][peer], result["floor"])]
            times[1] += f" {peer}"
        cells = [f"{row[m]:.2f}" if row[m] >= 1 else f"**{row[m]:.2f}**" for m in measures]
        lines.append([model, *times, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(run: dict) -> str:
    """A panel for each measure, on a logarithmic scale: a loss is as long as the same win."""
    table = ratios(run)
    width, height = MARGIN + PANEL * len(run["means"]), TOP + ROW * len(table) + 8
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for number, model in enumerate(table):
        parts.append(
            f'<text x="{MARGIN - 8}" y="{TOP + ROW * number + 10}" text-anchor="end">{escape(model)}</text>'
        )
    for column, measure in enumerate(run["means"]):
        level = MARGIN + PANEL * column + OCTAVE * 2 // 3
        parts.append(f'<text x="{level - 12}" y="16" font-weight="bold">{escape(measure)}</text>')
        for number, row in enumerate(table.values()):
            length, y = OCTAVE * math.log2(row[measure]), TOP + ROW * number
            colour = "#c0392b" if length < 0 else "#2471a3"
            box = f'x="{level + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="{ROW - 3}"'
            parts.append(f'<rect {box} fill="{colour}"/>')
        for factor in (1, 2, 4):
            x = level + OCTAVE * math.log2(factor)
            parts.append(f'<path d="M{x:.0f} {TOP - 4}V{height - 6}" stroke="#555" stroke-width="0.5"/>')
            parts.append(f'<text x="{x:.0f}" y="{TOP - 8}" text-anchor="middle">{factor}x</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="11">', *parts, "</svg>\n"])


if __name__ == "__main__":
    results = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(chart(results))
    print(markdown(results))
