"""Giving a payload's fields the types that its schema states."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.batch import Mark, Series, path_of, typed_field, with_path
from transforms.cast import Cast, Spelling
from transforms.cast.parser import keep
from transforms.column_types import BOOLEAN, BYTES, DATE, DECIMAL, FLOAT, INTEGER, TEXT, TIMESTAMPTZ, ColumnType
from transforms.conversions import convert
from transforms.errors import quoted
from transforms.json.values import typed
from transforms.messages.envelope import LOGICAL, MICRO
from transforms.paths import Path

Schema = Mapping[str, Any]

_TIME = ColumnType.named("time without time zone")
_PRIMITIVES = {
    "boolean": BOOLEAN,
    "int8": ColumnType.named("smallint"),
    "int16": ColumnType.named("smallint"),
    "int32": ColumnType.named("integer"),
    "int64": INTEGER,
    "float": ColumnType.named("real"),
    "double": FLOAT,
    "string": TEXT,
}
# What one step of each count is, in microseconds.
_COUNTS = {
    LOGICAL + "Timestamp": (TIMESTAMPTZ, 1000),
    LOGICAL + "Date": (DATE, 86_400_000_000),
    LOGICAL + "Time": (_TIME, 1000),
    MICRO + "Timestamp": (TIMESTAMPTZ, 1),
    MICRO + "Time": (_TIME, 1),
}
_YEAR_1, _YEAR_10000, _DAY = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6, 86_400_000_000
_MOST_SCALE = 16_383


def fields_of(schema: Schema, above: Path = ()) -> Iterator[tuple[Path, Schema]]:
    fields = schema.get("fields")
    for each in fields if isinstance(fields, list) and len(above) < 100 else ():
        if isinstance(each, dict) and isinstance(each.get("field"), str):
            yield (*above, each["field"]), each
            yield from fields_of(each, (*above, each["field"]))


def with_type(series: Series, schema: Schema) -> tuple[Series, dict[int, str]]:
    """A default stands in where the key is absent, or is null though it is required."""
    converted, column_type = _converted(series, schema)
    if column_type is None:
        return series, {}
    values, faults = converted.values, converted.faults
    absent = np.zeros(len(values), bool) if series.marks is None else series.marks == Mark.ABSENT
    required = schema.get("optional") is not True and len(path_of(series.field)) == 1
    wanting = series.values.is_null().to_numpy(zero_copy_only=False) if required else absent
    if wanting.any() and schema.get("default") is not None:
        default, _ = _converted(typed(pa.array([json.dumps(schema["default"])]), np.zeros(1, bool)), schema)
        values, absent = pc.if_else(wanting, default.values[0], values), absent & ~wanting
    if required:
        nulls = pc.indices_nonzero(values.is_null()).to_pylist()
        faults = dict.fromkeys(nulls, "The schema requires a value, and there is none.") | faults
    field = with_path(typed_field(series.field.name, values, column_type), path_of(series.field))
    marks = absent * np.int8(Mark.ABSENT) + (~absent & (column_type == TEXT)) * np.int8(Mark.STRING)
    return Series(field, values, marks if marks.any() else None), faults


def _converted(series: Series, schema: Schema) -> tuple[Cast, ColumnType | None]:
    kind, name = str(schema.get("type")), str(schema.get("name"))
    if name in _COUNTS:
        return _times(series, *_COUNTS[name]), _COUNTS[name][0]
    if name == LOGICAL + "Decimal":
        return _decimals(series, schema), DECIMAL
    if kind == "bytes":
        return _from_base64(convert(series, TEXT, Spelling()), lambda data: "\\x" + data.hex()), BYTES
    if kind in _PRIMITIVES:
        return convert(series, _PRIMITIVES[kind], Spelling()), _PRIMITIVES[kind]
    return Cast(series.values), None


def _times(series: Series, column_type: ColumnType, unit: int) -> Cast:
    counts = convert(series, INTEGER, Spelling())
    low, high = (0, _DAY) if column_type == _TIME else (_YEAR_1, _YEAR_10000)
    fits = pc.and_(pc.greater_equal(counts.values, low // unit), pc.less(counts.values, high // unit))
    moments = pc.multiply(keep(counts.values, fits), unit).view(pa.timestamp("us"))
    values = (
        moments.cast(pa.time64("us")).cast(pa.string()) if column_type == _TIME else moments.cast(column_type.storage)
    )
    bad = pc.indices_nonzero(pc.invert(fits)).to_pylist()
    return Cast(
        values, counts.faults | {row: f"{counts.values[row]} is out of range for {column_type.name}." for row in bad}
    )


def _decimals(series: Series, schema: Schema) -> Cast:
    """A string is the base64 of the digits without their point. A number is itself."""
    parameters = schema.get("parameters")
    stated = str(parameters.get("scale")) if isinstance(parameters, dict) else ""
    text = convert(series, TEXT, Spelling()).values
    is_string = pa.array(np.zeros(len(text), bool) if series.marks is None else series.marks == Mark.STRING)
    if not stated.removeprefix("-").isdecimal() or len(stated) > 6 or abs(int(stated)) > _MOST_SCALE:
        reason = "The schema of this decimal has no usable scale."
        return Cast(pa.nulls(len(text), pa.string()), dict.fromkeys(range(len(text)), reason))

    def spell(data: bytes) -> str:
        if not 0 < len(data) <= 1500:
            raise ValueError
        return f"{Decimal(f'{int.from_bytes(data, signed=True)}E{-int(stated)}'):f}"

    decoded = _from_base64(Cast(keep(text, is_string)), spell)
    numbers = pc.if_else(is_string, decoded.values, text)
    checked = convert(Series(pa.field("", pa.string()), numbers), DECIMAL, Spelling())
    return Cast(checked.values, checked.faults | decoded.faults)


def _from_base64(text: Cast, spell: Callable[[bytes], str]) -> Cast:
    def decode(value: str) -> str | None:
        try:
            return spell(base64.b64decode(value, validate=True))
        except ValueError:
            return None

    distinct = text.values.dictionary_encode()
    values = pa.array(list(map(decode, distinct.dictionary.to_pylist())), pa.string()).take(distinct.indices)
    bad = pc.indices_nonzero(pc.and_(text.values.is_valid(), values.is_null())).to_pylist()
    return Cast(values, text.faults | {row: f"{quoted(text.values[row].as_py())} is not base64." for row in bad})
