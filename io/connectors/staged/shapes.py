"""Tables as the protocol sees them: the target's columns, and the shapes in which rows are staged."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from transforms.column_types import ColumnType


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType  # What values are converted to.
    declared: str  # The type as the table states it, which may be a domain over that one.
    has_default: bool = False


@dataclass(frozen=True)
class Target:
    name: str  # As messages show it.
    columns: Mapping[str, Column] | None  # None if the table has yet to be created.
    stated: Mapping[str, Column]  # The user's types for a table that is created.
    time_zone: str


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
    rows: int
    source: str | None
    first_line: int | None
    # By key, the text of columns whose type is still a guess and which the database could not spell again.
    spellings: dict[str, pa.Array]
