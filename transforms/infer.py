"""Finding the narrowest type that holds a column of text and loses nothing."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast import Spelling, cast
from transforms.cast.numbers import MOST_DIGITS
from transforms.cast.parser import PADDING, Form
from transforms.cast.times import ISO_FORMS
from transforms.column_types import (
    BOOLEAN,
    DATE,
    DECIMAL,
    EMPTY,
    INTEGER,
    TEXT,
    TIMESTAMP,
    TIMESTAMPTZ,
    ColumnType,
    common_type,
)
from transforms.text_buffers import Digits, text_bytes

# Leading zeros, a plus sign and a bare exponent (12E3) mark codes and telephone numbers, not amounts.
_WHOLE = "(?:0|[1-9][0-9]*)"
_AMOUNT = rf"^-?(?:{_WHOLE}(?:[eE][+-][0-9]{{1,3}})?|{_WHOLE}?\.[0-9]+(?:[eE][+-]?[0-9]{{1,3}})?)$"
_AS_INTEGER = Form("", lambda text: text.cast(pa.int64()))
_PLAIN_TIMESTAMP_LENGTH = len("2024-01-31 23:59:59")


@dataclass(frozen=True)
class Inferred:
    type: ColumnType
    values: pa.Array
    reversible: bool  # Whether SQL's cast to text gives back the very text that was read.


def infer(text: pa.Array, at_least: ColumnType, spelling: Spelling) -> Inferred:
    """Convert `text` to the narrowest type that holds both it and the values of type `at_least`.

    Any way of cutting a column into batches leads to the same `common_type` of their results.
    """
    if text.null_count == len(text):
        return Inferred(at_least, pa.nulls(len(text), at_least.storage), True)
    if at_least != TEXT:
        found = _infer(text, at_least, spelling)
        if found is None and not (trimmed := pc.ascii_trim(text, PADDING)).equals(text):
            padded = _infer(trimmed, at_least, spelling)
            found = padded and Inferred(padded.type, padded.values, False)
        if found:
            return found
    return Inferred(TEXT, text, True)


def _infer(text: pa.Array, at_least: ColumnType, spelling: Spelling) -> Inferred | None:
    if at_least in (EMPTY, INTEGER, DECIMAL) and (number := _as_number(text, at_least)):
        return number
    if at_least in (EMPTY, BOOLEAN) and (boolean := _as_boolean(text)):
        return boolean
    candidates = [moment for moment in (DATE, TIMESTAMP, TIMESTAMPTZ) if common_type(at_least, moment) == moment]
    iso = spelling.to_iso(text) if candidates else text
    for candidate in candidates:
        if (values := ISO_FORMS[candidate.kind].convert_all(iso)) is not None:
            plain = candidate == DATE or (candidate == TIMESTAMP and _plain_timestamps(text))
            return Inferred(candidate, values, plain and iso is text)
    return None


def _as_number(text: pa.Array, at_least: ColumnType) -> Inferred | None:
    digits = Digits.of(text)
    if digits is None or max(digits.whole.max(), digits.fraction.max()) > MOST_DIGITS:
        if any(pc.match_substring_regex(part, _AMOUNT).false_count for part in (text[:16], text)):
            return None
        amounts = cast(text, DECIMAL, Spelling())
        return None if amounts.faults else Inferred(DECIMAL, amounts.values, False)
    zero_first = digits.starts_with_zero()
    if (zero_first & (digits.whole > 1)).any():
        return None
    maybe_minus_zero = zero_first & digits.negative
    reversible = not (
        maybe_minus_zero.any() and pc.match_substring_regex(text.filter(maybe_minus_zero), "^-[0.]+$").true_count
    )
    if at_least != DECIMAL and not digits.fraction.any() and (integers := _AS_INTEGER.convert_all(text)) is not None:
        return Inferred(INTEGER, integers, reversible)
    return Inferred(DECIMAL, text, reversible)


def _as_boolean(text: pa.Array) -> Inferred | None:
    """Only true and false count: a column of F and T, or of N and Y, may be anything."""
    lowered = pc.ascii_lower(text)
    values = pc.equal(lowered, "true")
    if values.false_count != pc.equal(lowered, "false").true_count:
        return None
    return Inferred(BOOLEAN, values, lowered.equals(text))


def _plain_timestamps(text: pa.Array) -> bool:
    other_length = pc.not_equal(pc.binary_length(text), _PLAIN_TIMESTAMP_LENGTH)
    return not other_length.true_count and text_bytes(text).max() < ord("T")
