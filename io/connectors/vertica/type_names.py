"""Vertica's column types: reading them from the catalog or from the user, and choosing them for new columns."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast import Spelling, cast
from transforms.column_types import BYTES, DECIMAL, TEXT, ColumnType, Kind
from transforms.errors import UsageError
from transforms.text_buffers import Digits

MOST_VARCHAR_BYTES, MOST_LONG_BYTES = 65_000, 32_000_000
_MOST_DIGITS = 1024
_STANDARD_NAMES = {
    **dict.fromkeys(["int", "integer", "bigint", "smallint", "tinyint", "int8"], "bigint"),
    **dict.fromkeys(["float", "float8", "real", "double precision"], "double precision"),
    **dict.fromkeys(["numeric", "decimal"], "numeric{}"),
    **dict.fromkeys(["timestamp", "datetime", "timestamp without time zone"], "timestamp{} without time zone"),
    **dict.fromkeys(["timestamptz", "timestamp with time zone"], "timestamp{} with time zone"),
    **dict.fromkeys(["char", "varchar", "long varchar", "text"], "text"),
    **dict.fromkeys(["binary", "varbinary", "long varbinary"], "bytea"),
    **{name: name for name in ("boolean", "date", "uuid")},
    "time": "time{} without time zone",
    "timetz": "time{} with time zone",
}
_USUAL_BYTES = {"char": 1, "binary": 1, "varbinary": 80, "long varchar": 1 << 20, "long varbinary": 1 << 20}
_CREATED = {
    "boolean": "BOOLEAN",
    "bigint": "INT",
    "double precision": "FLOAT",
    "date": "DATE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": "TIMESTAMPTZ",
    "time without time zone": "TIME",
    "time with time zone": "TIMETZ",
    "interval": "INTERVAL",
    "uuid": "UUID",
}
_SIZE = re.compile(r" ?\( ?(\d+) ?(?:, ?(\d+) ?)?\)")
_KNOWN = "|".join(sorted(_STANDARD_NAMES, key=len, reverse=True))
_INTERVAL = r"interval(?: (?:year|month|day|hour|minute|second|to))*"
_CONSTANT = r"-?\d+(?:\.\d+)?|'(?:[^'\\\0]|'')*'|true|false|null|now\(\)|sysdate|current_date|current_timestamp"
_CONSTRAINT = rf"(?:not )?null|(?:unique|primary key)(?: enabled| disabled)?|default (?:{_CONSTANT})|encoding \w+"
# What a user may write. Nothing but a type and its constraints can pass, since it goes into a statement as it is.
_DEFINITION = re.compile(
    rf"((?:{_KNOWN}|{_INTERVAL})(?:{_SIZE.pattern})?)(?P<rest>(?: +(?:{_CONSTRAINT}))*)", re.I | re.A
)


@dataclass(frozen=True)
class Definition:
    sql: str  # The type alone.
    constraints: str
    type: ColumnType
    most_bytes: int | None  # Of a string, unless its length is left to the data.

    @property
    def fitted(self) -> bool:
        return self.type == TEXT and self.most_bytes is None

    @property
    def required(self) -> bool:
        return bool(re.search("not null|primary key", re.sub("'[^']*'", "", self.constraints), re.I))


@lru_cache(maxsize=1024)
def definition(text: str) -> Definition:
    """A type that only the catalog can name, such as an array, is left to the server to convert."""
    found = _DEFINITION.fullmatch(text)
    sql, constraints = (found[1], found["rest"]) if found else (text.removesuffix(" NOT NULL"), "")
    base, size = _SIZE.sub("", sql).lower(), _SIZE.search(sql)
    standard = _STANDARD_NAMES.get(base, base)
    if standard.startswith("numeric"):
        modifiers = f"({size[1]},{size[2] or 0})" if size else "(37,15)"
    else:
        modifiers = f"({size[1]})" if size else ""
    most_bytes = (int(size[1]) if size else _USUAL_BYTES.get(base)) if standard in ("text", "bytea") else None
    return Definition(sql, constraints, ColumnType.named(standard.replace("{}", modifiers)), most_bytes)


def check_definition(column: str, text: str) -> None:
    if not _DEFINITION.fullmatch(text):
        raise UsageError(
            f"The type {text!r} for column {column!r} is not understood. Write one of Vertica's, such as VARCHAR(255), "
            "and after it any of NOT NULL, UNIQUE, PRIMARY KEY, DEFAULT with a constant, and ENCODING."
        )


@dataclass(frozen=True)
class Size:
    """What a column that has yet to be created must hold."""

    length: int = 0  # In bytes.
    whole: int = 0
    fraction: int = 0

    @classmethod
    def of(cls, text: pa.Array, column_type: ColumnType, spelled: pa.Array | None) -> Self:
        length = max(pc.max(pc.binary_length(each)).as_py() or 0 for each in (text, spelled) if each is not None)
        if not length or column_type.kind not in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL):
            return cls(length)
        digits = Digits.of(text) or Digits.of(cast(text, DECIMAL, Spelling()).values)
        if digits is None:  # NaN or infinity, which no NUMERIC holds.
            return cls(length, _MOST_DIGITS + 1)
        return cls(length, int(digits.whole.max()), int(digits.fraction.max()))

    def __or__(self, other: "Size") -> "Size":
        return Size(max(self.length, other.length), max(self.whole, other.whole), max(self.fraction, other.fraction))


def type_for(column_type: ColumnType, size: Size) -> str:
    """A type that holds the data, with room for somewhat larger values in later loads."""
    digits = size.whole + size.fraction
    if column_type.kind is Kind.DECIMAL and digits <= _MOST_DIGITS:
        # Vertica stores 18 digits in the first word and 19 in each further one, so the rest of a word is free.
        return f"NUMERIC({min(_MOST_DIGITS, 18 + 19 * ((digits + 3) // 19))},{size.fraction})"
    if column_type == BYTES:
        return string_type("VARBINARY", size.length // 2)
    return _CREATED.get(column_type.name) or string_type("VARCHAR", size.length)


def string_type(base: str, length: int) -> str:
    roomy = 80 if length <= 80 else 1 << (length - 1).bit_length()
    if length <= MOST_VARCHAR_BYTES:
        return f"{base}({min(roomy, MOST_VARCHAR_BYTES)})"
    return f"LONG {base}({min(roomy, MOST_LONG_BYTES)})"
