"""COPY out of a query, as Arrow batches."""

import io
import select
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import takewhile
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from psycopg import sql
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn

from connectors.monitor import monitor
from connectors.postgres.connection import Connection
from connectors.postgres.encode import text_values
from transforms.batch import Origin, typed_field, with_origin
from transforms.cast import Spelling, cast
from transforms.cast.times import infinity
from transforms.column_types import ColumnType, Kind
from transforms.rejects import Fault, rejects_of
from transforms.step import Applied

_BATCH_BYTES = 4 << 20
_GLANCE_SECONDS = 0.2
_STAYS_TEXT = (Kind.TEXT, Kind.DECIMAL, Kind.OTHER)


def copy_out(
    connection: Connection, query: sql.Composed, columns: Mapping[str, ColumnType], source: str
) -> Iterator[Applied]:
    """It gives at least one batch, so that an empty table still shows its columns."""
    for block in _blocks(connection, sql.SQL("COPY ({}) TO STDOUT (FORMAT csv)").format(query)):
        text = with_origin(_parse(block, list(columns)), Origin(source, None, 0, 0))
        arrays, faults = [], defaultdict(list)
        for (name, column_type), values in zip(columns.items(), text.columns, strict=True):
            if column_type.kind not in _STAYS_TEXT:
                converted = cast(values, column_type, Spelling())
                values = _unless_infinite(converted.values, column_type)
                for row, reason in converted.faults.items():
                    faults[row].append(Fault(column=name, reason=reason))
            arrays.append(values)
        schema = pa.schema(map(typed_field, columns, arrays, columns.values()))
        batch = with_origin(pa.RecordBatch.from_arrays(arrays, schema=schema), Origin(source, None, 0, len(faults)))
        if faults:
            batch = batch.take(np.delete(np.arange(len(batch)), list(faults)))
        yield Applied(len(text), batch, list(rejects_of(text, faults)) if faults else [])


def _unless_infinite(values: pa.Array, column_type: ColumnType) -> pa.Array:
    """Arrow has no infinite times, so a column that holds one travels as text."""
    if pa.types.is_temporal(values.type):
        stored = values.view(pa.int32() if column_type.kind is Kind.DATE else pa.int64())
        if set(pc.min_max(stored).as_py().values()) & {infinity(values.type), ~infinity(values.type)}:
            return text_values(values, column_type)
    return values


def _blocks(connection: Connection, statement: sql.Composed) -> Iterator[bytes]:
    """libpq hands over one row at a time. Psycopg's own loop around that would take longer than the server does."""
    wire, block = connection.pgconn, io.BytesIO()
    try:
        wire.send_query(statement.as_bytes(connection))
        while wire.flush():
            select.select([], [wire.socket], [], _GLANCE_SECONDS)
        _expect(wire, ExecStatus.COPY_OUT)
        rows = map(itemgetter(1), iter(partial(wire.get_copy_data, 1), (-1, b"")))  # Empty while none has arrived.
        while (row := next(rows, None)) is not None:
            if not row:
                _wait(wire)
            block.write(row)
            block.writelines(takewhile(bool, rows))
            wire.consume_input()
            if block.tell() >= _BATCH_BYTES:
                yield block.getvalue()
                block = io.BytesIO()
        _expect(wire, ExecStatus.COMMAND_OK)
        _expect(wire, None)
        yield block.getvalue()
    except BaseException:
        connection.close()
        raise


def _expect(wire: PGconn, status: ExecStatus | None) -> None:
    while wire.is_busy():
        _wait(wire)
    if (result := wire.get_result()) and result.status != status:
        raise error_from_result(result)


def _wait(wire: PGconn) -> None:
    select.select([wire.socket], [], [], _GLANCE_SECONDS)
    monitor.check()
    wire.consume_input()


def _parse(block: bytes, names: list[str]) -> pa.RecordBatch:
    # The first line keeps Arrow from taking a value's leading U+FEFF for a mark, and from refusing an empty block.
    data = b",".join([b"x"] * len(names)) + b"\n" + block
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return table.combine_chunks().to_batches()[0].slice(1)
