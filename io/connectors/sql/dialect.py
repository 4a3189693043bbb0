"""What differs between databases. This base serves any of them through SQLAlchemy and plain SQL."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from operator import itemgetter
from typing import Any, ClassVar

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from connectors.sql.type_names import other_type, standard_type
from connectors.sql.values import Bound, as_bytes
from transforms.cast import Spelling, cast
from transforms.column_types import BYTES, ColumnType, Kind

Row = tuple[Any, ...]
NOT_NULL = " NOT NULL"  # Ends a declared type where the database would replace a NULL instead of refusing it.
_KEY_CHARACTERS = 255


@dataclass(frozen=True)
class Statement:
    """The parts of a statement that writes rows, quoted already."""

    table: str
    columns: Sequence[str]
    key: Sequence[int]  # Places among the columns.
    updates: bool

    @property
    def changed(self) -> list[int]:
        return [place for place in range(len(self.columns)) if self.updates and place not in self.key]


class Dialect:
    commits_on_ddl: ClassVar[bool] = True
    widest_decimal: ClassVar[ColumnType] = ColumnType.named("numeric(38,18)")  # What stands for a plain `numeric`.
    table_options: ClassVar[dict[str, Any]] = {}

    def engine(self, url: sa.URL) -> sa.Engine:
        return sa.create_engine(url)

    @contextmanager
    def lock(self, connection: sa.Connection, name: str) -> Iterator[None]:
        """Keep other loads from writing to the table, where the database has a way. The body commits."""
        yield

    def is_transient(self, error: DBAPIError) -> bool:
        return error.connection_invalidated

    def is_about_a_row(self, error: DBAPIError) -> bool:
        return isinstance(error, IntegrityError | DataError)

    def message(self, error: DBAPIError) -> str:
        return " ".join(str(error.orig).split()).rstrip(".") + "."

    def check_table(self, connection: sa.Connection, table: sa.Table) -> None:
        """Raise if a load into this table could not keep its guarantee."""

    def cascades_from(self, connection: sa.Connection, table: sa.Table) -> Sequence[str]:
        """The other tables whose rows a delete from this one would delete or change."""
        return [
            other
            for (_, other), keys in sa.inspect(connection).get_multi_foreign_keys(table.schema).items()
            for key in keys
            if key["referred_table"].lower() == table.name.lower() != other.lower()
            and key.get("options", {}).get("ondelete", "").upper().startswith(("CASCADE", "SET"))
        ]

    def declared_types(self, connection: sa.Connection, table: sa.Table) -> dict[str, str]:
        return {
            each.name: "" if isinstance(each.type, sa.types.NullType) else each.type.compile(connection.dialect)
            for each in table.columns
        }

    def numbers_itself(self, column: sa.Column[Any], declared: str) -> bool:
        return column.autoincrement is True or column.identity is not None

    def column_type(self, declared: str) -> ColumnType:
        """What values are converted to, for a column that exists."""
        found = standard_type(declared) or other_type(declared)
        return ColumnType.named("numeric") if found == self.widest_decimal else found

    def sql_type(self, column_type: ColumnType, key_columns: int) -> sa.types.TypeEngine[Any]:
        """For a column that is created. `key_columns` is the size of the key, if the column is part of it."""
        match column_type.kind:
            case Kind.BOOLEAN:
                return sa.Boolean()
            case Kind.INTEGER:
                return {"smallint": sa.SmallInteger, "integer": sa.Integer}.get(column_type.name, sa.BigInteger)()
            case Kind.FLOAT:
                return sa.Double()
            case Kind.DECIMAL:
                sized = column_type if column_type.precision else self.widest_decimal
                return sa.Numeric(sized.precision, sized.scale)
            case Kind.DATE:
                return sa.Date()
            case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
                return sa.TIMESTAMP(timezone=column_type.kind is Kind.TIMESTAMPTZ)
            case _ if column_type == BYTES:
                return sa.LargeBinary()
            case _ if column_type.precision or key_columns:
                return sa.Unicode(column_type.precision or _KEY_CHARACTERS)
            case _:
                return sa.UnicodeText()

    def widen(self, connection: sa.Connection, column: sa.Column[Any], wider: sa.types.TypeEngine[Any]) -> None:
        names = connection.dialect.identifier_preparer
        change = f"{names.format_column(column)} SET DATA TYPE {wider.compile(connection.dialect)}"
        connection.exec_driver_sql(f"ALTER TABLE {names.format_table(column.table)} ALTER COLUMN {change}")

    def bind(self, values: pa.Array, column_type: ColumnType) -> Bound:
        if column_type == BYTES:
            return Bound(as_bytes(values))
        if column_type.kind is Kind.DECIMAL:
            fitted = cast(values, column_type if column_type.precision else self.widest_decimal, Spelling())
            return Bound(self._decimals(fitted.values), fitted.faults)
        return Bound(values.to_pylist())

    def insert(self, connection: sa.Connection, statement: Statement, rows: list[Row]) -> int:
        """Returns how many rows were written."""
        marks = ", ".join(_marks(connection, len(statement.columns)))
        text = f"INSERT INTO {statement.table} ({', '.join(statement.columns)}) VALUES ({marks})"
        count = connection.exec_driver_sql(text, rows).rowcount
        return count if connection.dialect.supports_sane_multi_rowcount else len(rows)

    def merge(self, connection: sa.Connection, statement: Statement, rows: list[Row]) -> int:
        """Insert the rows whose key is new, and perhaps update the others. Returns how many were inserted.

        Not ON CONFLICT or its kin, which check NOT NULL on the columns that an update leaves alone.
        """
        table, columns, key, changed = statement.table, statement.columns, statement.key, statement.changed

        def equal(places: Sequence[int], marks: Iterator[str], joint: str) -> str:
            return joint.join(f"{columns[place]} = {next(marks)}" for place in places)

        def update() -> int:
            marks = iter(_marks(connection, len(columns)))
            text = f"UPDATE {table} SET {equal(changed, marks, ', ')} WHERE {equal(key, marks, ' AND ')}"
            return connection.exec_driver_sql(text, _picked(rows, [*changed, *key])).rowcount

        updated = update() if changed else 0
        marks = iter(_marks(connection, len(columns) + len(key)))
        text = f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(next(marks) for _ in columns)} "
        text += f"WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {equal(key, marks, ' AND ')})"
        given = _picked(rows, [*range(len(columns)), *key])
        if connection.dialect.supports_sane_multi_rowcount:
            inserted = connection.exec_driver_sql(text, given).rowcount
        else:
            inserted = sum(connection.exec_driver_sql(text, row).rowcount for row in given)
        if changed and inserted and updated + inserted < len(rows):
            update()  # The collation took several new keys for one, and the first of their rows was inserted.
        return inserted

    def _decimals(self, text: pa.Array) -> list[Any]:
        return [None if value is None else Decimal(value) for value in text.to_pylist()]


def _marks(connection: sa.Connection, count: int) -> list[str]:
    styles = {"qmark": "?", "format": "%s", "pyformat": "%s", "numeric_dollar": "${}"}
    return [styles.get(connection.dialect.paramstyle, ":{}").format(number) for number in range(1, count + 1)]


def _picked(rows: list[Row], places: Sequence[int]) -> list[Row]:
    """There are always two places or more."""
    return list(map(itemgetter(*places), rows))
