"""COPY out of a query, as Arrow batches."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice, takewhile
from operator import itemgetter

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from psycopg import sql
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus

from connectors.postgres.connection import Connection
from connectors.postgres.encode import text_values
from transforms.batch import Origin, typed_field, with_origin
from transforms.cast import Spelling, cast
from transforms.cast.times import infinity
from transforms.column_types import ColumnType, Kind
from transforms.rejects import Fault, rejects_of
from transforms.step import Applied

_BATCH_BYTES = 4 << 20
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
    """libpq hands over one row at a time. Psycopg's own loop around that would take longer than the server."""
    wire = connection.pgconn
    try:
        _check(wire.exec_(statement.as_bytes(connection)), ExecStatus.COPY_OUT)
        rows = map(itemgetter(1), takewhile(lambda row: row[0] >= 0, iter(partial(wire.get_copy_data, 0), None)))
        block = b"".join(islice(rows, count := 16))
        yield block
        while block := b"".join(islice(rows, count := min(64 * count, 1 + count * _BATCH_BYTES // (len(block) or 1)))):
            yield block
        _check(wire.get_result(), ExecStatus.COMMAND_OK)
        wire.get_result()
    except BaseException:
        connection.close()
        raise


def _check(result: psycopg.pq.abc.PGresult | None, expected: ExecStatus) -> None:
    assert result is not None
    if result.status != expected:
        raise error_from_result(result)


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
