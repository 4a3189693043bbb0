"""Receipts: what makes a retry safe.

Every attempt stages its rows under fresh row numbers. The runner passes on only the receipts of attempts that
succeeded, and publish takes only the rows that a receipt names.
"""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from connectors.staged.joining import Seams
from connectors.staged.shapes import Column, Piece, Shape, Target
from transforms.column_types import EMPTY, ColumnType, common_type
from transforms.errors import LoadError, quoted
from transforms.names import by_rank, column_names, match_columns
from transforms.rejects import Reject


@dataclass(frozen=True)
class Receipt:
    shape: Shape
    first: int  # Its rows are numbered from here on.
    rows: int
    source: str | None
    first_line: int | None
    spellings: tuple[str, ...]  # The keys of the text that was saved beside the rows.
    # The piece's other rows, which the server would not stage. The writer takes them off before passing it on.
    refused: Sequence[Reject] = field(default=(), kw_only=True, compare=False)
    seams: Seams | None = field(default=None, kw_only=True, compare=False)  # If its rows are those of several files.

    @classmethod
    def of(cls, piece: Piece, first: int) -> Self:
        return cls(piece.shape, first, piece.rows, piece.source, piece.first_line, tuple(piece.beside))


class RowNumbers:
    """Hands out numbers from a random start. Should two attempts ever overlap, the count check fails the load."""

    def __init__(self) -> None:
        self._next = secrets.randbits(62)

    def take(self, count: int) -> int:
        first = self._next
        self._next += max(1, count)  # The first number also identifies the piece, so an empty one needs its own.
        return first


@dataclass(frozen=True)
class Staged:
    """The receipts of one staging table."""

    shape: Shape
    receipts: Sequence[Receipt]

    @property
    def rows(self) -> int:
        return sum(receipt.rows for receipt in self.receipts)

    def bounds(self) -> list[int]:
        """Ascending pairs of a first row number and the one past the last."""
        bounds: list[int] = []
        for first, rows in sorted((receipt.first, receipt.rows) for receipt in self.receipts if receipt.rows):
            if bounds and bounds[-1] >= first:
                bounds[-1] = max(bounds[-1], first + rows)
            else:
                bounds += [first, first + rows]
        return bounds

    def spelled(self, key: str) -> list[int]:
        """The first row numbers of the pieces that have this text saved beside them."""
        return [receipt.first for receipt in self.receipts if key in receipt.spellings]

    def lost(self) -> LoadError:
        return LoadError(
            f"{self.rows:,} rows were staged, but not all of them are there now. The server may have crashed, "
            "or the load outlived its lease. Run it again."
        )


def in_input_order(receipts: Iterable[Receipt]) -> list[Receipt]:
    """Rows with no file keep the order in which each worker got them."""
    return sorted(receipts, key=lambda receipt: (receipt.source or "", receipt.first_line or 0, receipt.first))


def by_shape(receipts: Iterable[Receipt]) -> list[Staged]:
    """In the order of the input."""
    groups: dict[str, list[Receipt]] = {}
    for receipt in in_input_order(receipts):
        groups.setdefault(receipt.shape.digest, []).append(receipt)
    return [Staged(group[0].shape, group) for group in groups.values()]


def new_columns(staged: Iterable[tuple[str, ColumnType]], target: Target) -> dict[str, Column]:
    """By key, the columns that hold all that was staged."""
    types: dict[str, ColumnType] = {}
    for key, column_type in staged:
        types[key] = common_type(types.get(key, EMPTY), column_type)
    ranked = by_rank(types)
    names = dict(zip(ranked, column_names(ranked), strict=True))
    matches = dict(zip(types, match_columns(list(types), target.stated), strict=True))
    if types and (unknown := [name for name in target.stated if name not in matches.values()]):
        raise LoadError(f"--types names {quoted(unknown[0])}, but the input's columns are: {', '.join(types)}.")
    return {
        key: Column(
            names[key],
            column_type,
            column_type.name if (match := matches[key]) is None else target.stated[match].declared,
            inferred=match is None,
            source=None if names[key] == column_names([key])[0] else key,
        )
        for key, column_type in types.items()
    }


def key_columns(key: Sequence[str], columns: Mapping[str, Column]) -> list[str]:
    """The user's key, in the names of a new table's columns."""
    names = [column.name for column in columns.values()]
    matches = match_columns(key, names)
    if None in matches:
        raise LoadError(
            f"--key names {quoted(key[matches.index(None)])}, but the input's columns are: {', '.join(names)}."
        )
    return [match for match in matches if match is not None]
