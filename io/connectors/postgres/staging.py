"""A load's staging tables: creating, filling and dropping them.

Each has a row number and then the columns of one shape, by position. Its comment holds a lease, so that a later
load can drop what a killed one left.
"""

import time

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from connectors.postgres.catalog import TableName, value
from connectors.postgres.connection import Connection
from connectors.postgres.copy import Copy
from connectors.postgres.encode import wire_values
from connectors.staged.shapes import Piece, Shape
from transforms.column_types import ColumnType, Kind

LEASE_SECONDS = 12 * 3600
ROW_NUMBER = sql.Identifier("_beamload_row")
_PREFIX = "_beamload_staging_"
_LEASE = "Beamload staging. Any load may drop it after the Unix time "
_RENEWAL_SECONDS = 600
_SPELLINGS_COLUMNS = sql.SQL("first_row bigint, key text, spellings text")
_FIND_STAGING = r"""
    SELECT relname, substring(obj_description(pg_class.oid, 'pg_class') FROM '\d+$')::bigint < extract(epoch FROM now())
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = %s AND relkind = 'r' AND relname ~ %s AND pg_has_role(relowner, 'USAGE')
"""


class Staging:
    def __init__(self, beside: TableName, load_id: str) -> None:
        self._beside = beside
        self._prefix = f"{_PREFIX}{load_id}_"
        self._renewed: dict[TableName, float] = {}
        self.spellings = beside.beside(self._prefix + "spellings")

    def table(self, shape: Shape) -> TableName:
        return self._beside.beside(self._prefix + shape.digest)

    def fill(self, connection: Connection, piece: Piece, first: int) -> None:
        table, types = self.table(piece.shape), [column_type for _, column_type in piece.shape.types]
        if table not in self._renewed:
            columns = [sql.SQL("{} {}").format(column(n), sql.SQL(staged_type(each))) for n, each in enumerate(types)]
            definition = sql.SQL(", ").join([sql.SQL("{} bigint").format(ROW_NUMBER), *columns])
            # Staging that may become the target is logged: a crash would otherwise empty it after its publish.
            self._create(connection, table, definition, logged=piece.shape.for_new_table)
        if piece.spellings:
            self._save_spellings(connection, piece, first)
        self._renew_leases(connection)
        numbers = pa.array(np.arange(first, first + piece.rows))
        Copy.binary(table.sql, [numbers, *map(wire_values, piece.columns, types)]).send(connection)

    def drop(self, connection: Connection) -> None:
        """Drop this load's tables, and those of any load whose lease has run out."""
        pattern = f"^{_PREFIX}[0-9a-f]{{16}}_"
        for name, expired in connection.execute(_FIND_STAGING, [self._beside.schema, pattern]).fetchall():
            table = self._beside.beside(name).sql
            if name.startswith(self._prefix):
                connection.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(table))
            elif expired:
                try:
                    connection.execute(sql.SQL("LOCK {0} NOWAIT; DROP TABLE {0}").format(table))
                except (psycopg.errors.LockNotAvailable, psycopg.errors.UndefinedTable):
                    continue  # Its owner is alive after all, or another load came first.

    def _save_spellings(self, connection: Connection, piece: Piece, first: int) -> None:
        """One long value for each column of a piece costs the server next to nothing."""
        if self.spellings not in self._renewed:
            self._create(connection, self.spellings, _SPELLINGS_COLUMNS, logged=False)
        joined = [
            pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text.fill_null("")), "\n")
            for text in piece.spellings.values()
        ]
        firsts = pa.array([first] * len(joined), pa.int64())
        keys = pa.array(piece.spellings.keys())
        Copy.binary(self.spellings.sql, [firsts, keys, pa.concat_arrays(joined)]).send(connection)

    def _create(self, connection: Connection, table: TableName, columns: sql.Composable, *, logged: bool) -> None:
        with connection.transaction():
            lock_name(connection, table)
            if value(connection, "SELECT to_regclass(%s)", table.sql.as_string()) is None:
                statement = sql.SQL("CREATE {} TABLE {} ({}) WITH (autovacuum_enabled = false)")
                connection.execute(statement.format(sql.SQL("" if logged else "UNLOGGED"), table.sql, columns))
                if table == self.spellings:
                    connection.execute(sql.SQL("ALTER TABLE {} ALTER spellings SET STORAGE EXTERNAL").format(table.sql))
            _lease(connection, table)
        self._renewed[table] = time.monotonic()

    def _renew_leases(self, connection: Connection) -> None:
        for table, renewed in self._renewed.items():
            if time.monotonic() - renewed > _RENEWAL_SECONDS:
                _lease(connection, table)
                self._renewed[table] = time.monotonic()


def column(position: int) -> sql.Identifier:
    # Folding trims underscores, so no final name can be one of these.
    return sql.Identifier(f"_{position + 1}")


def staged_type(column_type: ColumnType) -> str:
    return "text" if column_type.kind is Kind.OTHER else column_type.name


def lock_name(connection: Connection, name: TableName | str) -> None:
    """Hold the name until the transaction ends, whether or not a table has it yet."""
    connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"beamload {name}".lower()])


def _lease(connection: Connection, table: TableName) -> None:
    expiry = value(connection, "SELECT extract(epoch FROM now())::bigint") + LEASE_SECONDS
    connection.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(table.sql, f"{_LEASE}{expiry}"))
