"""Tables as the protocol sees them: the target's columns, and the shapes in which rows are staged."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from connectors.staged.policy import Policy
from transforms.batch import LINE, Origin
from transforms.cast import Cast, Spelling
from transforms.column_types import INTEGER, ColumnType, Kind
from transforms.names import fold


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType  # What values are converted to.
    declared: str  # The type as the table states it, which may be a domain over that one.
    has_default: bool = False
    computed: bool = False  # It takes no value at all.
    fixed: bool = False  # It takes a value only in a new row.
    inferred: bool = False  # A load chose its type from the values, and nobody declared it.
    source: str | None = None  # The key that it was made for, if another key took its plain name.

    def may_widen(self, policy: Policy) -> bool:
        """Whether a fraction turns this column of integers into one of decimals, instead of being rejected."""
        allowed = (self.inferred and self.type == INTEGER) or fold(self.name) in map(fold, policy.widen)
        return allowed and self.type.kind is Kind.INTEGER and policy.new_columns == "add"


class ColumnRules:
    """A database's own steps before and after the cast of each column. By default there are none."""

    def __init__(self) -> None:
        self.notes: set[str] = set()

    def before_cast(self, field: pa.Field, values: pa.Array, wanted: ColumnType | None) -> tuple[pa.Field, Cast]:
        """`wanted` is None if the values are to decide the type."""
        return field, Cast(values)

    def after_cast(self, key: str, converted: Cast, column_type: ColumnType) -> Cast:
        return converted

    def previewed(self, piece: "Piece") -> None:
        """Called for each piece of a preview, where the types of a new table depend on more than the shapes."""


@dataclass(frozen=True)
class Target:
    name: str  # As messages show it.
    columns: Mapping[str, Column] | None  # None if the table has yet to be created.
    key: tuple[str, ...]  # The columns by which rows are matched, in the modes that do so.
    stated: Mapping[str, Column]  # The user's types for columns that are created.
    time_zone: str
    check_other: Callable[[pa.Array, ColumnType, Spelling], Cast]  # Guards text that only the database can convert.
    rules: ColumnRules = field(default_factory=ColumnRules)
    knows_sources: bool = False  # Whether its columns can remember their `source`.


@dataclass(frozen=True)
class Shape:
    """The columns of one staging table. Files with different headers, or types that widen midway, make several.

    A key is the column's name in an existing table. For a new table it is the input's name, folded at the end.
    """

    types: tuple[tuple[str, ColumnType], ...]
    for_new_table: bool

    @property
    def keys(self) -> list[str]:
        return [key for key, _ in self.types]

    @cached_property
    def digest(self) -> str:
        described = [(key, column_type.name, column_type.kind.name) for key, column_type in self.types]
        return hashlib.sha256(repr((described, self.for_new_table)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Piece:
    """One batch, converted and ready to stage."""

    shape: Shape
    columns: list[pa.Array]
    lines: pa.Array  # NULL where they are unknown.
    origin: Origin | None
    # By key, the text of columns whose type is still a guess and which the database could not spell again.
    spellings: dict[str, pa.Array]
    rejected: int = 0  # Rows of the batch that did not convert.

    @property
    def rows(self) -> int:
        return len(self.lines)

    @property
    def source(self) -> str | None:
        return self.origin.source if self.origin else None

    @property
    def first_line(self) -> int | None:
        return self.lines[0].as_py() if self.rows and not self.lines.null_count else None

    @cached_property
    def beside(self) -> dict[str, pa.Array]:
        """The text to save beside the rows: the spellings, and the lines if the first does not tell the rest."""
        if self.lines.null_count or (np.diff(self.lines.to_numpy()) == 1).all():
            return self.spellings
        return self.spellings | {LINE: self.lines.cast(pa.string())}

    def only(self, wanted: NDArray[np.bool_]) -> Self:
        return replace(
            self,
            columns=[values.filter(wanted) for values in self.columns],
            lines=self.lines.filter(wanted),
            spellings={key: text.filter(wanted) for key, text in self.spellings.items()},
        )
