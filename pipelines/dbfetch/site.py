"""Writing the models' charts, and the page that shows them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from connectors.sql.database import Address
from connectors.sql.reading import TableReader
from pipelines.dbfetch.charts import INTERVALS, Interval, Times, Values, draw
from pipelines.dbfetch.ini import Feed, Ini, Location
from pipelines.dbfetch.model import Index
from transforms.errors import LoadError, UsageError
from transforms.names import distinct

_MARK = '<meta name="generator" content="Beamload">'
_PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
{_MARK}
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Charts</title>
<style>
body {{ font: 16px system-ui, sans-serif; color: #1f2933; max-width: 1300px; margin: auto; padding: 1rem }}
nav a {{ color: #0072b2; margin-right: 1rem }}
section {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)); gap: 1rem }}
section + section {{ margin-top: 1rem }}
img {{ width: 100%; box-sizing: border-box; padding: .5rem; border: 1px solid #e4e7eb; border-radius: 6px }}
</style>
<h1>Charts</h1>
"""
_AHEAD = timedelta(hours=26)  # The most by which a feed's clock can differ from this machine's.


@dataclass(frozen=True)
class Chart:
    """It is drawn once for each interval."""

    title: str
    stem: str
    indexes: Sequence[Index]

    def file(self, interval: Interval) -> str:
        return f"{self.stem}-{interval.name}.png"


def charts_of(feed: Feed, location: Location) -> list[Chart]:
    model = feed.model
    if model.timestamp is None or not model.indexes:
        raise UsageError(f"{model.file} has nothing to plot. It needs a datetime field, and indexes or a number.")
    if model.combined:
        named = [(model.title or feed.name, model.indexes[-1].name, model.indexes)]
    else:
        named = [(index.label, index.name, (index,)) for index in model.indexes]
    return [Chart(f"{location.title}: {title}", f"{location.output}-{name}", each) for title, name, each in named]


def check_names(feeds: Sequence[Feed]) -> None:
    owners: dict[Path, str] = {}
    for feed in feeds:
        for location in feed.locations:
            for chart in charts_of(feed, location):
                owner = f"{feed.name} at {location.place}"
                if (other := owners.setdefault(Path(feed.public_html, chart.stem), owner)) != owner:
                    raise UsageError(f"The charts of {owner} would replace those of {other}. Give it its own output.")


def write_charts(feed: Feed, now: datetime, size: tuple[int, int]) -> int:
    """Returns how many."""
    count = 0
    with closing(TableReader(Address.at(feed.connection), feed.model.table)) as table:
        for location in feed.locations:
            times, values = _readings(table, feed, location, now)
            for chart in charts_of(feed, location):
                labels = distinct([index.label for index in chart.indexes])
                lines = {label: values[index.field] for label, index in zip(labels, chart.indexes, strict=True)}
                for interval in INTERVALS:
                    png = draw(chart.title, interval, now, times, lines, size)
                    _replace(Path(feed.public_html, chart.file(interval)), png)
                    count += 1
    return count


def write_page(ini: Ini, folder: str) -> Path:
    """It shows the charts that the folder has of any model, whichever run drew them."""
    feeds = []
    for name in ini.names:
        with suppress(LoadError):  # Another model's fault shows when that one is plotted.
            if Path((feed := ini.feed(name)).public_html) == Path(folder) and charts_of(feed, feed.locations[0]):
                feeds.append(feed)
    page = Path(folder, "index.html")
    if page.exists() and _MARK.encode() not in page.read_bytes():
        page = page.with_name("beamload-charts.html")  # The other is the user's own.
    _replace(page, (_PAGE + "\n".join(_page_lines(feeds, Path(folder))) + "\n").encode())
    return page


def _page_lines(feeds: Sequence[Feed], folder: Path) -> Iterator[str]:
    parts = [
        (f"{location.title} · {feed.model.title or feed.name}" if feeds[1:] else location.title, charts)
        for feed in feeds
        for location in feed.locations
        if (charts := [each for each in charts_of(feed, location) if (folder / each.file(INTERVALS[0])).exists()])
    ]
    links = (f'<a href="#part-{number}">{escape(title)}</a>' for number, (title, _) in enumerate(parts, 1))
    yield f"<nav>{' '.join(links)}</nav>"
    for number, (title, charts) in enumerate(parts, 1):
        yield f'<h2 id="part-{number}">{escape(title)}</h2>'
        for chart in charts:
            yield "<section>"
            for interval in INTERVALS:
                described = escape(f"{chart.title}. {interval.caption}")
                yield f'<img src="{quote(chart.file(interval))}" alt="{described}" loading="lazy">'
            yield "</section>"


def _readings(table: TableReader, feed: Feed, location: Location, now: datetime) -> tuple[Times, dict[str, Values]]:
    model, shift = feed.model, timedelta(hours=location.tz_offset)
    assert model.timestamp is not None
    fields = list(dict.fromkeys(index.field for index in model.indexes))
    equal = {"location": location.id} if "location" in model.fields else {}
    rows = table.between(model.timestamp, now - INTERVALS[-1].length - shift, now + _AHEAD - shift, fields, equal)
    times, *columns = zip(*rows, strict=True) if rows else [()] * (1 + len(fields))
    try:
        values = {name: np.array(column, np.float64) for name, column in zip(fields, columns, strict=True)}
    except (ValueError, TypeError):
        raise LoadError(f"{model.table} has a value that is not a number in {' or '.join(fields)}.") from None
    return pa.array(times).to_numpy(zero_copy_only=False).astype("datetime64[us]") + np.timedelta64(shift), values


def _replace(path: Path, content: bytes) -> None:
    """A web server never sends half a file."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(content)
        unfinished.replace(path)
    except OSError as error:
        raise LoadError(f"Cannot write {path}: {error.strerror}. Check public_html.") from None
