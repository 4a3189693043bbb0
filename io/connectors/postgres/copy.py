"""COPY into a table."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

import pgpq
import psycopg
import pyarrow as pa
import pyarrow.csv
from psycopg import sql

from connectors.postgres.catalog import TableName
from connectors.postgres.connection import Connection
from connectors.postgres.encode import has_binary_form, text_values, wire_values
from connectors.staged.shapes import Piece

# A row that the server refuses shows only when the statement ends, and its checks of foreign keys pile up until then.
_MOST_BYTES_A_STATEMENT = 128 << 20
_TRAILER = b"\xff\xff"


@dataclass(frozen=True)
class Copy:
    """Encoded rows. Encoding is apart from sending, so that it need not hold up a shared connection."""

    statement: sql.Composed
    rows: int
    data: bytes | pa.Buffer
    header: bytes = b""
    trailer: bytes = b""

    @classmethod
    def binary(cls, destination: sql.Composable, wire_columns: Sequence[pa.Array]) -> Self:
        batch = _batch(wire_columns)
        encoder = pgpq.ArrowToPostgresBinaryEncoder(batch.schema)
        header = encoder.write_header()
        # pgpq holds back less than a megabyte of rows, and gives them with the trailer.
        data = encoder.write_batch(batch) + encoder.finish().removesuffix(_TRAILER)
        statement = sql.SQL("COPY {} FROM STDIN (FORMAT binary)").format(destination)
        return cls(statement, len(batch), data, header, _TRAILER)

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
        return cls(sql.SQL("COPY {} FROM STDIN (FORMAT csv)").format(destination), len(batch), text.getvalue())

    def send(self, connection: Connection) -> int:
        """Returns how many rows the table took."""
        cursor = connection.cursor()
        with cursor.copy(self.statement) as copy:
            for part in (self.header, self.data, self.trailer):
                copy.write(memoryview(part).cast("B"))
        return cursor.rowcount


class CopyStream:
    """Sends many pieces in one statement, since the server stands idle for a round trip between two.

    Until `end` has returned, the connection serves nothing else and the server has confirmed nothing.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._cursor = connection.cursor()
        self._open = ExitStack()
        self._statement: sql.Composed | None = None
        self._sent_bytes = self._confirmed_bytes = 0
        self._rows_missing = 0

    def send(self, copy: Copy) -> None:
        # Statements start short, so that a table which refuses many rows is found out early.
        most = min(2 * self._confirmed_bytes, _MOST_BYTES_A_STATEMENT)
        if copy.statement != self._statement or self._sent_bytes - self._confirmed_bytes > most:
            self.end()
            self._write = self._open.enter_context(self._cursor.copy(copy.statement)).write
            self._statement = copy.statement
            self._write(copy.header)
            self._open.callback(self._write, copy.trailer)
        self._write(memoryview(copy.data).cast("B"))
        self._sent_bytes += len(copy.data)
        self._rows_missing += copy.rows

    def end(self) -> bool:
        """Whether the table has taken every row so far."""
        if self._statement:
            self._statement = None
            self._open.close()
            self._rows_missing -= self._cursor.rowcount
            self._confirmed_bytes = self._sent_bytes
        return not self._rows_missing

    def abandon(self) -> None:
        self.connection.close()
        with suppress(psycopg.Error):
            self._open.close()


def _batch(columns: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(columns, [str(position) for position in range(len(columns))])
