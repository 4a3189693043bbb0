"""The programs that `benchmarks.vertica` times: `python -m benchmarks.vertica_loaders METHOD FILE URL`."""

import csv
import json
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any


def typed_rows(path: str) -> Iterator[dict[str, Any]]:
    with open(path, newline="", encoding="utf-8") as file:
        for row in islice(csv.reader(file), 1, None):
            yield {
                "order_id": int(row[0]),
                "customer_id": int(row[1]),
                "quantity": int(row[2]),
                "ordered_at": row[3],
                "ship_date": row[4] or None,
                "gift": row[5] == "true",
                "price": float(row[6]),
                "latitude": float(row[7]),
                "longitude": float(row[8]),
                "status": row[9],
                "email": row[10],
                "note": row[11] or None,
            }


def per_row(path: str, url: str) -> None:
    """The method of Embulk's plugin: a JSON text for each row, streamed into one COPY."""
    import vertica_python

    class Lines:
        rows = typed_rows(path)

        def read(self, _: int) -> bytes:
            return "".join([json.dumps(row) + "\n" for row in islice(self.rows, 1000)]).encode()

    with vertica_python.connect(dsn=url, tlsmode="disable") as connection:
        lines: Any = Lines()
        connection.cursor().copy("COPY orders FROM STDIN PARSER fjsonparser() NO COMMIT", lines)
        connection.commit()


def transform(path: str, url: str, *, batched: bool) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

    from connectors import CsvRead, VerticaCopyWrite

    with beam.Pipeline(FnApiRunner(), PipelineOptions(["--direct_num_workers=0"])) as pipeline:
        source = CsvRead(path, batched=True) if batched else beam.Create([path]) | beam.FlatMap(typed_rows)
        pipeline | source | VerticaCopyWrite(url, "orders")


if __name__ == "__main__":
    method, *places = sys.argv[1:]
    if method == "per_row":
        per_row(*places)
    else:
        transform(*places, batched=method == "batches")
