"""COPY into a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pgpq
import pyarrow as pa
import pyarrow.csv
from psycopg import sql

from connectors.postgres.catalog import TableName
from connectors.postgres.connection import Connection
from connectors.postgres.encode import has_binary_form, text_values, wire_values
from connectors.staged.shapes import Piece


@dataclass(frozen=True)
class Copy:
    """Encoded rows. Encoding is apart from sending, so that it need not hold up a shared connection."""

    statement: sql.Composed
    data: Sequence[bytes | pa.Buffer]

    @classmethod
    def binary(cls, destination: sql.Composable, wire_columns: Sequence[pa.Array]) -> Self:
        batch = _batch(wire_columns)
        encoder = pgpq.ArrowToPostgresBinaryEncoder(batch.schema)
        data = [encoder.write_header(), encoder.write_batch(batch), encoder.finish()]
        return cls(sql.SQL("COPY {} FROM STDIN (FORMAT binary)").format(destination), data)

    @classmethod
    def into_target(cls, table: TableName, piece: Piece) -> Self:
        """The piece was converted for this existing table."""
        types = [column_type for _, column_type in piece.shape.types]
        destination = sql.SQL("{} ({})").format(table.sql, sql.SQL(", ").join(map(sql.Identifier, piece.shape.keys)))
        if all(map(has_binary_form, types)):
            return cls.binary(destination, list(map(wire_values, piece.columns, types)))
        # Only the server can read some column. Arrow quotes all text, so none can pass for NULL or end the data.
        text = pa.BufferOutputStream()
        batch = _batch(list(map(text_values, piece.columns, types)))
        pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
        return cls(sql.SQL("COPY {} FROM STDIN (FORMAT csv)").format(destination), [text.getvalue()])

    def send(self, connection: Connection) -> int:
        """Returns how many rows the table took."""
        cursor = connection.cursor()
        with cursor.copy(self.statement) as copy:
            for part in self.data:
                copy.write(memoryview(part).cast("B"))
        return cursor.rowcount


def _batch(columns: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(columns, [str(position) for position in range(len(columns))])
