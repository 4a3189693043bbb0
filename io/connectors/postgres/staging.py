"""A load's staging tables: creating, filling and dropping them.

Each has a row number and then the columns of one shape, by position. Its comment holds a lease, so that a later
load can drop what a killed one left, even from another machine.
"""

import time
from collections.abc import Sequence

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from connectors.postgres.catalog import TableName, value
from connectors.postgres.connection import Connection
from connectors.postgres.copy import Copy
from connectors.postgres.encode import has_binary_form, wire_values
from connectors.staged import owners
from connectors.staged.receipts import Receipt, Staged
from connectors.staged.shapes import Piece, Shape
from transforms.batch import LINE
from transforms.column_types import ColumnType
from transforms.errors import LoadError

LEASE_SECONDS = 12 * 3600
ROW_NUMBER = sql.Identifier("_beamload_row")
_PREFIX = "_beamload_staging_"
_LEASE = "Beamload staging. Any load may drop it after the Unix time "
_RENEWAL_SECONDS = 600
_MOST_RANGES_COMPARED = 4  # Beyond that, a binary search is faster.
_SPELLINGS_COLUMNS = sql.SQL("first_row bigint, key text, spellings text")
_FIND_STAGING = """
    SELECT relname,
        substring(obj_description(pg_class.oid, 'pg_class') FROM '[0-9]+$')::bigint < extract(epoch FROM now())
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE nspname = %s AND relkind = 'r' AND relname ~ %s AND pg_has_role(relowner, 'USAGE')
"""


class Staging:
    def __init__(self, beside: TableName, run_id: str) -> None:
        self._beside = beside
        self._run_id = run_id
        self._prefix = f"{_PREFIX}{run_id}_"
        self._renewed: dict[TableName, float] = {}
        self.spellings = beside.beside(self._prefix + "spellings")

    def table(self, shape: Shape) -> TableName:
        return self._beside.beside(self._prefix + shape.digest)

    def fill(self, connection: Connection, piece: Piece, first: int) -> None:
        if not self._renewed:
            self._drop(connection, own=False)  # Loads that are killed one after the other never reach their end.
        try:
            self._fill(connection, piece, first)
        except psycopg.errors.UndefinedTable:
            raise LoadError(
                "A staging table is gone. The server may have crashed, or the load outlived its lease. Run it again."
            ) from None

    def lock(self, connection: Connection, part: Staged) -> None:
        """Shut out late attempts. One that commits after the count would otherwise add rows to a renamed table."""
        table = self.table(part.shape)
        if not _exists(connection, table):
            raise part.lost()
        connection.execute(sql.SQL("LOCK {}").format(table.sql))

    def count(self, connection: Connection, part: Staged) -> int:
        """Check that all receipted rows are there. Returns the number of all rows, failed attempts' too."""
        query = sql.SQL("SELECT ARRAY[count(*) FILTER (WHERE {}), count(*)] FROM {}")
        found, total = value(connection, query.format(receipted(part), self.table(part.shape).sql))
        if found != part.rows:
            raise part.lost()
        return int(total)

    def check_spellings(self, connection: Connection, part: Staged) -> None:
        firsts = [receipt.first for receipt in part.receipts for _ in receipt.spellings]
        query = sql.SQL("SELECT count(*) FROM {} WHERE first_row = ANY({})").format(self.spellings.sql, firsts)
        if firsts and (not _exists(connection, self.spellings) or value(connection, query) != len(firsts)):
            raise part.lost()

    def lines(self, connection: Connection, receipt: Receipt) -> list[int]:
        query = sql.SQL("SELECT spellings FROM {} WHERE first_row = {} AND key = {}")
        return list(map(int, value(connection, query.format(self.spellings.sql, receipt.first, LINE)).split()))

    def drop(self, connection: Connection) -> None:
        """Drop this load's tables, and those of any load that has died or whose lease has run out."""
        self._drop(connection, own=True)

    def _drop(self, connection: Connection, *, own: bool) -> None:
        pattern = f"^{_PREFIX}[0-9a-f]{{16}}_"
        for name, expired in connection.execute(_FIND_STAGING, [self._beside.schema, pattern]).fetchall():
            table = self._beside.beside(name).sql
            if name.startswith(self._prefix):
                if own:
                    connection.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(table))
            elif expired or owners.has_ended(name.removeprefix(_PREFIX).partition("_")[0]):
                try:
                    connection.execute(sql.SQL("LOCK {0} NOWAIT; DROP TABLE {0}").format(table))
                except (psycopg.errors.LockNotAvailable, psycopg.errors.UndefinedTable):
                    continue  # Its owner is alive after all, or another load came first.

    def _fill(self, connection: Connection, piece: Piece, first: int) -> None:
        table, types = self.table(piece.shape), [column_type for _, column_type in piece.shape.types]
        if table not in self._renewed:
            columns = [sql.SQL("{} {}").format(column(n), sql.SQL(staged_type(each))) for n, each in enumerate(types)]
            definition = sql.SQL(", ").join([sql.SQL("{} bigint").format(ROW_NUMBER), *columns])
            # Staging that may become the target is logged: a crash would otherwise empty it after its publish.
            self._create(connection, table, definition, logged=piece.shape.for_new_table)
        if piece.beside:
            self._save_spellings(connection, piece, first)
        self._renew_leases(connection)
        numbers = pa.array(np.arange(first, first + piece.rows))
        Copy.binary(table.sql, [numbers, *map(wire_values, piece.columns, types)]).send(connection)

    def _save_spellings(self, connection: Connection, piece: Piece, first: int) -> None:
        """One long value for each column of a piece costs the server next to nothing."""
        if self.spellings not in self._renewed:
            self._create(connection, self.spellings, _SPELLINGS_COLUMNS, logged=False)
        joined = [
            pc.binary_join(pa.ListArray.from_arrays([0, len(text)], text.fill_null("")), "\n")
            for text in piece.beside.values()
        ]
        firsts = pa.array([first] * len(joined), pa.int64())
        keys = pa.array(piece.beside.keys())
        Copy.binary(self.spellings.sql, [firsts, keys, pa.concat_arrays(joined)]).send(connection)

    def _create(self, connection: Connection, table: TableName, columns: sql.Composable, *, logged: bool) -> None:
        with connection.transaction():
            lock_name(connection, table)
            owners.check_wanted(self._run_id)
            if not _exists(connection, table):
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


