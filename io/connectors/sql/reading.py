"""Reading back some rows of a table, for charts and announcements."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from connectors.sql.catalog import Name, locate, reflect
from connectors.sql.database import Address, Database
from connectors.staged.table_names import split_table_name
from transforms.errors import LoadError, quoted
from transforms.names import match_columns


class TableReader:
    """Columns are named as the input names them, and matched as a load matches them."""

    def __init__(self, address: Address, table: str) -> None:
        self._address = address
        self._name = Name(*split_table_name(table))
        self._database = Database(address, secrets.token_hex(8))
        self._table: sa.Table | None = None

    def exists(self) -> bool:
        if self._table is None:
            self._table = self._database.look(lambda connection: reflect(connection, locate(connection, self._name)))
        return self._table is not None

    def between(
        self, time: str, start: datetime, end: datetime, names: Sequence[str], equal: Mapping[str, str]
    ) -> list[Sequence[Any]]:
        """Rows of the time and the named columns, in the order of time."""
        moment = self._column(time)
        if isinstance(moment.type, sa.types.NullType | sa.Numeric):  # SQLite, with a type name of the user's own.
            moment = sa.type_coerce(moment, sa.DateTime)
        conditions: list[Any] = [moment.between(start, end)]
        conditions += [self._column(name) == sa.literal(text, sa.types.NullType()) for name, text in equal.items()]
        query = sa.select(moment, *map(self._plain, names)).where(*conditions).order_by(moment)
        return self._database.run(lambda connection: list(connection.execute(query)))

    def among(self, values: Mapping[str, Sequence[Any]], names: Sequence[str]) -> list[Sequence[Any]]:
        """The named columns of rows that have one of the given values in each of some columns, in their order."""
        query = sa.select(*map(self._plain, names)).order_by(*map(self._column, values))
        query = query.where(*(self._column(name).in_(list(set(each))) for name, each in values.items()))
        return self._database.run(lambda connection: list(connection.execute(query)))

    def close(self) -> None:
        self._database.close()

    def _column(self, name: str) -> sa.ColumnElement[Any]:
        if not self.exists() or self._table is None:
            raise LoadError(f"{self._address} has no table {self._name}. Fetch first.")
        (match,) = match_columns([name], self._table.columns.keys())
        if match is None:
            raise LoadError(f"{self._name} has no column {quoted(name)}. Fetch first, which adds it.")
        return self._table.columns[match]

    def _plain(self, name: str) -> sa.ColumnElement[Any]:
        """SQLAlchemy would round some doubles to ten places."""
        column = self._column(name)
        return sa.type_coerce(column, sa.types.NullType()) if isinstance(column.type, sa.Numeric | sa.Float) else column
