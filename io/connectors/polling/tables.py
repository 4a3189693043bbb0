"""Reading a table whole, or only what is new, in the modes of Kafka Connect's JDBC source."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from connectors.polling.source import Plan, PositionsOf
from connectors.positions import Advance, Position
from transforms import json_text
from transforms.batch import stated_type
from transforms.column_types import TEXT
from transforms.errors import LoadError, UsageError, quoted
from transforms.rows import python_values, to_rows
from transforms.step import Applied

MOST_TIES_KNOWN = 10_000


class Condition(NamedTuple):
    column: str
    operator: Literal["<", "<=", "=", ">", ">=", "is null"]
    value: str = ""  # As the database spells it.


@dataclass(frozen=True)
class Selection:
    where: tuple[Condition, ...] = ()
    order: tuple[str, ...] = ()  # Wished for. A database that sorts slowly may keep the order of its key.


@dataclass(frozen=True)
class Cursor:
    """The columns by which new rows are told from those that were read."""

    incrementing: str | None
    timestamp: str | None
    delay: float

    @classmethod
    def of(cls, incrementing: str | None, timestamp: str | None, delay: float, positions: str | None) -> Self | None:
        if positions and not (incrementing or timestamp):
            raise UsageError("A table has a position only with --incrementing_column or --timestamp_column.")
        if delay < 0 or (delay and not timestamp):
            raise UsageError("--delay_seconds needs --timestamp_column, and cannot be negative.")
        return cls(incrementing, timestamp, delay) if incrementing or timestamp else None


class Table(Protocol):
    """One connection to a table. It raises `LoadError`."""

    @property
    def name(self) -> str:
        """With its server, and the same in every release, since positions are saved under it."""

    def column(self, name: str, kind: Literal["integer", "timestamp"]) -> str:
        """The table's own spelling of a column that must be of this kind."""

    def split(self) -> Sequence[Selection]: ...

    def time_before(self, column: str, seconds: float) -> str: ...

    def largest(self, column: str, where: Sequence[Condition]) -> str | None: ...

    def wait_for_writers(self) -> bool:
        """Whether the transactions that were open have ended, so that no row can appear below what is visible."""

    def count(self, where: Sequence[Condition]) -> int: ...

    def read(self, selection: Selection) -> Iterator[Applied]: ...

    def close(self) -> None: ...


class TableReader:
    """A position is the largest value that was read. For a time it also tells which rows had that very time, since
    more of them may come: by a digest of each, or, if they are very many, by their number and largest ID.
    """

    def __init__(self, table: Table, cursor: Cursor | None) -> None:
        self._table = table
        self._cursor = cursor

    def plan(self, positions_of: PositionsOf, *, following: bool) -> Plan:
        cursor, table = self._cursor, self._table
        if cursor is None:
            return Plan([[selection] for selection in table.split()])
        time = cursor.timestamp and table.column(cursor.timestamp, "timestamp")
        number = cursor.incrementing and table.column(cursor.incrementing, "integer")
        order = tuple(filter(None, [time, number]))
        for column in order:
            if table.count([Condition(column, "is null")]):
                raise LoadError(f"Rows with NULL for {quoted(column)} would never be read. Fill it, or name another.")
        stream = f"{table.name} by {', '.join(order)}"
        (before,) = positions_of([stream])
        since = [Condition(order[0], ">", before["value"])] if before else []
        until = [Condition(time, "<=", table.time_before(time, cursor.delay))] if time else []
        end = table.largest(order[0], since + until)
        if end is not None and not table.wait_for_writers():
            return Plan([], notes=["New rows wait for a transaction that is still writing to the table."])
        pieces: list[Selection | Applied] = []
        after = before
        if time and before:
            pieces, after = self._ties(order, before)
        if end is not None:
            pieces.append(Selection((*since, Condition(order[0], "<" if time else "<=", end)), order))
            ties, after = self._ties(order, {"value": end, "ties": 0, "digests": []}) if time else ([], {"value": end})
            pieces += ties
        return Plan([pieces], [Advance(stream, before, after)]) if pieces and after else Plan([])

    def read(self, part: Sequence[Selection | Applied]) -> Iterator[Applied]:
        for piece in part:
            yield from [piece] if isinstance(piece, Applied) else self._table.read(piece)

    def rows(self, batch: pa.RecordBatch) -> list[dict[str, Any]]:
        columns = [python_values(batch[field.name], stated_type(field) or TEXT) for field in batch.schema]
        return to_rows(batch.schema.names, columns, len(batch))

    def close(self) -> None:
        self._table.close()

    def _ties(self, order: tuple[str, ...], known: Position) -> tuple[list[Selection | Applied], Position]:
        """The rows at a position's time that it does not know, and the position that knows them."""
        table, tied = self._table, (Condition(order[0], "=", known["value"]),)
        if "digests" in known and table.count(tied) <= MOST_TIES_KNOWN:
            found = list(table.read(Selection(tied, order)))
            unseen, digests = _unseen(found, Counter(known["digests"]))
            return unseen, {"value": known["value"], "ties": len(digests), "digests": digests}
        last = table.largest(order[1], tied) if order[1:] else None
        up_to = [Condition(order[1], "<=", last)] if last else []
        now = {"value": known["value"], "ties": table.count([*tied, *up_to]), "last": last}
        if now == known:
            return [], known
        if known.get("last") and table.count([*tied, Condition(order[1], "<=", known["last"])]) == known["ties"]:
            up_to.append(Condition(order[1], ">", known["last"]))
        return [Selection((*tied, *up_to), order)], now


def _unseen(found: Sequence[Applied], seen: Counter[str]) -> tuple[list[Selection | Applied], list[str]]:
    unseen: list[Selection | Applied] = []
    digests: list[str] = []

    def is_new(text: str) -> bool:
        digests.append(digest := hashlib.sha256(text.encode()).hexdigest()[:16])
        seen[digest] -= 1
        return seen[digest] < 0

    for each in found:
        new = np.array(list(map(is_new, json_text.records(each.batch).to_pylist())), bool)
        rejects = [reject for reject in each.rejects if is_new(str(reject["record"]))]
        if new.any() or rejects:
            unseen.append(Applied(int(new.sum()) + len(rejects), each.batch.filter(pa.array(new)), rejects))
    return unseen, digests
