"""Drawing one chart."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from connectors.extras import needs

with needs("plot"):
    import matplotlib
    from matplotlib import dates, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Times = NDArray[np.datetime64]
Values = NDArray[np.float64]

_MOST_POINTS = 800
_GAP = 5  # A pause of so many usual steps breaks the line.
_INK, _FAINT, _GRID = "#1f2933", "#616e7c", "#e4e7eb"
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_STYLE: Any = {
    "font.size": 8.5,
    "text.parse_math": False,
    "text.color": _INK,
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "ytick.left": False,
    "axes.edgecolor": "#9aa5b1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.12,
}


@dataclass(frozen=True)
class Interval:
    name: str
    length: timedelta
    caption: str
    step: timedelta  # Over which readings are averaged, if there are too many to draw.
    step_name: str


INTERVALS = [
    Interval("day", timedelta(days=1), "Past 24 hours", timedelta(minutes=5), "5-minute"),
    Interval("week", timedelta(days=7), "Past 7 days", timedelta(minutes=30), "half-hourly"),
    Interval("month", timedelta(days=28), "Past 28 days", timedelta(hours=2), "2-hourly"),
    Interval("year", timedelta(days=365), "Past 365 days", timedelta(days=1), "daily"),
]


def draw(
    title: str, interval: Interval, now: datetime, times: Times, lines: Mapping[str, Values], size: tuple[int, int]
) -> bytes:
    """A PNG of `size` pixels. `times` ascend, and NaN stands for a missing value."""
    start = np.datetime64(now - interval.length)
    shown = times >= start
    end = np.append(times[shown], np.datetime64(now)).max()
    dpi = max(72, size[0] / 6.4)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((size[0] / dpi, size[1] / dpi), dpi, layout="constrained")
        axes = figure.subplots()
        averaged = False
        for number, values in enumerate(lines.values()):
            known = shown & np.isfinite(values)
            averaged |= _line(axes, times[known], values[known], np.timedelta64(interval.step), number)
        _time_axis(axes, interval, start, end)
        axes.grid(axis="y", color=_GRID)
        if any((shown & np.isfinite(values)).any() for values in lines.values()):
            axes.yaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
        else:
            axes.set_yticks([])
            axes.text(0.5, 0.5, "No readings", transform=axes.transAxes, ha="center", color=_FAINT, size=11)
        if len(lines) > 1:
            figure.legend(axes.lines, list(lines), loc="outside lower center", ncols=min(4, len(lines)), frameon=False)
        caption = f"{interval.caption}, to {now.day} {now:%b %Y %H:%M}"
        if averaged and figure.get_figwidth() > 5:
            caption += f" · {interval.step_name} mean and range"
        axes.annotate(caption, (0, 1), (0, 6), "axes fraction", "offset points", color=_FAINT)
        axes.set_title(
            textwrap.fill(title, int(9.5 * figure.get_figwidth())), loc="left", pad=20, size=11, weight="bold"
        )
        png = BytesIO()
        figure.savefig(png, format="png")
    return png.getvalue()


def _line(axes: Axes, times: Times, values: Values, step: np.timedelta64, number: int) -> bool:
    """More readings than the chart has room for become their mean and range in each step. Tells if they did."""
    low = high = values
    averaged = len(times) > _MOST_POINTS
    if averaged:
        _, firsts, counts = np.unique((times - np.datetime64(0, "us")) // step, return_index=True, return_counts=True)
        low, high = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
        times, values = times[firsts + counts // 2], np.add.reduceat(values, firsts) / counts
    pauses = np.diff(times).astype(np.int64)
    breaks = np.flatnonzero(pauses > _GAP * np.median(pauses)) + 1 if len(pauses) else np.empty(0, np.intp)
    times = np.insert(times, breaks, times[breaks])
    values, low, high = (np.insert(each, breaks, np.nan) for each in (values, low, high))
    missing = np.isnan(np.pad(values, 1, constant_values=np.nan))
    colour = _COLOURS[number % len(_COLOURS)]
    if averaged:
        axes.fill_between(times, low, high, color=colour, alpha=0.18, linewidth=0)
    # A reading with no neighbour draws no line, so it needs a dot.
    dots = np.ones(len(times), bool) if len(times) <= 40 else missing[:-2] & missing[2:]
    dashes = ["-", "--", ":"][number // len(_COLOURS) % 3]
    (line,) = axes.plot(times, values, dashes, color=colour, linewidth=1.2, marker="o", markersize=3, markevery=dots)
    line.set(clip_on=False, in_layout=False)  # The newest dot stands on the edge.
    return averaged


def _time_axis(axes: Any, interval: Interval, start: np.datetime64, end: np.datetime64) -> None:
    room = axes.figure.get_figwidth() / 6.4
    every = 1 if room > 0.8 else 2
    calendar: Any = dates
    locator, pattern = {
        "day": (calendar.HourLocator(range(0, 24, 3 * every)), "{0:%H:%M}"),
        "week": (calendar.DayLocator(interval=every), "{0:%a} {0.day}"),
        "month": (calendar.DayLocator(interval=4 * every), "{0.day} {0:%b}"),
        "year": (calendar.MonthLocator(range(1, 13, every)), "{0:%b}"),
    }[interval.name]

    def label(number: float, _: object) -> str:
        moment = calendar.num2date(number)
        if interval.name == "day" and not moment.hour:
            return f"{moment.day} {moment:%b}"
        return str(moment.year) if interval.name == "year" and moment.month == 1 else pattern.format(moment)

    axes.set_xlim(start, end)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ticker.FuncFormatter(label))
