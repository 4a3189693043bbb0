"""Writing pieces into the target within an open transaction, and accounting for each of their rows."""

import re
import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter

import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from connectors.monitor import monitor
from connectors.sql.catalog import Name
from connectors.sql.dialect import NOT_NULL, Dialect, Row, Statement
from connectors.sql.values import converted, finite
from connectors.staged.policy import Policy
from connectors.staged.shapes import Column, Piece
from connectors.staged.sifter import Sifter
from transforms.column_types import Kind
from transforms.rejects import Fault, Reject

_ROWS_AT_ONCE = 10_000


class Insertion:
    """`columns` gives the table's column for each key of the pieces' shapes."""

    def __init__(
        self,
        connection: sa.Connection,
        dialect: Dialect,
        table: Name,
        columns: Mapping[str, Column],
        policy: Policy,
        key: Sequence[str],
    ) -> None:
        self._connection = connection
        self._dialect = dialect
        self._table = sa.table(sa.quoted_name(table.name, True), schema=table.schema)
        self._columns = columns
        self._policy = policy
        self._key = key if policy.keyed else ()
        self._sifter = Sifter(_ROWS_AT_ONCE)
        self._written = 0
        self._upserted = _KeySet() if policy.mode == "upsert" else None
        self.refused = 0

    @property
    def written(self) -> int:
        """A key that is written twice counts once."""
        return self._written if self._upserted is None else self._upserted.size

    def write(self, piece: Piece, source: str | None) -> list[Reject]:
        """Returns the rows that were refused."""
        columns = [self._columns[key] for key in piece.shape.keys]
        names = [each.name for each in columns]
        quoting = self._connection.dialect.identifier_preparer
        statement = Statement(
            quoting.format_table(self._table),
            list(map(quoting.quote_identifier, names)),
            [names.index(name) for name in self._key],
            updates=self._policy.mode == "upsert",
        )
        rejects = []
        for start in range(0, piece.rows, _ROWS_AT_ONCE):
            monitor.check()
            count = min(_ROWS_AT_ONCE, piece.rows - start)
            rows, faults = self._bound(piece, start, count)
            good = np.delete(np.arange(count), list(faults)).tolist() if faults else range(count)
            for row, reason in self._sifter.sift(good, partial(self._attempt, statement, rows)):
                faults[row] = Fault(column=_mentioned(names, reason), reason=reason)
            for row in sorted(faults):
                cells = (each.slice(start + row, 1).cast(pa.string())[0].as_py() for each in piece.columns)
                record, line = dict(zip(names, cells, strict=True)), piece.lines[start + row].as_py()
                column, reason = faults[row]["column"], faults[row]["reason"]
                rejects.append(Reject(source=source, line=line, column=column, reason=reason, record=record))
        self.refused += len(rejects)
        return rejects

    def close(self) -> None:
        if self._upserted:
            self._upserted.close()

    def _bound(self, piece: Piece, start: int, count: int) -> tuple[list[Row], dict[int, Fault]]:
        columns = []
        faults: dict[int, Fault] = {}
        for (key, held), values in zip(piece.shape.types, piece.columns, strict=True):
            column = self._columns[key]
            if column.type.kind is Kind.TEXT and key in piece.spellings:
                values, held = piece.spellings[key], column.type
            final = converted(values.slice(start, count), held, column.type)
            checked = finite(final.values, column.type.kind)
            bound = self._dialect.bind(checked.values, column.type)
            columns.append(bound.values)
            for row, reason in (bound.faults | checked.faults | final.faults).items():
                faults.setdefault(row, Fault(column=column.name, reason=reason))
            if column.declared.endswith(NOT_NULL):
                for row in np.flatnonzero(final.values.is_null()).tolist():
                    faults.setdefault(row, Fault(column=column.name, reason="The column cannot be NULL."))
        return list(zip(*columns, strict=True)) if columns else [()] * count, faults

    def _attempt(self, statement: Statement, rows: list[Row], places: Sequence[int]) -> str | None:
        """Write all of these rows, or none and return the database's reason."""
        given = rows[places.start : places.stop] if isinstance(places, range) else [rows[n] for n in places]
        distinct = _by_key(given, statement) if statement.key else {}
        try:
            with self._connection.begin_nested():
                if statement.key:
                    self._written += self._dialect.merge(self._connection, statement, list(distinct.values()))
                elif statement.columns:
                    self._written += self._dialect.insert(self._connection, statement, given)
                else:
                    self._written += sum(self._connection.execute(self._table.insert()).rowcount for _ in given)
        except DBAPIError as error:
            # A deadlock rolls back more than the savepoint, and then hides behind the failure to return to it.
            cause = error.__context__.__context__ if error.__context__ else None
            if isinstance(cause, DBAPIError):
                raise cause from None
            if not self._dialect.is_about_a_row(error):
                raise
            return self._dialect.message(error)
        if self._upserted:
            self._upserted.add(list(distinct))
        return None


def _by_key(rows: list[Row], statement: Statement) -> dict[object, Row]:
    """The last row of each key for an upsert, and otherwise the first. A key with a NULL in it matches nothing."""
    parts = [list(map(itemgetter(place), rows)) for place in statement.key]
    keys: list[object] = list(zip(*parts, strict=True))
    if any(None in part for part in parts):
        keys = [uuid.uuid4() if None in key else key for key in zip(*parts, strict=True)]
    winners = dict(zip(keys, rows, strict=True))
    if len(winners) == len(rows):
        return winners
    if statement.updates:  # In their own order, since the collation may take several of these keys for one.
        return {key: winners[key] for key in reversed(dict.fromkeys(reversed(keys)))}
    return winners | dict(zip(reversed(keys), reversed(rows), strict=True))


def _mentioned(names: Sequence[str], reason: str) -> str | None:
    """The columns that the database's message names, in quotes or after their table."""
    return (
        ", ".join(each for each in names if re.search(rf"(?:[`.]|(?:column|field) '){re.escape(each)}\b", reason, re.I))
        or None
    )


class _KeySet:
    """Counts distinct keys in a temporary file, so that memory stays flat."""

    def __init__(self) -> None:
        self._scratch = sqlite3.connect("")
        self._scratch.execute("CREATE TABLE seen (key TEXT PRIMARY KEY) WITHOUT ROWID")
        self.size = 0

    def add(self, keys: Sequence[object]) -> None:
        self.size += self._scratch.executemany("INSERT OR IGNORE INTO seen VALUES (?)", zip(map(repr, keys))).rowcount

    def close(self) -> None:
        self._scratch.close()
