"""The other loaders, each by its fastest route: `python -m benchmarks.peers NAME FILE URL`."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json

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


def _records(path: str) -> Iterator[list[Any]]:
    """In lists, which dlt takes much faster than one by one."""
    with open(path, "rb") as file:
        while lines := file.readlines(4 << 20):
            yield [each["logs"]["log"] if "logs" in each else each for each in map(msgspec.json.decode, lines)]


def _flat_logs(path: str) -> pa.Table:
    """Fractions become doubles, and one irregular record fails it all."""
    table = pa.Table.from_struct_array(pc.struct_field(pyarrow.json.read_json(path)["logs"], "log"))
    return table.flatten().flatten()


def load_with_dlt(data: Iterable[Any], url: str) -> None:
    """By its CSV loader."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"  # Its gzip would take most of the time.
    import dlt

    def orders() -> Iterator[Any]:
        yield from data

    with tempfile.TemporaryDirectory() as folder:
        destination = dlt.destinations.postgres(url.replace("@", ":unused@"))  # It insists on a password.
        pipeline = dlt.pipeline("orders", pipelines_dir=folder, destination=destination, dataset_name="dlt")
        pipeline.run(orders(), table_name="orders", loader_file_format="csv")


def load_with_adbc(data: Any, url: str) -> None:
    import adbc_driver_postgresql.dbapi

    with adbc_driver_postgresql.dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("orders", data, mode="create_append")
        connection.commit()


if __name__ == "__main__":
    name, file, output = sys.argv[1:]
    read = {"dlt-json": _records, "adbc-json": _flat_logs}.get(name, _batches)
    (load_with_dlt if name.startswith("dlt") else load_with_adbc)(read(file), output)
