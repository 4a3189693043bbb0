"""The statement that puts rows into the target, and the search for rows that the server refuses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import psycopg
from psycopg import sql

from connectors.postgres.catalog import TableName, constraint_columns, refers_to_itself, value
from connectors.postgres.connection import Connection, server_message
from connectors.postgres.staging import column
from connectors.staged.policy import Policy
from connectors.staged.shapes import Column
from connectors.staged.sifter import Sifter
from transforms.column_types import ColumnType, Kind
from transforms.rejects import Reject

POSITION = sql.Identifier("_position")
# Trouble with the connection, the server, its resources or locks, or the statement itself. Any other error may be
# a row's own: a trigger can raise any state it likes, and PostGIS calls a bad geometry an internal error.
_NOT_ABOUT_A_ROW = ("08", "0A", "25", "28", "3", "40", "42", "53", "55", "57", "58", "F0", "XX001", "XX002")
_FOREIGN_KEY, _UNIQUE = "23503", "23505"
_ROW_SECURITY = "42501"  # Also the state of a missing privilege, which a statement without rows gives away.


@dataclass(frozen=True)
class Insertion:
    table: TableName
    columns: Sequence[Column]
    policy: Policy
    key: Sequence[str]

    def statement(self, source: sql.Composable) -> sql.Composed:
        """`source` gives the values as `_1`, `_2` and so on, and each row's place in the input as `_position`."""
        names = sql.SQL(", ").join(sql.Identifier(each.name) for each in self.columns)
        values = [sql.SQL("source.{}").format(column(position)) for position in range(len(self.columns))]
        into = sql.SQL("({}) OVERRIDING SYSTEM VALUE" if self.columns else "{}").format(names)
        if not self.policy.keyed:
            return sql.SQL("INSERT INTO {} {} SELECT {} FROM ({}) source").format(
                self.table.sql, into, sql.SQL(", ").join(values), source
            )
        # MERGE rather than ON CONFLICT, which would check NOT NULL on the columns that an update leaves alone.
        pairs = {each.name: (sql.Identifier(each.name), values[n]) for n, each in enumerate(self.columns)}
        updated = [each.name for each in self.columns if each.name not in self.key and not each.fixed]
        changes = sql.SQL(", ").join(sql.SQL("{} = {}").format(*pairs[name]) for name in updated)
        return sql.SQL(
            "MERGE INTO {} target USING ({}) source ON {} {} WHEN NOT MATCHED THEN INSERT {} VALUES ({})"
        ).format(
            self.table.sql,
            self._winners(source),
            sql.SQL(" AND ").join(sql.SQL("target.{} = {}").format(*pairs[name]) for name in self.key),
            sql.SQL("WHEN MATCHED THEN UPDATE SET {}").format(changes)
            if updated and self.policy.mode == "upsert"
            else sql.SQL(""),
            into,
            sql.SQL(", ").join(values),
        )

    def identity(self, place: sql.Composable = POSITION) -> sql.Composed:
        """What makes a source's rows distinct: their key, or their place if it has a NULL and so matches nothing."""
        names = [each.name for each in self.columns]
        key = sql.SQL(", ").join(column(names.index(name)) for name in self.key)
        return sql.SQL("{0}, CASE WHEN num_nulls({0}) > 0 THEN {1} END").format(key, place)

    def _winners(self, source: sql.Composable) -> sql.Composed:
        order = sql.SQL("DESC" if self.policy.mode == "upsert" else "ASC")
        query = sql.SQL("SELECT DISTINCT ON ({0}) * FROM ({1}) given ORDER BY {0}, {2} {3}")
        return query.format(self.identity(), source, POSITION, order)


def converted(connection: Connection, values: sql.Composable, held: ColumnType, wanted: ColumnType) -> sql.Composable:
    if held.name == wanted.name and wanted.kind is not Kind.OTHER:
        return values
    # With no length in the cast, the assignment refuses a long value that the cast would have cut.
    unlimited = value(connection, "SELECT format_type(%s::regtype, -1)", wanted.name)
    # By way of text, because a float's own cast to numeric keeps only 15 digits.
    return sql.SQL("{}::text::{}").format(values, sql.SQL(unlimited))


def is_about_a_row(error: psycopg.Error) -> bool:
    return error.sqlstate == _ROW_SECURITY or not (error.sqlstate or "08").startswith(_NOT_ABOUT_A_ROW)


@dataclass(frozen=True)
class Refusal:
    state: str | None
    reason: str
    column: str | None
    constraint: str | None


class Sieve:
    """Writes every row that the server takes, within the open transaction, and keeps the reason for each other one."""

    def __init__(self, connection: Connection, table: TableName, *, keyed: bool) -> None:
        self._keyed = keyed
        self._connection = connection
        self._table = table
        self._sifter = Sifter(256)
        self.written = 0
        self.statements = 0
        self.refusals: dict[int, Refusal] = {}

    def attempt(self, statement: sql.Composable) -> Refusal | None:
        try:
            cursor = self._connection.execute(sql.SQL("SAVEPOINT run; {}; RELEASE run").format(statement))
        except psycopg.Error as error:
            if not is_about_a_row(error):
                raise
            self._connection.execute("ROLLBACK TO run; RELEASE run")
            return Refusal(error.sqlstate, server_message(error), error.diag.column_name, error.diag.constraint_name)
        cursor.nextset()
        self.written += cursor.rowcount
        self.statements += 1
        return None

    def sift(self, rows: Sequence[int], statement_for: Callable[[Sequence[int]], sql.Composed]) -> None:
        """Write the rows in their order."""

        def attempt(run: Sequence[int]) -> Refusal | None:
            refusal = self.attempt(statement_for(run))
            if refusal and refusal.state == _UNIQUE and self._keyed and len(run) == 1:
                return self.attempt(statement_for(run))  # Another session may just have added this key.
            return refusal

        for row, refusal in self._sifter.sift(rows, attempt):
            if not self.refusals:
                self._connection.execute(statement_for(rows[:0]))  # Raises if no row at all could pass.
            self.refusals[row] = refusal

    def expect_refusals(self) -> None:
        """Offer the next rows singly, until one passes."""
        self._sifter.run_length = 1

    def retry_before_parents(self, sift_again: Callable[[list[int]], None]) -> bool:
        """Retry rows that may have come before their parent in the same table. Returns whether any passed."""
        at_first = len(self.refusals)
        rows = [row for row, refusal in self.refusals.items() if refusal.state == _FOREIGN_KEY]
        if not rows or not refers_to_itself(self._connection, self._table):
            return False
        while True:
            for row in rows:
                del self.refusals[row]
            # Each pass turns round, so that a chain in either order takes one or two.
            self._sifter.run_length, tried = len(rows), rows[::-1]
            sift_again(tried)
            rows = [row for row in tried if row in self.refusals]
            if len(rows) in (0, len(tried)):
                return len(self.refusals) < at_first

    def reject(self, row: int, source: str | None, line: int | None, record: dict[str, str | None]) -> Reject:
        refusal = self.refusals[row]
        name = refusal.column or self._constraint_columns.get(refusal.constraint or "")
        if name is None:  # An error in reading a value quotes it, but names no column.
            name = next((key for key, text in record.items() if text and f': "{text}"' in refusal.reason), None)
        return Reject(source=source, line=line, column=name, reason=refusal.reason, record=record)

    @cached_property
    def _constraint_columns(self) -> dict[str, str]:
        return constraint_columns(self._connection, self._table)
