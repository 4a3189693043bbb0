"""Foreseeing which rows a table will refuse, by asking its constraints about all of them at once.

This only speeds up the search. Each suspect is still offered to the table, which alone decides and gives the reason.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress

import psycopg
from psycopg import sql

from connectors.postgres.catalog import TableName, unique_keys, value
from connectors.postgres.connection import Connection
from connectors.postgres.insertion import POSITION
from connectors.postgres.staging import ROW_NUMBER

_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS each (number, place)
    LEFT JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place
)"""
_CONSTRAINTS = f"""
    SELECT {_NAMES.format(numbers="conkey", table="conrelid")}, pg_get_expr(conbin, conrelid),
        confrelid::regclass::text, {_NAMES.format(numbers="confkey", table="confrelid")}
    FROM pg_constraint
    WHERE conrelid = %s::regclass AND contype IN ('c', 'f') AND confrelid <> conrelid AND conparentid = 0
"""
_NOT_NULL = "SELECT attname::text FROM pg_attribute WHERE attrelid = %s::regclass AND attnotnull"
_EXCLUDING_INDEXES = "SELECT count(*) FROM pg_index WHERE indrelid = %s::regclass AND (indisunique OR indisexclusion)"
_REPEATS = """
    SELECT {0} FROM (SELECT {0}, row_number() OVER (PARTITION BY {1} ORDER BY {2}) AS nth FROM given WHERE {3}) ranked
    WHERE nth > 1
"""


def find_suspects(
    connection: Connection, table: TableName, rows: sql.Composable, filled: Collection[str], *, inserts: bool
) -> list[int]:
    """`rows` gives the `filled` columns under their names, with each row's number and position."""
    suspects: set[int] = set()
    for query in _queries(connection, table, set(filled), inserts):
        # The role may not be allowed to read a table, and a constraint may raise an error.
        with suppress(psycopg.ProgrammingError, psycopg.DataError, psycopg.InternalError), connection.transaction():
            found = connection.execute(sql.SQL("WITH given AS NOT MATERIALIZED ({}) {}").format(rows, query))
            suspects.update(number for (number,) in found)
    return sorted(suspects)


def _queries(connection: Connection, table: TableName, filled: set[str], inserts: bool) -> Iterator[sql.Composed]:
    name = [table.sql.as_string()]
    required = [column for (column,) in connection.execute(_NOT_NULL, name) if column in filled]
    faults = [sql.SQL("num_nulls({}) > 0").format(_listed("given", [column])) for column in required]
    for columns, check, parent, parents_columns in connection.execute(_CONSTRAINTS, name).fetchall():
        if check and filled.issuperset(columns):
            faults.append(sql.SQL("({}) IS FALSE").format(sql.SQL(check)))
        elif filled.issuperset(columns):
            yield _where(
                sql.SQL("{} AND NOT {}").format(_whole(columns), _has(sql.SQL(parent), parents_columns, columns))
            )
    if faults:
        yield _where(sql.SQL(" OR ").join(faults))
    for key in filter(filled.issuperset, unique_keys(connection, table)[1] if inserts else ()):
        yield _where(_has(table.sql, key, key))
        # With several, whether a repeat passes depends on the rows before it, so it cannot wait for its turn.
        if value(connection, _EXCLUDING_INDEXES, *name) == 1:
            yield sql.SQL(_REPEATS).format(ROW_NUMBER, _listed("given", key), POSITION, _whole(key))


def _where(condition: sql.Composable) -> sql.Composed:
    return sql.SQL("SELECT {} FROM given WHERE {}").format(ROW_NUMBER, condition)


def _whole(columns: list[str]) -> sql.Composed:
    return sql.SQL("num_nulls({}) = 0").format(_listed("given", columns))


def _has(table: sql.Composable, its_columns: list[str], columns: list[str]) -> sql.Composed:
    query = sql.SQL("EXISTS (SELECT FROM {} other WHERE ({}) = ({}))")
    return query.format(table, _listed("other", its_columns), _listed("given", columns))


def _listed(alias: str, columns: list[str]) -> sql.Composed:
    return sql.SQL(", ").join(sql.Identifier(alias, column) for column in columns)
