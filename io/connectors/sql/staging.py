"""A load's staging table. It holds each piece as compressed Arrow, so it is the same in every database.

Publish reads the pieces back and converts them with the writers' own casts. No database's casts are involved.
"""

import re
import time

import pyarrow as pa
import sqlalchemy as sa

from connectors.sql.dialect import Dialect
from connectors.sql.ledger import ensure, exists
from connectors.staged import owners
from connectors.staged.receipts import Receipt, Staged
from connectors.staged.shapes import Piece

LEASE_SECONDS = 12 * 3600
_PREFIX = "_beamload_staging_"
_PART_BYTES = 1 << 20  # Twice this fits any server's max_allowed_packet.


class Staging:
    def __init__(self, dialect: Dialect, schema: str | None, run_id: str) -> None:
        self._dialect = dialect
        self._run_id = run_id
        self._table = self._definition(schema, _PREFIX + run_id)

    def fill(self, connection: sa.Connection, piece: Piece, first: int) -> None:
        data, now = _packed(piece), int(time.time())
        with self._dialect.lock(connection, self._table.name):
            owners.check_wanted(self._run_id)
            ensure(connection, self._table)
            for start in range(0, len(data), _PART_BYTES):
                part = {"first_row": first, "start": start, "staged_at": now, "data": data[start : start + _PART_BYTES]}
                connection.execute(self._table.insert(), part)
            connection.commit()

    def check(self, connection: sa.Connection, part: Staged) -> None:
        """A piece's parts commit together, so its first one tells."""
        query = sa.select(self._table.c.first_row).where(self._table.c.start == 0)
        found = set(connection.scalars(query)) if exists(connection, self._table) else set()
        if not found.issuperset(receipt.first for receipt in part.receipts):
            raise part.lost()

    def piece(self, connection: sa.Connection, receipt: Receipt) -> Piece:
        columns = self._table.c
        query = sa.select(columns.data).where(columns.first_row == receipt.first).order_by(columns.start)
        batch = pa.ipc.open_stream(b"".join(connection.scalars(query))).read_next_batch()
        lines, *arrays = batch.columns
        width = len(receipt.shape.types)
        spellings = dict(zip(batch.schema.names[1 + width :], arrays[width:], strict=True))
        return Piece(receipt.shape, arrays[:width], lines, None, spellings)

    def drop(self, connection: sa.Connection) -> None:
        """Drop this load's table, and that of any load that has died or has staged nothing for a whole lease."""
        for name in sa.inspect(connection).get_table_names(self._table.schema):
            if name == self._table.name or (
                re.fullmatch(_PREFIX + "[0-9a-f]{16}", name) and self._is_abandoned(connection, name)
            ):
                self._definition(self._table.schema, name).drop(connection, checkfirst=True)
                connection.commit()

    def _is_abandoned(self, connection: sa.Connection, name: str) -> bool:
        if owners.has_ended(name.removeprefix(_PREFIX)):
            return True
        query = sa.select(sa.func.max(self._definition(self._table.schema, name).c.staged_at))
        try:
            last = connection.scalar(query)
        except sa.exc.DBAPIError:  # Its own load has just dropped it.
            connection.rollback()
            return False
        return last is not None and last < time.time() - LEASE_SECONDS

    def _definition(self, schema: str | None, name: str) -> sa.Table:
        return sa.Table(
            name,
            sa.MetaData(schema),
            sa.Column("first_row", sa.BigInteger, primary_key=True),
            sa.Column("start", sa.BigInteger, primary_key=True),
            sa.Column("staged_at", sa.BigInteger, nullable=False),
            sa.Column("data", sa.LargeBinary(_PART_BYTES), nullable=False),
            **self._dialect.table_options,
        )


def _packed(piece: Piece) -> bytes:
    batch = pa.RecordBatch.from_arrays(
        [piece.lines, *piece.columns, *piece.spellings.values()], ["", *piece.shape.keys, *piece.spellings]
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())
