"""From one worker's batches to parcels of points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from connectors.direct import Prepared
from connectors.endpoint import Endpoint
from connectors.opentsdb.conflicts import Seen
from connectors.opentsdb.functions import take_points
from connectors.opentsdb.mapper import OpenTsdbMapper
from connectors.opentsdb.packing import Packer
from connectors.opentsdb.points import Points
from connectors.opentsdb.reading import Fields, Reader
from connectors.opentsdb.series import MOST_SERIES, Catalog
from connectors.opentsdb.server import PutOptions, Server
from transforms.cast import Spelling
from transforms.errors import LoadError
from transforms.rejects import rejects_of


@dataclass(frozen=True)
class SeriesDestination:
    endpoint: Endpoint
    put: PutOptions
    mappers: Sequence[OpenTsdbMapper]
    has_functions: bool
    integers: Sequence[str]
    spelling: Spelling
    truncate_timestamps: bool
    batch_size: int
    in_flight: int

    @property
    def table(self) -> str:
        return str(self.endpoint)

    def open(self) -> "_Sender":
        return _Sender(self)


class _Sender:
    def __init__(self, destination: SeriesDestination) -> None:
        self._destination = destination
        self._server = Server(destination.endpoint, destination.put, destination.in_flight)
        self._packer = Packer(self._server, destination.batch_size)
        self._seen = Seen()
        self.start_bundle()
        for reader in self._readers:
            reader.check_names()

    def start_bundle(self) -> None:
        destination = self._destination
        self._seen.close()
        self._seen, self._catalog = Seen(), Catalog(self._server.rules, destination.integers)
        *self._readers, self._function_reader = (
            Reader(mapper, self._catalog, destination.spelling, truncate=destination.truncate_timestamps)
            for mapper in [*destination.mappers, OpenTsdbMapper()]
        )

    def prepare(self, batch: pa.RecordBatch) -> Prepared:
        batch, fields, parts = self._read(batch)
        if len(self._catalog.openings) > MOST_SERIES:
            raise LoadError(f"One worker met over {MOST_SERIES:,} series. Leave IDs out of the tags, or load in parts.")
        points = Points.by_row(parts).without_rows(list(fields.faults))
        if repeats := self._seen.admit(points):
            for point in repeats:
                fields.blame([int(points.row[point])], None, self._contradiction(points, point))
            points = points.without_rows(list(fields.faults))
        with_points = len(points) and 1 + int(np.count_nonzero(points.row[1:] != points.row[:-1]))
        skipped = len(batch) - with_points - len(fields.faults)
        notes = [*fields.notes, *["Rows with no value for any metric were skipped."] * bool(skipped)]
        if not self._destination.put.sync:
            notes.append("Without sync, a point counts as written once the server has queued it.")
        rejects = list(rejects_of(batch, fields.faults)) if fields.faults else []
        parcels = self._packer.parcels(batch, points, self._catalog.openings)
        return Prepared(parcels, rejects, skipped, notes, fields.lacking)

    def close(self) -> None:
        self._seen.close()
        self._server.close()

    def _read(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Fields, list[Points]]:
        if not self._destination.has_functions:
            fields = Fields(batch)
            return batch, fields, [points for reader in self._readers for points in reader.read(fields)]
        batch, made, parents, errors = take_points(batch)
        fields, made_fields, rows = Fields(batch), Fields(made), np.asarray(parents, np.int64)
        parts = [points for reader in self._readers for points in reader.read(fields)]
        parts += [replace(points, row=rows[points.row]) for points in self._function_reader.read(made_fields)]
        for row, error in errors.items():
            fields.blame([row], None, error)
        for point, faults in made_fields.faults.items():
            for fault in faults:
                fields.blame([int(rows[point])], fault["column"], fault["reason"])
        return batch, fields, parts

    def _contradiction(self, points: Points, point: int) -> str:
        series = self._catalog.name(int(points.series[point]))
        at = datetime.fromtimestamp(points.millis[point] / 1000, UTC).isoformat(timespec="milliseconds")
        return (
            f"{series} already has another value at {at}, and a second would break its queries. Add a tag, or drop one."
        )
