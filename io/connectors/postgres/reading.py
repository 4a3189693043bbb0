"""A table or query, as something to read."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import psycopg
from psycopg import sql

from connectors.monitor import monitor
from connectors.polling.tables import Condition, Cursor, Selection, TableReader
from connectors.postgres.catalog import TableName, locate, unique_keys, value
from connectors.postgres.connection import Connection, Server, is_transient, server_message
from connectors.postgres.copy_out import copy_out
from connectors.retries import retrying
from transforms.column_types import ColumnType, Kind
from transforms.errors import LoadError, quoted
from transforms.names import distinct, match_columns
from transforms.step import Applied

T = TypeVar("T")

ROWS_PER_PART = 125_000
WAIT_FOR_WRITERS_SECONDS = 30.0
WAIT_FOR_OTHERS_SECONDS = 1.0
_MOST_PARTS = 256
_SAMPLED_ROWS = 30_000
_KINDS = {"integer": (Kind.INTEGER,), "timestamp": (Kind.TIMESTAMP, Kind.TIMESTAMPTZ)}
# Another database would not know an enum or a composite type, or an array of one.
_TYPE_NAMES = """
    SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace OR typtype = 'b' AND typcategory <> 'A'
        THEN format_type(oid, modifier) ELSE 'text' END
    FROM unnest(%s::oid[], %s::integer[]) WITH ORDINALITY AS given (oid, modifier, place) JOIN pg_type USING (oid)
    ORDER BY place
"""
# By open transaction, whether it has written to a relation that this one has read. Every role may see locks.
_OPEN_TRANSACTIONS = """
    WITH locks AS MATERIALIZED (SELECT * FROM pg_locks)
    SELECT virtualtransaction, bool_or(mode = 'RowExclusiveLock' AND relation IN (
        SELECT relation FROM locks WHERE pid = pg_backend_pid()
    )) FROM locks LEFT JOIN pg_stat_activity USING (pid)
    WHERE pid IS DISTINCT FROM pg_backend_pid()
        AND (pid IS NULL OR datname = current_database() AND usename IS NOT NULL)
    GROUP BY 1