def receipted(part: Staged) -> sql.Composed:
    """The condition that a row has one of these receipts."""
    bounds = part.bounds()
    if not 0 < len(bounds) <= 2 * _MOST_RANGES_COMPARED:
        return sql.SQL("(width_bucket({}, {}::bigint[]) & 1 = 1)").format(ROW_NUMBER, bounds)
    ranges = (among(range(*bounds[n : n + 2])) for n in range(0, len(bounds), 2))
    return sql.SQL("({})").format(sql.SQL(" OR ").join(ranges))


def among(rows: Sequence[int]) -> sql.Composed:
    if isinstance(rows, range):
        return sql.SQL("({0} >= {1} AND {0} < {2})").format(ROW_NUMBER, rows.start, rows.stop)
    return sql.SQL("({} = ANY({}::bigint[]))").format(ROW_NUMBER, list(rows))


def staged_type(column_type: ColumnType) -> str:
    return column_type.name if has_binary_form(column_type) else "text"


def lock_name(connection: Connection, name: TableName | str) -> None:
    """Hold the name until the transaction ends, whether or not a table has it yet."""
    connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"beamload {name}".lower()])


def _exists(connection: Connection, table: TableName) -> bool:
    return value(connection, "SELECT to_regclass(%s)", table.sql.as_string()) is not None


def _lease(connection: Connection, table: TableName) -> None:
    expiry = value(connection, "SELECT extract(epoch FROM now())::bigint") + LEASE_SECONDS
    connection.execute(sql.SQL("COMMENT ON TABLE {} IS {}").format(table.sql, f"{_LEASE}{expiry}"))
