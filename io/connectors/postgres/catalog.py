"""Names, and what the server's catalog says about them."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import psycopg
from psycopg import sql

from connectors.postgres.connection import Connection
from connectors.postgres.geometry import NO_POSTGIS, lacks_postgis
from connectors.staged.shapes import Column
from connectors.staged.table_names import split_table_name
from transforms.column_types import ColumnType
from transforms.errors import LoadError, UsageError

INFERRED = "Beamload inferred this type, and --new_columns=add may widen it."
SOURCE = "Beamload fills it from the key "
_LONGEST_NAME_BYTES = 63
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
_GENERATED = """
    SELECT attname::text, attgenerated <> '', attidentity = 'a' FROM pg_attribute
    WHERE attrelid = %s AND NOT attisdropped AND (attgenerated <> '' OR attidentity = 'a')
"""
_COMMENTS = """
    SELECT attname::text, col_description(attrelid, attnum) FROM pg_attribute
    WHERE attrelid = %s AND attnum > 0 AND col_description(attrelid, attnum) LIKE 'Beamload %%'
"""
# A trigger must not fire for rows that are then rolled back and sent again, and COPY would pass a rule by.
_TAKES_COPY = """
    SELECT relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity AND has_table_privilege(oid, 'INSERT')
    AND NOT EXISTS (
        SELECT FROM pg_trigger WHERE NOT tgisinternal AND tgtype & 4 > 0
        AND (tgrelid = pg_class.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(pg_class.oid)))
    ) FROM pg_class WHERE oid = %s::regclass
"""
_UNIQUE_INDEXES = """
    SELECT relname::text, indisprimary, ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY((indkey::int2[])[:indnkeyatts - 1]) ORDER BY attnum
    ), indisvalid AND indpred IS NULL AND indexprs IS NULL
    FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = %s::regclass AND indisunique
"""
_CONSTRAINTS = """
    SELECT conname::text, contype, ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY(conkey) ORDER BY attnum
    ) FROM pg_constraint WHERE conrelid = %s::regclass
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
        schema, name = split_table_name(text)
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
    columns = {column.name: column for column in _columns(connection, _TABLE_COLUMNS, [oid])}
    for name, computed, fixed in connection.execute(_GENERATED, [oid]):
        columns[name] = replace(columns[name], computed=computed, fixed=fixed)
    for name, comment in connection.execute(_COMMENTS, [oid]):
        _, has_source, source = comment.partition(SOURCE)
        columns[name] = replace(
            columns[name], inferred=comment.startswith(INFERRED), source=source if has_source else None
        )
    return columns


def takes_rows_as_given(connection: Connection, table: TableName) -> bool:
    """Whether no trigger, rule or policy stands between an insert and the table."""
    return bool(value(connection, _TAKES_COPY, table.sql.as_string()))


def lock_for_copy(connection: Connection, table: TableName) -> set[tuple[str, ColumnType]]:
    """The columns that COPY may fill until the transaction ends. None, if rows must go through INSERT."""
    if not takes_rows_as_given(connection, table):
        return set()
    oid = value(connection, "SELECT %s::regclass::oid", table.sql.as_string())
    connection.execute(sql.SQL("LOCK {} IN ROW EXCLUSIVE MODE").format(table.sql))
    return {(column.name, column.type) for column in _columns(connection, _TABLE_COLUMNS, [oid])}


def unique_keys(connection: Connection, table: TableName) -> tuple[list[str], list[list[str]]]:
    """The primary key, and the columns of each unique index that covers all rows."""
    indexes = connection.execute(_UNIQUE_INDEXES, [table.sql.as_string()]).fetchall()
    whole = [(primary, names) for _, primary, names, covers_all in indexes if covers_all]
    return next((names for primary, names in whole if primary), []), [names for _, names in whole]


def constraint_columns(connection: Connection, table: TableName) -> dict[str, str]:
    """By the name of each constraint and unique index, the columns that it is about."""
    indexes = connection.execute(_UNIQUE_INDEXES, [table.sql.as_string()]).fetchall()
    constraints = connection.execute(_CONSTRAINTS, [table.sql.as_string()]).fetchall()
    return {name: ", ".join(names) for name, _, names, *_ in indexes + constraints if names}


def refers_to_itself(connection: Connection, table: TableName) -> bool:
    query = "SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = %s::regclass AND confrelid = conrelid)"
    return bool(value(connection, query, table.sql.as_string()))


def column_of_type(connection: Connection, name: str, type_name: str) -> Column:
    """Have the server read a type that the user wrote. Only the server's own spelling of it goes into statements."""
    unknown = UsageError(f"The type {type_name!r} for column {name!r} is not one that this database has.")
    if not _TYPE_NAME.fullmatch(type_name):
        raise unknown
    try:
        oid = value(connection, "SELECT %s::regtype::oid", type_name)
    except (psycopg.ProgrammingError, psycopg.DataError) as error:
        if lacks_postgis(error):
            raise LoadError(NO_POSTGIS) from None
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
