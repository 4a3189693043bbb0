"""A head start for large appends, when all workers share this process.

Moving staged rows into an existing table takes one core for longer than staging took on all of them. So the
transaction that will publish opens early, and workers COPY into the target through it. Nobody sees those rows
before it commits. They are also kept on the local disk: if the transaction is lost, the server refuses a row, or
the receipts do not match, it is rolled back and the rows are staged like any others.
"""

import threading
from collections.abc import Callable, Collection

import psycopg

from connectors.postgres.catalog import TableName, lock_for_copy
from connectors.postgres.connection import Connection
from connectors.postgres.copy import Copy
from connectors.staged.receipts import Receipt
from connectors.staged.shapes import Piece
from connectors.staged.spool import Spool
from transforms.column_types import ColumnType

# Below this, staging costs little, and a refused load leaves neither dead rows nor gaps in a sequence.
SMALLEST_PIECE_BYTES = 1 << 20


class HeadStart:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._types: set[tuple[str, ColumnType]] = set()
        self._spool = Spool()
        self._over = False

    def take(self, piece: Piece, first: int, table: TableName, connect: Callable[[], Connection]) -> bool:
        """Whether the piece is now safe here. If not, it must be staged."""
        if self._over or (not self._connection and sum(each.nbytes for each in piece.columns) < SMALLEST_PIECE_BYTES):
            return False
        try:
            copy = Copy.into_target(table, piece)
            self._spool.add(first, piece)
            with self._lock:
                if not self._over and not self._connection:
                    self._begin(connect(), table)
                # Binary COPY checks no types, so they must still be those that the writer saw.
                connection = self._connection if self._types.issuperset(piece.shape.types) else None
                if connection and copy.send(connection) == piece.rows:
                    return True
        except (psycopg.Error, OSError):
            pass  # Staging meets the same trouble, and knows how to retry or explain it.
        with self._lock:
            self._give_up()
        return False

    def holds(self, receipt: Receipt) -> bool:
        return receipt.first in self._spool

    def piece(self, receipt: Receipt) -> Piece:
        return self._spool[receipt.first]

    def finish(self, receipts: Collection[Receipt]) -> Connection | None:
        """The open transaction, once, if each piece in it has one of these receipts."""
        with self._lock:
            if len(receipts) != len(self._spool):
                self._give_up()
            connection, self._connection, self._over = self._connection, None, True
        return connection

    def close(self) -> None:
        with self._lock:
            self._give_up()
        self._spool.close()

    def _begin(self, connection: Connection, table: TableName) -> None:
        self._connection = connection
        connection.execute("BEGIN; SET CONSTRAINTS ALL IMMEDIATE")
        self._types = lock_for_copy(connection, table)

    def _give_up(self) -> None:
        connection, self._connection, self._over = self._connection, None, True
        if connection:
            connection.close()


head_starts: dict[str, HeadStart] = {}  # By run.
