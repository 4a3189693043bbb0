"""GridDB's types, and the Web API's JSON for their values.

The Web API bends much without a word: the fraction .5 becomes .005, 31 February becomes March, "yes" becomes false and
bad base64 an empty blob. So each value is converted here, and sent in the one spelling that it reads rightly.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transforms import json_text
from transforms.arrow_values import JSON, standardize
from transforms.batch import Series, typed_field
from transforms.cast import Cast, Spelling
from transforms.cast.parser import keep
from transforms.column_types import BOOLEAN, BYTES, FLOAT, INTEGER, TEXT, TIMESTAMPTZ, ColumnType
from transforms.conversions import convert
from transforms.errors import quoted

_SMALL = ColumnType.named("smallint")
SCALARS = {
    "BOOL": BOOLEAN,
    "BYTE": _SMALL,
    "SHORT": _SMALL,
    "INTEGER": ColumnType.named("integer"),
    "LONG": INTEGER,
    "FLOAT": ColumnType.named("real"),
    "DOUBLE": FLOAT,
    "STRING": TEXT,
    "GEOMETRY": TEXT,
    "BLOB": BYTES,
    "TIMESTAMP": ColumnType.named("timestamp(3) with time zone"),
    "TIMESTAMP(6)": TIMESTAMPTZ,
    "TIMESTAMP(9)": TIMESTAMPTZ,
}
_END_OF_9999 = 253_402_300_800_000_000
_NANOSECONDS = r"^(?P<before>.*:\d\d\.\d{6})(?P<digits>\d{1,3})(?P<after>\D.*|)$"


def encode(series: Series, kind: str, spelling: Spelling) -> Cast:
    """JSON texts, and the reasons for the values that the type cannot hold."""
    values, _ = standardize(series.values, series.field.name)
    if kind.startswith("TIMESTAMP"):
        return _times(series.field, values, kind, replace(spelling, session_zone=UTC))
    converted = convert(series, SCALARS[kind], spelling)
    result = converted.values
    if kind == "BLOB":
        texts = pa.array([text and _base64(text) for text in result.to_pylist()], pa.string())
        bad = pc.and_(result.is_valid(), texts.is_null())
        return _without(bad, "is neither base64 nor \\x with hex digits", values, converted, json_text.strings(texts))
    if kind == "BYTE":
        bad = pc.or_(pc.less(result, -128), pc.greater(result, 127))
        return _without(bad, "is out of range for BYTE", values, converted, json_text.values(result))
    if kind in ("FLOAT", "DOUBLE"):
        # As strings, because a bare number is refused unless Java would spell it with the very same digits.
        texts = json_text.strings(pc.if_else(pc.is_nan(result), "NaN", result.cast(pa.string())))
        return _without(pc.is_inf(result), "is infinite, which the Web API refuses", values, converted, texts)
    return Cast(json_text.values(result), converted.faults)


def decode(name: str, values: Sequence[Any], kind: str) -> tuple[pa.Field, pa.Array]:
    column_type = SCALARS.get(kind, JSON)
    if kind.endswith("_ARRAY"):
        values = [None if value is None else json.dumps(value, ensure_ascii=False) for value in values]
    elif kind == "BLOB":
        values = [None if value is None else "\\x" + base64.b64decode(value).hex() for value in values]
    elif kind in ("FLOAT", "DOUBLE"):  # NaN comes as a string.
        values = [float(value) if isinstance(value, str) else value for value in values]
    if kind.startswith("TIMESTAMP") and column_type != JSON:
        array = pa.array(values, pa.string())
        # Arrow's nanoseconds end in the year 2262.
        array = array if kind == "TIMESTAMP(9)" else array.cast(column_type.storage)
    else:
        array = pa.array(values, pa.int8() if kind == "BYTE" else column_type.storage)
    return typed_field(name, array, column_type), array


def _times(field: pa.Field, values: pa.Array, kind: str, spelling: Spelling) -> Cast:
    given, last_digits = values, ""
    if kind == "TIMESTAMP(9)":
        text = values.cast(pa.string())
        parts = pc.extract_regex(text, _NANOSECONDS).flatten()
        values = pc.coalesce(json_text.concatenate(parts[0], parts[2]), text)
        last_digits = pc.utf8_rpad(parts[1].fill_null(""), 3, "0")
    converted = convert(Series(field, values), SCALARS[kind], spelling)
    microseconds = converted.values.view(pa.int64())
    bad = pc.or_(pc.less(microseconds, 0), pc.greater_equal(microseconds, _END_OF_9999))
    moments = keep(microseconds, pc.invert(bad)).view(pa.timestamp("us"))
    text = moments.cast(pa.timestamp("ms" if kind == "TIMESTAMP" else "us")).cast(pa.string())
    texts = json_text.concatenate('"', pc.replace_substring(text, " ", "T"), last_digits, 'Z"')
    return _without(bad, "is outside the years 1970 to 9999, which GridDB's times span", given, converted, texts)


def _without(bad: pa.Array, problem: str, given: pa.Array, converted: Cast, texts: pa.Array) -> Cast:
    rows = pc.indices_nonzero(bad)
    shown = given.take(rows).cast(pa.string()).to_pylist()
    faults = {row: f"{quoted(text)} {problem}." for row, text in zip(rows.to_pylist(), shown, strict=True)}
    return Cast(texts, converted.faults | faults)


def _base64(text: str) -> str | None:
    try:
        data = bytes.fromhex(text[2:]) if text.startswith("\\x") else base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return base64.b64encode(data).decode()
