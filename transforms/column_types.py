"""Column types, and which one holds the values of two others."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

import pyarrow as pa


class Kind(Enum):
    EMPTY = auto()  # Only NULLs so far.
    BOOLEAN = auto()
    INTEGER = auto()
    FLOAT = auto()
    DECIMAL = auto()
    DATE = auto()
    TIMESTAMP = auto()
    TIMESTAMPTZ = auto()
    TEXT = auto()
    OTHER = auto()  # Travels as text, and the database converts it.


# Decimals stay text: Arrow's own wrap past 38 digits, and force one scale on a whole column.
_KNOWN_NAMES = {
    "boolean": (Kind.BOOLEAN, pa.bool_()),
    "smallint": (Kind.INTEGER, pa.int16()),
    "integer": (Kind.INTEGER, pa.int32()),
    "bigint": (Kind.INTEGER, pa.int64()),
    "real": (Kind.FLOAT, pa.float32()),
    "double precision": (Kind.FLOAT, pa.float64()),
    "numeric": (Kind.DECIMAL, pa.string()),
    "date": (Kind.DATE, pa.date32()),
    "timestamp without time zone": (Kind.TIMESTAMP, pa.timestamp("us")),
    "timestamp with time zone": (Kind.TIMESTAMPTZ, pa.timestamp("us", "UTC")),
    "text": (Kind.TEXT, pa.string()),
    "character": (Kind.TEXT, pa.string()),
    "character varying": (Kind.TEXT, pa.string()),
}
_MODIFIERS = re.compile(r"\((\d+)(?:,(-?\d+))?\)")
_GEOMETRY = re.compile(r"geometry(?:\((?P<shape>\w+?)(?P<axes>Z?M?)(?P<srid>(?:,\d+)?)\))?")


@dataclass(frozen=True)
class ColumnType:
    name: str
    kind: Kind
    storage: pa.DataType
    precision: int | None = None  # Digits of a decimal, digits of a second's fraction, or characters of a text.
    scale: int = 0

    @classmethod
    def named(cls, name: str) -> Self:
        """Read a type's standard SQL name, such as `numeric(10,2)` or `timestamp(3) with time zone`."""
        kind, storage = _KNOWN_NAMES.get(_MODIFIERS.sub("", name), (Kind.OTHER, pa.string()))
        modifiers = _MODIFIERS.search(name)
        if modifiers is None or kind is Kind.OTHER:
            return cls(name, kind, storage)
        return cls(name, kind, storage, int(modifiers[1]), int(modifiers[2] or 0))


EMPTY = ColumnType("text", Kind.EMPTY, pa.string())
BOOLEAN = ColumnType.named("boolean")
INTEGER = ColumnType.named("bigint")
FLOAT = ColumnType.named("double precision")
DECIMAL = ColumnType.named("numeric")
DATE = ColumnType.named("date")
TIMESTAMP = ColumnType.named("timestamp without time zone")
TIMESTAMPTZ = ColumnType.named("timestamp with time zone")
TEXT = ColumnType.named("text")
BYTES = ColumnType.named("bytea")


def is_geometry(column_type: ColumnType) -> bool:
    return bool(_GEOMETRY.fullmatch(column_type.name))


def common_type(first: ColumnType, second: ColumnType) -> ColumnType:
    """The narrowest type that holds every value of both."""
    if first == second or second == EMPTY:
        return first
    if first == EMPTY:
        return second
    if (one := _GEOMETRY.fullmatch(first.name)) and (other := _GEOMETRY.fullmatch(second.name)):
        # Any shape fits, so long as the dimensions and the SRID agree.
        alike = one["shape"] and other["shape"] and one.group("axes", "srid") == other.group("axes", "srid")
        return ColumnType.named(f"geometry(Geometry{one['axes']}{one['srid']})" if alike else "geometry")
    kinds = {first.kind, second.kind}
    if kinds <= {Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL}:
        return DECIMAL
    return TIMESTAMP if kinds == {Kind.DATE, Kind.TIMESTAMP} else TEXT
