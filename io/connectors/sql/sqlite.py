"""SQLite. Its columns take any value and quietly convert some, so all checks are ours."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from connectors.sql.dialect import Dialect
from connectors.sql.type_names import other_type, standard_type
from connectors.sql.values import Bound, beyond_double, faults_where, moments_as_text
from transforms.column_types import BYTES, FLOAT, INTEGER, TEXT, ColumnType, Kind
from transforms.errors import LoadError, quoted
from transforms.value_types import MOMENTS

_BUSY_SECONDS = 2  # SQLite's own wait cannot be interrupted, so the long one is the retry policy's.
_NUMBER = r"^\s*[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?\s*$"
_PLAIN_NUMBER = r"^(?:0|-?[1-9][0-9]{0,17}|-?(?:0|[1-9][0-9]{0,6})\.[0-9]{0,3}[1-9])$"
_CASCADING = """
    SELECT name FROM sqlite_master, pragma_foreign_key_list(name)
    WHERE type = 'table' AND "table" = :name COLLATE NOCASE AND name <> :name COLLATE NOCASE
        AND on_delete NOT IN ('NO ACTION', 'RESTRICT')
"""


class Sqlite(Dialect):
    commits_on_ddl = False

    def engine(self, url: sa.URL) -> sa.Engine:
        # Left alone, the driver would begin no transaction for DDL, and a deferred one for the rest.
        engine = sa.create_engine(url, connect_args={"isolation_level": None, "timeout": _BUSY_SECONDS})
        sa.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
        return engine

    @contextmanager
    def lock(self, connection: sa.Connection, name: str) -> Iterator[None]:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield

    def is_transient(self, error: DBAPIError) -> bool:
        return getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

    def cascades_from(self, connection: sa.Connection, table: sa.Table) -> Sequence[str]:
        """SQLAlchemy misses the ON DELETE of a key that is declared with its column."""
        return connection.scalars(sa.text(_CASCADING), {"name": table.name}).all()

    def declared_types(self, connection: sa.Connection, table: sa.Table) -> dict[str, str]:
        query = "SELECT name, type FROM pragma_table_xinfo(?)"
        return {row.name: row.type for row in connection.exec_driver_sql(query, (table.name,))}

    def numbers_itself(self, column: sa.Column[Any], declared: str) -> bool:
        return declared.upper() == "INTEGER" and column.table.primary_key.columns.keys() == [column.name]

    def column_type(self, declared: str) -> ColumnType:
        found, upper = standard_type(declared), declared.upper()
        if found and found.name != "jsonb":
            return {Kind.INTEGER: INTEGER, Kind.FLOAT: FLOAT}.get(found.kind, found)
        # The rules by which SQLite itself reads a name that it does not know.
        if "INT" in upper:
            return INTEGER
        if not upper or upper == "ANY" or re.search("CHAR|CLOB|TEXT|BLOB", upper):
            return TEXT
        return FLOAT if re.search("REAL|FLOA|DOUB", upper) else other_type(declared)

    def sql_type(self, column_type: ColumnType, key_columns: int) -> sa.types.TypeEngine[Any]:
        if column_type.kind is Kind.INTEGER:
            return sa.BigInteger()  # A primary key declared INTEGER would make up a number for a NULL.
        if column_type.kind is Kind.DECIMAL and not column_type.precision:
            return sa.Numeric()
        if column_type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            return sa.DateTime()
        return super().sql_type(column_type, key_columns=0)

    def widen(self, connection: sa.Connection, column: sa.Column[Any], wider: sa.types.TypeEngine[Any]) -> None:
        """Integer and NUMERIC columns store values alike, so SQLite's manual allows a change of the schema's text."""
        run, table = connection.exec_driver_sql, column.table.name
        before = run("SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?", (table,)).scalar_one()
        name = re.escape(column.name.replace('"', '""'))
        definition = rf"""(?i)([(,]\s*["`\[]?{name}["`\]]?\s+)(?:BIG|SMALL)?INT(?:EGER)?\b"""
        after, found = re.subn(definition, rf"\g<1>{wider.compile(connection.dialect)}", before)
        # A table's rows are stored by its INTEGER PRIMARY KEY, and a strict table has no NUMERIC.
        is_row_id = self.numbers_itself(column, self.declared_types(connection, column.table)[column.name])
        if found != 1 or is_row_id or re.search(r"(?i)\)[^)]*\bSTRICT\b[^)]*$", before):
            raise LoadError(
                f"The column {quoted(column.name)} of {table} cannot be widened in place. Change it by hand."
            )
        version = run("PRAGMA schema_version").scalar_one()
        run("PRAGMA writable_schema = ON")
        run("UPDATE sqlite_master SET sql = ? WHERE type = 'table' AND name = ?", (after, table))
        run(f"PRAGMA schema_version = {version + 1}")
        run("PRAGMA writable_schema = RESET")

    def bind(self, values: pa.Array, column_type: ColumnType) -> Bound:
        if column_type.kind in MOMENTS:  # As SQLAlchemy spells them, so that its keys and ours are equal.
            return Bound(moments_as_text(values))
        if column_type.kind is Kind.DECIMAL:
            return _numbers(values)
        if column_type.kind is Kind.OTHER and column_type != BYTES:
            number, plain = (pc.match_substring_regex(values, pattern) for pattern in (_NUMBER, _PLAIN_NUMBER))
            problem = f"would become another number in a column of type {column_type.name}. Declare it as TEXT"
            return Bound(values.to_pylist(), faults_where(values, pc.and_not(number, plain), problem))
        return super().bind(values, column_type)


def _numbers(decimals: pa.Array) -> Bound:
    """A NUMERIC column holds 64-bit integers and doubles."""
    doubles = decimals.cast(pa.float64())
    bound, inexact = Bound(doubles.to_pylist()), beyond_double(decimals)
    # SQLite turns a whole double into the integer that it is exactly, which is not always the one that it reads as.
    for row in pc.indices_nonzero(pc.greater_equal(pc.abs(doubles), 2.0**53)).to_pylist():
        number = Decimal(decimals[row].as_py())
        if -(2**63) <= number < 2**63 and number == int(number):
            bound.values[row] = int(number)
            inexact.pop(row, None)
    bound.faults.update({row: f"{quoted(text)} has more digits than SQLite can hold." for row, text in inexact.items()})
    return bound
