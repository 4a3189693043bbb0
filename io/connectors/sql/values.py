"""Checks and conversions between Arrow's values and those that a driver binds."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast import Cast, Spelling, cast
from transforms.cast.parser import keep
from transforms.cast.times import infinity
from transforms.column_types import ColumnType, Kind
from transforms.errors import quoted
from transforms.value_types import MOMENTS

_DIGITS_OF_A_DOUBLE = 15


@dataclass(frozen=True)
class Bound:
    values: list[Any]
    faults: dict[int, str] = field(default_factory=dict)  # By row. The database would have changed these values.


def converted(values: pa.Array, held: ColumnType, wanted: ColumnType) -> Cast:
    """From the type that was staged to the one that the column has in the end."""
    if held == wanted:
        return Cast(values)
    if held.kind in MOMENTS and wanted.kind is Kind.TEXT:
        values = pc.replace_substring(values.cast(pa.string()), ".000000", "")
    return cast(values, wanted, Spelling())


def finite(values: pa.Array, kind: Kind) -> Cast:
    if kind is Kind.FLOAT:
        bad = pc.invert(pc.is_finite(values))
    elif kind is Kind.DECIMAL:
        bad = pc.is_in(values, pa.array(["NaN", "Infinity", "-Infinity"]))
    elif kind in MOMENTS:
        stored = values.view(pa.int32() if kind is Kind.DATE else pa.int64())
        bad = pc.is_in(stored, pa.array([infinity(stored.type), ~infinity(stored.type)], stored.type))
    else:
        return Cast(values)
    if not bad.true_count:
        return Cast(values)
    reason = "This database cannot store NaN or infinity."
    return Cast(keep(values, pc.invert(bad)), dict.fromkeys(pc.indices_nonzero(bad).to_pylist(), reason))


def beyond_double(decimals: pa.Array) -> dict[int, str]:
    """By row, the decimals that would not read back the same from a double."""
    long = pc.greater(pc.binary_length(decimals), _DIGITS_OF_A_DOUBLE)
    rows, text = pc.indices_nonzero(long), decimals.filter(long)
    respelled = pc.not_equal(text.cast(pa.float64()).cast(pa.string()), text)
    suspects = zip(rows.filter(respelled).to_pylist(), text.filter(respelled).to_pylist(), strict=True)
    return {row: value for row, value in suspects if Decimal(repr(float(value))) != Decimal(value)}


def faults_where(text: pa.Array, bad: pa.Array, problem: str) -> dict[int, str]:
    rows = pc.indices_nonzero(bad).to_pylist()
    return {row: f"{quoted(value)} {problem}." for row, value in zip(rows, text.filter(bad).to_pylist(), strict=True)}


def moments_as_text(values: pa.Array) -> list[Any]:
    """An instant is spelled in UTC, with no offset."""
    naive = values.view(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values
    return list(naive.cast(pa.string()).to_pylist())


def as_bytes(text: pa.Array) -> list[Any]:
    """Bytes travel as `\\x` and their hexadecimal digits. Other text is stored as its UTF-8."""
    is_hex = pc.match_substring_regex(text, r"^\\x(?:[0-9a-fA-F]{2})*$").to_pylist()
    return [
        None if value is None else bytes.fromhex(value[2:]) if hexadecimal else value.encode()
        for value, hexadecimal in zip(text.to_pylist(), is_hex, strict=True)
    ]