"""


@dataclass(frozen=True)
class PostgresSource:
    server: Server
    table: TableName | None
    query: str | None
    split_by: str | None
    cursor: Cursor | None
    timezone: str | None

    def open(self) -> TableReader:
        return TableReader(_Relation(self), self.cursor)


class _Relation:
    def __init__(self, source: PostgresSource) -> None:
        self._source = source
        self._connection: Connection | None = None

    @cached_property
    def name(self) -> str:
        info = self._retried(lambda connection: connection.info)
        return f"{self._table or self._source.query} in {info.dbname} at {info.host}:{info.port}"

    def column(self, name: str, kind: Literal["integer", "timestamp"]) -> str:
        columns = self._retried(self._columns)
        match = self._match(name, columns)
        if columns[match].kind not in _KINDS[kind]:
            raise LoadError(f"The {kind} column {quoted(match)} has the type {columns[match].name}. Name another.")
        return match

    def split(self) -> list[Selection]:
        return self._retried(self._split)

    def time_before(self, column: str, seconds: float) -> str:
        # A column without a zone leaves the offset out of this text, and so gets the session's local time.
        return str(self._value(sql.SQL("SELECT (now() - make_interval(secs => {}))::text").format(seconds)))

    def largest(self, column: str, where: Sequence[Condition]) -> str | None:
        found: str | None = self._value(self._select(sql.SQL("max({})::text").format(sql.Identifier(column)), where))
        return found

    def count(self, where: Sequence[Condition]) -> int:
        return int(self._value(self._select(sql.SQL("count(*)"), where)))

    def wait_for_writers(self) -> bool:
        """A transaction that has yet to write may also have taken its `now()`, so it too gets a moment."""

        def still_open(connection: Connection) -> dict[str, bool]:
            with connection.transaction():
                connection.execute(self._select(sql.SQL("1"), []) + sql.SQL(" LIMIT 0"))
                return dict(connection.execute(_OPEN_TRANSACTIONS).fetchall())

        started, awaited = time.monotonic(), self._retried(still_open)
        while awaited and (any(awaited.values()) or time.monotonic() < started + WAIT_FOR_OTHERS_SECONDS):
            if time.monotonic() > started + WAIT_FOR_WRITERS_SECONDS:
                return False
            monitor.stopped.wait(0.05)
            monitor.check()
            awaited = {name: writes for name, writes in self._retried(still_open).items() if name in awaited}
        return True

    def read(self, selection: Selection) -> Iterator[Applied]:
        query = self._select(sql.SQL("*"), selection.where)
        if selection.order:
            query += sql.SQL(" ORDER BY {}").format(sql.SQL(", ").join(map(sql.Identifier, selection.order)))
        columns = self._retried(self._columns)
        try:
            yield from copy_out(self._connect(), query, columns, str(self._table or "the query"))
        except psycopg.Error as error:
            raise self._explain(error) from None

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @cached_property
    def _table(self) -> TableName | None:
        if (wanted := self._source.table) is None:
            return None
        found = self._retried(lambda connection: locate(connection, wanted))
        if found.oid is None:
            raise LoadError(f"There is no table {wanted} in {self._source.server}.")
        return found.name

    def _select(self, values: sql.Composable, where: Sequence[Condition]) -> sql.Composed:
        # The line break ends any comment in the user's query.
        rows = (
            self._table.sql if self._table else sql.SQL(f"({(self._source.query or '').rstrip().rstrip(';')}\n) rows")
        )
        tests = [
            sql.SQL("{} is null" if operator == "is null" else f"{{}} {operator} {{}}").format(
                sql.Identifier(name), text
            )
            for name, operator, text in where
        ]
        return sql.SQL("SELECT {} FROM {} WHERE {}").format(
            values, rows, sql.SQL(" AND ").join([sql.SQL("true"), *tests])
        )

    def _columns(self, connection: Connection) -> dict[str, ColumnType]:
        result = connection.execute(self._select(sql.SQL("*"), []) + sql.SQL(" LIMIT 0")).pgresult
        assert result is not None
        places = range(result.nfields)
        types = connection.execute(_TYPE_NAMES, [list(map(result.ftype, places)), list(map(result.fmod, places))])
        names = distinct([(result.fname(place) or b"").decode() for place in places])
        return {name: ColumnType.named(type_name) for name, (type_name,) in zip(names, types, strict=True)}

    def _split(self, connection: Connection) -> list[Selection]:
        """Ranges of about equal size, by quantiles of the key in a sample of the table's pages."""
        table, column = self._table, self._source.split_by
        is_stored = table and value(
            connection,
            "SELECT relkind IN ('r', 'p', 'm') FROM pg_class WHERE oid = %s::regclass",
            table.sql.as_string(),
        )
        if column:
            column = self._match(column, self._columns(connection))
        elif table:
            column = next(iter(unique_keys(connection, table)[0]), None)
        explained = connection.execute(sql.SQL("EXPLAIN (FORMAT json) ") + self._select(sql.SQL("*"), [])).fetchall()
        rows = explained[0][0][0]["Plan"]["Plan Rows"]
        parts = min(_MOST_PARTS, round(rows / ROWS_PER_PART))
        if not column or parts < 2:
            return [Selection()]
        quantiles = sql.SQL("(percentile_disc({}::float8[]) WITHIN GROUP (ORDER BY {}))::text[]").format(
            [number / parts for number in range(1, parts)], sql.Identifier(column)
        )
        query = self._select(quantiles, [])
        if table and is_stored:
            share = min(100, 100 * _SAMPLED_ROWS / rows)
            query = sql.SQL("SELECT {} FROM {} TABLESAMPLE SYSTEM ({})").format(quantiles, table.sql, share)
        bounds = dict.fromkeys(connection.execute(query).fetchall()[0][0] or ())
        if not bounds:
            return [Selection()]
        lows = [(), *((Condition(column, ">=", bound),) for bound in bounds)]
        highs = [*((Condition(column, "<", bound),) for bound in bounds), ()]
        ranges = [Selection(low + high) for low, high in zip(lows, highs, strict=True)]
        return [*ranges, Selection((Condition(column, "is null"),))] if self._source.split_by else ranges

    def _match(self, name: str, columns: dict[str, ColumnType]) -> str:
        (match,) = match_columns([name], columns)
        if match is None:
            raise LoadError(f"There is no column {quoted(name)} to read by. The columns are: {', '.join(columns)}.")
        return match

    def _value(self, query: sql.Composed) -> Any:
        return self._retried(lambda connection: connection.execute(query).fetchall()[0][0])

    def _connect(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = self._source.server.connect(f"beamload read {id(self):x}")
            self._connection.execute("SET default_transaction_read_only = on; SET bytea_output = hex")
            if self._source.timezone:
                self._connection.execute("SELECT set_config('TimeZone', %s, false)", [self._source.timezone])
        return self._connection

    def _retried(self, work: Callable[[Connection], T]) -> T:
        try:
            return retrying(is_transient)(lambda: work(self._connect()))
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: psycopg.Error) -> LoadError:
        return LoadError(f"Cannot read {self._source.table or 'the query'} from PostgreSQL: {server_message(error)}")
