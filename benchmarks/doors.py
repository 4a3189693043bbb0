"""A user's own pipelines, and one without Beamload: `python -m benchmarks.doors NAME FILE URL`."""

import csv
import sys
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import psycopg
from apache_beam.options.pipeline_options import PipelineOptions

_ROWS_PER_COMMIT = 1000


def _shout(row: Any) -> Any:
    """The user's own step."""
    return row | {"status": row["status"].upper()}


def batches(pipeline: beam.Pipeline, path: str, url: str) -> None:
    from connectors import CsvRead, PostgresWrite

    pipeline | CsvRead(path, batched=True) | PostgresWrite(url, "orders")


def dicts(pipeline: beam.Pipeline, path: str, url: str, *, infer_types: bool = True) -> None:
    from connectors import CsvRead, PostgresWrite

    pipeline | CsvRead(path, infer_types=infer_types) | beam.Map(_shout) | PostgresWrite(url, "orders")


def text_dicts(pipeline: beam.Pipeline, path: str, url: str) -> None:
    dicts(pipeline, path, url, infer_types=False)


def json_batches(pipeline: beam.Pipeline, path: str, url: str) -> None:
    from connectors import JsonRead, PostgresWrite
    from transforms import FlattenRecords

    pipeline | JsonRead(path, batched=True, flatten=FlattenRecords()) | PostgresWrite(url, "orders")


def json_dicts(pipeline: beam.Pipeline, path: str, url: str) -> None:
    from connectors import JsonRead, PostgresWrite
    from transforms import FlattenRecords

    logs = pipeline | JsonRead(path) | beam.Map(lambda record: record["logs"]["log"])
    logs | FlattenRecords() | PostgresWrite(url, "orders")


def executemany(pipeline: beam.Pipeline, path: str, url: str) -> None:
    with open(path) as file:
        names = next(csv.reader(file))

    def parse(line: Any) -> Any:
        return {name: value or None for name, value in zip(names, next(csv.reader([line])), strict=True)}

    rows = pipeline | beam.io.ReadFromText(path, skip_header_lines=1) | beam.Map(parse) | beam.Map(_shout)
    rows | beam.ParDo(_Insert(url, names))


class _Insert(beam.DoFn):
    def __init__(self, url: str, names: list[str]) -> None:
        self._url = url
        self._statement = f"INSERT INTO orders VALUES ({', '.join(f'%({name})s' for name in names)})"

    def start_bundle(self) -> None:
        self._connection = psycopg.connect(self._url)
        self._rows: list[Any] = []

    def process(self, row: Any) -> None:
        self._rows.append(row)
        if len(self._rows) == _ROWS_PER_COMMIT:
            self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        self._flush()
        self._connection.close()
        return iter(())

    def _flush(self) -> None:
        self._connection.cursor().executemany(self._statement, self._rows)
        self._connection.commit()
        self._rows = []


if __name__ == "__main__":
    name, file, output = sys.argv[1:]
    with beam.Pipeline("FnApiRunner", PipelineOptions(["--direct_num_workers=2"])) as user_pipeline:
        globals()[name](user_pipeline, file, output)
