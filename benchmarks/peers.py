"""The other loaders, each by its fastest route: `python -m benchmarks.peers NAME FILE URL`."""

import os
import sys
import tempfile
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.csv

_TYPES = {
    "quantity": pa.int32(),
    "ordered_at": pa.timestamp("us"),
    "price": pa.decimal128(10, 2),
}


def _batches(path: str) -> pa.RecordBatchReader:
    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=16 << 20),
        convert_options=pyarrow.csv.ConvertOptions(column_types=_TYPES, strings_can_be_null=True),
    )


def load_with_dlt(path: str, url: str) -> None:
    """Arrow batches in, and the CSV loader out."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"  # Its gzip would take most of the time.
    import dlt

    def orders() -> Iterator[pa.RecordBatch]:
        yield from _batches(path)

    with tempfile.TemporaryDirectory() as folder:
        destination = dlt.destinations.postgres(url.replace("@", ":unused@"))  # It insists on a password.
        pipeline = dlt.pipeline("orders", pipelines_dir=folder, destination=destination, dataset_name="dlt")
        pipeline.run(orders(), table_name="orders", loader_file_format="csv")


def load_with_adbc(path: str, url: str) -> None:
    import adbc_driver_postgresql.dbapi

    with adbc_driver_postgresql.dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("orders", _batches(path), mode="append")
        connection.commit()


if __name__ == "__main__":
    {"dlt": load_with_dlt, "adbc": load_with_adbc}[sys.argv[1]](*sys.argv[2:])
