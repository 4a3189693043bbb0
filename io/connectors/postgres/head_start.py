"""A head start for large appends, when all workers share this process.

Moving staged rows into an existing table takes one core for longer than staging took on all of them. So the
transaction that will publish opens early, and workers COPY into the target through it. Nobody sees those rows
before it commits. They are also kept on the local disk: if the transaction is lost, the server refuses a row, or
the receipts do not match, it is rolled back and the rows are staged like any others.
"""

import threading
from collections.abc import Callable, Collection
from contextlib import suppress

import psycopg

from connectors.postgres.catalog import TableName, lock_for_copy
from connectors.postgres.connection import Connection
from connectors.postgres.copy import Copy, CopyStream
from connectors.staged.receipts import Receipt
from connectors.staged.shapes import Piece
from connectors.staged.spool import Spool
from transforms.column_types import ColumnType

# Below this, staging costs little, and a refused load leaves neither dead rows nor gaps in a sequence.
SMALLEST_PIECE_BYTES = 1 << 20
# The server spends most of its time on such values compressing them, which staging does on all connections.
_LONG_VALUE_BYTES = 1000


class HeadStart:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._stream: CopyStream | None = None
        self._types: set[tuple[str, ColumnType]] = set()
        self._spool = Spool()
        self._over = False

    def take(self, piece: Piece, first: int, table: TableName, connect: Callable[[], Connection]) -> bool:
        """Whether the piece is now safe here. If not, it must be staged."""
        if self._over or not (self._stream or _is_worth_it(piece)):
            return False
        try:
            copy = Copy.into_target(table, piece)
            self._spool.add(first, piece)
        except OSError:
            self._give_up()
            return False
        with self._lock:
            # Staging meets the same trouble, and knows how to retry or explain it.
            with suppress(psycopg.Error):
                stream = None if self._over else self._stream or self._begin(connect(), table)
                # Binary COPY checks no types, so they must still be those that the writer saw.
                if stream and self._types.issuperset(piece.shape.types):
                    stream.send(copy)
                    return True
            self._give_up()
        return False

    def holds(self, receipt: Receipt) -> bool:
        return receipt.first in self._spool

    def piece(self, receipt: Receipt) -> Piece:
        return self._spool[receipt.first]

    def finish(self, receipts: Collection[Receipt]) -> Connection | None:
        """The open transaction, once, if each piece in it has one of these receipts."""
        with self._lock:
            with suppress(psycopg.Error):
                if self._stream and len(receipts) == len(self._spool) and self._stream.end():
                    connection, self._stream, self._over = self._stream.connection, None, True
                    return connection
            self._give_up()
        return None

    def close(self) -> None:
        self._give_up()
        self._spool.close()

    def _begin(self, connection: Connection, table: TableName) -> CopyStream:
        self._stream = CopyStream(connection)
        connection.execute("BEGIN; SET CONSTRAINTS ALL IMMEDIATE")
        self._types = lock_for_copy(connection, table)
        return self._stream

    def _give_up(self) -> None:
        with self._lock:
            stream, self._stream, self._over = self._stream, None, True
            if stream:
                stream.abandon()


def _is_worth_it(piece: Piece) -> bool:
    sizes = [values.nbytes for values in piece.columns]
    return sum(sizes) >= SMALLEST_PIECE_BYTES and max(sizes, default=0) <= _LONG_VALUE_BYTES * piece.rows


head_starts: dict[str, HeadStart] = {}  # By run.
