"""Names, and what the server's catalog says about them."""

import re
from dataclasses import dataclass
from typing import Any, Self

import psycopg
from psycopg import sql

from connectors.postgres.connection import Connection
from connectors.staged.shapes import Column
from transforms.column_types import ColumnType
from transforms.errors import LoadError, UsageError

_LONGEST_NAME_BYTES = 63
_NAME_PART = r'"(?:[^"\0]|"")+"|[^."\0][^.\0]*'
# No quote, comment or semicolon can pass. The server then confirms that it is a type name and nothing more.
_TYPE_NAME = re.compile(r'(?:[\w .\[\]]|"[\w -]+"|\([\w ,]*(?:-\d+)?\))+')

_FIND_TABLE = """
    SELECT c.oid, n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = to_regclass(%s)
"""
# Domains are followed down to their base type, which decides the conversion.
_WITH_BASE_TYPES = """
    WITH RECURSIVE given(position, name, type, modifier, has_default) AS ({given}),
    walk(position, type, modifier, has_default) AS (
        SELECT position, type, modifier, has_default FROM given
        UNION ALL
        SELECT position, typbasetype, typtypmod, has_default OR typdefault IS NOT NULL
        FROM walk JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd'
    )
    SELECT name, format_type(walk.type, walk.modifier), format_type(given.type, given.modifier), walk.has_default
    FROM given JOIN walk USING (position) JOIN pg_type ON pg_type.oid = walk.type
    WHERE typtype <> 'd' ORDER BY position
"""
_TABLE_COLUMNS = """
    SELECT attnum, attname::text, atttypid, atttypmod, atthasdef OR attidentity <> ''
    FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped
"""
_ONE_TYPE = """
    SELECT 1, %s::text, oid, CASE typtype WHEN 'd' THEN -1 ELSE %s::integer END, false FROM pg_type WHERE oid = %s
"""


@dataclass(frozen=True)
class TableName:
    schema: str | None
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(rf"(?:({_NAME_PART})\.)?({_NAME_PART})", text)
        if match is None:
            raise UsageError(
                f'The table is NAME or SCHEMA.NAME, with "quotes" around a part that holds a dot, not {text!r}.'
            )
        schema, name = (part[1:-1].replace('""', '"') if part and part[0] == '"' else part for part in match.groups())
        if max(len(name.encode()), len((schema or "").encode())) > _LONGEST_NAME_BYTES:
            raise UsageError(
                f"PostgreSQL would cut the name {text!r} to {_LONGEST_NAME_BYTES} bytes. Choose a shorter one."
            )
        return cls(schema, name)

    def __str__(self) -> str:
        return self.name if self.schema is None else f"{self.schema}.{self.name}"

    @property
    def sql(self) -> sql.Identifier:
        return sql.Identifier(*filter(None, [self.schema, self.name]))

    def beside(self, name: str) -> "TableName":
        return TableName(self.schema, name)


@dataclass(frozen=True)
class Located:
    name: TableName  # With its schema.
    oid: int | None  # None if there is no such table yet.


def locate(connection: Connection, table: TableName) -> Located:
    """Find the table by its exact name, or else in lower case as SQL would. A new one goes where CREATE puts it."""
    for name in dict.fromkeys([table, TableName(table.schema and table.schema.lower(), table.name.lower())]):
        if found := connection.execute(_FIND_TABLE, [name.sql.as_string()]).fetchone():
            return Located(TableName(found[1], found[2]), found[0])
    query = "SELECT nspname FROM pg_namespace WHERE nspname IN (coalesce(%(s)s, current_schema()), lower(%(s)s))"
    schema = connection.execute(query + " ORDER BY nspname = %(s)s DESC", {"s": table.schema}).fetchone()
    if schema is None:
        raise LoadError(
            f"There is no schema for the table {table}. Create the schema, or name one as SCHEMA.{table.name}."
        )
    return Located(TableName(schema[0], table.name), None)


def table_columns(connection: Connection, oid: int) -> dict[str, Column]:
    return {column.name: column for column in _columns(connection, _TABLE_COLUMNS, [oid])}


def column_of_type(connection: Connection, name: str, type_name: str) -> Column:
    """Have the server read a type that the user wrote. Only the server's own spelling of it goes into statements."""
    unknown = UsageError(f"The type {type_name!r} for column {name!r} is not one that this database has.")
    if not _TYPE_NAME.fullmatch(type_name):
        raise unknown
    try:
        oid = value(connection, "SELECT %s::regtype::oid", type_name)
    except (psycopg.ProgrammingError, psycopg.DataError):
        raise unknown from None
    result = connection.execute(sql.SQL("SELECT NULL::{} WHERE false").format(sql.SQL(type_name))).pgresult
    assert result is not None
    return _columns(connection, _ONE_TYPE, [name, result.fmod(0), oid])[0]


def value(connection: Connection, query: str | sql.Composed, *parameters: object) -> Any:
    """The first value of a query that always returns a row."""
    return connection.execute(query, parameters or None).fetchall()[0][0]


def _columns(connection: Connection, given: str, parameters: list[object]) -> list[Column]:
    rows = connection.execute(_WITH_BASE_TYPES.format(given=given), parameters)
    return [Column(name, ColumnType.named(base), declared, has_default) for name, base, declared, has_default in rows]
