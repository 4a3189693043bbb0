"""Bringing an Arrow array of any type to the storage of a column type."""

import json
from datetime import date, time
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from transforms.column_types import (
    BOOLEAN,
    BYTES,
    DATE,
    DECIMAL,
    EMPTY,
    FLOAT,
    INTEGER,
    TEXT,
    TIMESTAMP,
    TIMESTAMPTZ,
    ColumnType,
)
from transforms.errors import LoadError

JSON = ColumnType.named("jsonb")
UUIDS = ColumnType.named("uuid")
_TIME = ColumnType.named("time without time zone")
_INTERVAL = ColumnType.named("interval")


def standardize(values: pa.Array, name: str) -> tuple[pa.Array, ColumnType]:
    """The type that the values belong to, and the values in its storage or, where that could lose, as text."""
    kind, types = values.type, pa.types
    if types.is_string(kind):
        return values, TEXT
    if types.is_dictionary(kind):
        return standardize(values.dictionary_decode(), name)
    if types.is_null(kind):
        return values.cast(pa.string()), EMPTY
    if types.is_large_string(kind) or types.is_string_view(kind):
        return values.cast(pa.string()), TEXT
    if types.is_boolean(kind):
        return values, BOOLEAN
    if types.is_decimal(kind) or kind == pa.uint64():
        return values.cast(pa.string()), DECIMAL
    if types.is_integer(kind):
        return values.cast(pa.int64()), INTEGER
    if types.is_floating(kind):
        # By way of text a float32 0.1 stays 0.1, rather than 0.10000000149011612.
        return values if kind == pa.float64() else values.cast(pa.string()), FLOAT
    if types.is_date(kind):
        return values.cast(pa.date32()), DATE
    if types.is_timestamp(kind):
        return _timestamps(values)
    if types.is_time(kind):
        return values.cast(pa.time64("us")).cast(pa.string()), _TIME
    if types.is_duration(kind):
        microseconds = values.cast(pa.duration("us")).cast(pa.int64()).cast(pa.string())
        return pc.binary_join_element_wise(microseconds, "microseconds", " "), _INTERVAL
    if kind == pa.uuid():
        return _texts(values, str), UUIDS
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return _texts(values, lambda value: "\\x" + value.hex()), BYTES
    if types.is_nested(kind):
        return _texts(values, to_json), JSON
    raise LoadError(f"Column {name!r} has the Arrow type {kind}, which cannot be loaded. Cast it first.")


def to_json(value: Any) -> str:
    """JSON text in which decimals keep every digit."""
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        return "{" + ", ".join([f"{encode_basestring(str(key))}: {to_json(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list | tuple):
        return to_json(value._asdict()) if hasattr(value, "_asdict") else "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, date | time | UUID):
        value = str(value)
    return json.dumps(value, ensure_ascii=False)


def _timestamps(values: pa.Array) -> tuple[pa.Array, ColumnType]:
    column_type = TIMESTAMPTZ if values.type.tz else TIMESTAMP
    try:
        return values.cast(column_type.storage), column_type
    except pa.ArrowInvalid:  # Digits below a microsecond. As text, only their own rows are rejected.
        return values.cast(pa.timestamp(values.type.unit, column_type.storage.tz)).cast(pa.string()), column_type


def _texts(values: pa.Array, spell: Any) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in values.to_pylist()], pa.string())
