"""Publishing the rows that a fetch has newly stored, to each location's MQTT topic.

A row is new if the table lacked its key before the load, and has it after. What is published is what the table holds.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, PCollection, TaggedOutput

from connectors.mqtt import Publisher, Topic
from connectors.sink import Sink, WriteResult
from connectors.sql.database import Address
from connectors.sql.reading import TableReader
from connectors.summary import Summary, with_failures
from pipelines.dbfetch.model import Model
from transforms.batch import origin_of
from transforms.errors import LoadError

_KEYS_AT_ONCE = 500


@dataclass(frozen=True)
class Outlet:
    location: str
    topic: Topic | None
    escapes_quotes: bool


@dataclass(frozen=True)
class _Offered:
    """Some of one location's keys, and those among them that the table had already."""

    source: str
    keys: dict[str, list[Any]]
    had: set[tuple[Any, ...]]


@dataclass(frozen=True)
class Announcer:
    address: Address
    model: Model
    outlets: Mapping[str, Outlet]  # By source.

    def write(self, batches: PCollection[Any], name: str, sink: Sink) -> WriteResult:
        # The rows pass through the look, so that it comes before their commit on any runner.
        looked = batches | f"{name}: look" >> beam.ParDo(_Look(self)).with_outputs("offered", main="data")
        result: WriteResult = looked.data | f"{name}: write" >> sink
        announce = beam.Map(_announce, self, AsList(looked.offered))
        return replace(result, summary=result.summary | f"{name}: announce" >> announce)

    def look(self, table: TableReader, batch: pa.RecordBatch) -> Iterator[_Offered]:
        origin, key = origin_of(batch), self.model.key
        # Where locations share keys, one without a topic can still be the first to bring a row.
        if origin is None or (self.outlets[origin.source].topic is None and "location" in key):
            return
        for start in range(0, len(batch), _KEYS_AT_ONCE):
            keys = batch.slice(start, _KEYS_AT_ONCE).select(list(key)).to_pydict()
            yield _Offered(origin.source, keys, set(map(tuple, table.among(keys, key))) if table.exists() else set())

    def announce(self, summary: Summary, offers: Sequence[_Offered]) -> Summary:
        seen = {key for offer in offers for key in offer.had}
        notes, failures = [], []
        with closing(TableReader(self.address, self.model.table)) as table:
            for source, outlet in self.outlets.items():
                rows = self._new_rows(table, [offer for offer in offers if offer.source == source], seen)
                if outlet.topic is None or not rows:
                    continue
                with closing(Publisher(outlet.topic)) as publisher:
                    try:
                        publisher.publish(_payload(row, outlet) for row in rows)
                        notes.append(f"Published {len(rows):,} row{'s' * (len(rows) > 1)} to {outlet.topic}.")
                    except LoadError as error:
                        failures.append(
                            f"{error} Stored rows that were not published: {len(rows) - publisher.acknowledged:,}."
                        )
        return with_failures({**summary, "notes": summary["notes"] + notes}, failures)

    def _new_rows(
        self, table: TableReader, offers: Sequence[_Offered], seen: set[tuple[Any, ...]]
    ) -> list[dict[str, Any]]:
        names, rows = list(self.model.fields), []
        for offer in offers:
            for values in table.among(offer.keys, names):
                row = dict(zip(names, values, strict=True))
                if (key := tuple(row[name] for name in self.model.key)) not in seen:
                    seen.add(key)
                    rows.append(row)
        return rows


class _Look(beam.DoFn):
    def __init__(self, announcer: Announcer) -> None:
        self._announcer = announcer

    def start_bundle(self) -> None:
        self._table = TableReader(self._announcer.address, self._announcer.model.table)

    def process(self, batch: Any) -> Iterator[Any]:
        yield from (TaggedOutput("offered", offer) for offer in self._announcer.look(self._table, batch))
        yield batch

    def finish_bundle(self) -> None:
        self._table.close()


def _announce(summary: Any, announcer: Announcer, offers: Any) -> Any:
    return announcer.announce(summary, offers) if summary["written"] else summary


def _payload(row: dict[str, Any], outlet: Outlet) -> str:
    """As dbfetch writes it: the location as text, and times as `2024-01-31 23:59:59`."""
    text = json.dumps(row | {"location": outlet.location}, default=_plain)
    return text.replace('"', '\\"') if outlet.escapes_quotes else text


def _plain(value: object) -> object:
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return float(value) if isinstance(value, Decimal) else str(value)
