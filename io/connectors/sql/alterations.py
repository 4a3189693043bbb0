"""What a load does to its target besides writing rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from connectors.sql.catalog import Name, is_empty, reflect
from connectors.sql.dialect import Dialect
from connectors.sql.values import beyond_double, finite
from connectors.staged.shapes import Column
from transforms.column_types import DECIMAL, FLOAT, TEXT, Kind
from transforms.errors import LoadError


class Alterations:
    """Where DDL commits by itself, it remembers how to take back what was created."""

    def __init__(self, dialect: Dialect, table: Name) -> None:
        self._dialect = dialect
        self._table = table
        self._undoings: list[Callable[[sa.Connection], None]] = []

    def definition(self, columns: Iterable[Column], key: Sequence[str]) -> sa.Table:
        defined = [
            sa.Column(
                each.name,
                self._dialect.sql_type(each.type, len(key) if each.name in key else 0),
                autoincrement=False,
                quote=True,
            )
            for each in columns
        ]
        metadata, options = sa.MetaData(self._table.schema), self._dialect.table_options
        return sa.Table(self._table.name, metadata, *defined, sa.PrimaryKeyConstraint(*key), quote=True, **options)

    def create(self, connection: sa.Connection, columns: Iterable[Column], key: Sequence[str]) -> dict[str, str]:
        """Returns each column's type, as the database has it."""
        table = self.definition(columns, key)
        table.create(connection)
        self._undoings.append(partial(self._drop_table, table))
        return {each.name: _type_name(connection, each.type) for each in table.columns}

    def add(self, connection: sa.Connection, column: Column) -> str:
        """Returns a note for the summary."""
        (added,) = self.definition([column], []).columns
        self._alter(connection, f"ADD {sa.schema.CreateColumn(added).compile(connection)}")
        self._undoings.append(partial(self._drop_column, added))
        return f"Added the column {column.name} {_type_name(connection, added.type)}."

    def widen(self, connection: sa.Connection, column: Column) -> str:
        table, wider = reflect(connection, self._table), self._dialect.sql_type(column.type, 0)
        assert table is not None
        self._dialect.widen(connection, table.columns[column.name], wider)
        return f"Widened the column {column.name} to {_type_name(connection, wider)}."

    def delete_all(self, connection: sa.Connection) -> None:
        table = self.definition([], [])
        if others := self._dialect.cascades_from(connection, table):
            raise LoadError(
                f"Replacing {self._table} would cascade into {others[0]}, through its foreign key. Use --mode=upsert."
            )
        connection.execute(table.delete())

    def undo(self, connection: sa.Connection) -> None:
        """After a rollback. What another session has put to use meanwhile stays."""
        while self._undoings and self._dialect.commits_on_ddl:
            self._undoings.pop()(connection)
            connection.commit()

    def _drop_table(self, table: sa.Table, connection: sa.Connection) -> None:
        if is_empty(connection, self._table):
            table.drop(connection, checkfirst=True)

    def _drop_column(self, column: sa.Column[Any], connection: sa.Connection) -> None:
        table = reflect(connection, self._table)
        if table is not None and column.name in table.c and not connection.scalar(sa.select(sa.func.count(column))):
            self._alter(connection, f"DROP COLUMN {connection.dialect.identifier_preparer.format_column(column)}")

    def _alter(self, connection: sa.Connection, change: str) -> None:
        table = connection.dialect.identifier_preparer.format_table(self.definition([], []))
        connection.exec_driver_sql(f"ALTER TABLE {table} {change}")


def holding(column: Column, dialect: Dialect, decimals: Iterable[pa.Array]) -> Column:
    """These databases' decimals have limits. An inferred column that passes them becomes a double, or else text."""
    fits = {DECIMAL: True, FLOAT: True, TEXT: True}
    for values in decimals:
        if finite(values, Kind.DECIMAL).faults:
            return replace(column, type=TEXT)
        fits[DECIMAL] = fits[DECIMAL] and not dialect.bind(values, DECIMAL).faults
        fits[FLOAT] = fits[FLOAT] and not beyond_double(values)
    return replace(column, type=next(each for each in fits if fits[each]))


def _type_name(connection: sa.Connection, sql_type: sa.types.TypeEngine[Any]) -> str:
    return sql_type.compile(connection.dialect).partition(" CHARACTER SET")[0]
