"""The README's chart."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.harness import Case

_OURS, _OTHERS = "#1f6fb2", "#a9b1ba"


def draw(cases: Sequence[Case], title: str, path: Path) -> None:
    ranked = sorted(cases, key=lambda case: case.median, reverse=True)
    figure = Figure(figsize=(8, 0.7 + 0.34 * len(cases)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [case.name.replace("`", "") for case in ranked],
        [case.median for case in ranked],
        color=[_OURS if case.name.startswith("Beamload") else _OTHERS for case in ranked],
    )
    axes.bar_label(bars, fmt="%.1f s", padding=4)
    axes.margins(x=0.1, y=0.02)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.suptitle(f"{title}. Shorter is faster.")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "beamload"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
