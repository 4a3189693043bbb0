"""Giving a column of JSON texts its type, and getting those texts back."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms import json_text
from transforms.arrow_values import JSON
from transforms.batch import Mark, Series, path_of, series_of, stated_type, typed_field, undecided_field, without_lines
from transforms.cast.parser import keep
from transforms.column_types import DECIMAL, TEXT
from transforms.json.syntax import BACKSLASH, OPEN_ARRAY, OPEN_OBJECT, QUOTE, first_bytes
from transforms.paths import FlatName
from transforms.rows import python_values, to_rows
from transforms.text_buffers import text_bytes

# A string is never a number or a truth value, but JSON has no other way to write a date. One that is no number is
# enough to keep its batch from being taken for numbers.
_DATE_LIKE = re.compile(r"\d[-/.]\d\d?[-/.]\d|[A-Za-z]{3}.{1,20}\d\d")
_WHOLE = re.compile(r"-?\d{1,1000}")
_ROWS_AT_A_TIME = 500  # With many more alive, the garbage collector takes most of the time.
_string = msgspec.json.Decoder(str).decode


def typed(texts: pa.Array, is_absent: NDArray[np.bool_]) -> Series:
    """A column without a name, from valid JSON. Values of several kinds become text, strings without quotes."""
    marks = is_absent * np.int8(Mark.ABSENT) if is_absent.any() else None
    if len(data := text_bytes(texts)) and data.max() <= ord("9") and data.min() >= ord("-"):
        return _numbers(texts, marks)
    first = first_bytes(texts)
    has_value = (first != ord("n")) & (first != 0)
    if np.count_nonzero(has_value) != len(texts) - texts.null_count:
        texts = keep(texts, pa.array(has_value))
    kinds = first[has_value]
    if not len(kinds):
        return Series(pa.field("", pa.null()), pa.nulls(len(texts)), marks)
    if ((kinds >= ord("-")) & (kinds <= ord("9"))).all():
        return _numbers(texts, marks)
    if ((kinds == ord("t")) | (kinds == ord("f"))).all():
        return Series(pa.field("", pa.bool_()), pc.equal(texts, "true"), marks)
    if ((kinds == OPEN_OBJECT) | (kinds == OPEN_ARRAY)).all():
        return Series(typed_field("", texts, JSON), texts, marks)
    is_string = first == QUOTE
    text = _unquoted(texts, is_string)
    maybe_dates = (kinds == QUOTE).all() and _DATE_LIKE.search(text[int(is_string.argmax())].as_py()[:60])
    field = undecided_field("") if maybe_dates else typed_field("", text, TEXT)
    states = [Mark.ABSENT, Mark.STRING, Mark.BARE]
    return Series(field, text, np.select([is_absent, is_string, has_value], list(map(np.int8, states)), np.int8(0)))


def as_json(series: Series) -> pa.Array:
    """The JSON texts of a column that holds text and came from JSON. NULL stays NULL."""
    if series.marks is None or not (is_string := series.marks == Mark.STRING).any():
        return series.values
    return keep(pc.if_else(is_string, json_text.strings(series.values), series.values), series.values.is_valid())


def json_rows(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """A batch from JSON as dicts, in which each value has its own type, whatever its neighbours are."""
    names = [FlatName.of(field.name, path_of(field)) for field in without_lines(batch).schema]
    for start in range(0, len(batch), _ROWS_AT_A_TIME):
        part = batch.slice(start, _ROWS_AT_A_TIME)
        series = series_of(part)
        rows = to_rows(names, list(map(_python_values, series)), len(part))
        for name, each in zip(names, series, strict=True):
            for row in () if each.marks is None else np.flatnonzero(each.marks == Mark.ABSENT).tolist():
                del rows[row][name]
        yield from rows


def _python_values(series: Series) -> list[Any]:
    column_type = stated_type(series.field) or TEXT
    if column_type == DECIMAL:
        return [text and (int if _WHOLE.fullmatch(text) else Decimal)(text) for text in series.values.to_pylist()]
    if has_bare_json(series):
        return python_values(as_json(series), JSON)
    return python_values(series.values, column_type)


def has_bare_json(series: Series) -> bool:
    """Whether a text column from JSON has values that were not strings."""
    return series.marks is not None and bool((series.marks == Mark.BARE).any())


def _numbers(texts: pa.Array, marks: NDArray[np.int8] | None) -> Series:
    data = text_bytes(texts)
    if data.max() <= ord("9") and not (data == ord(".")).any():
        try:
            return Series(pa.field("", pa.int64()), texts.cast(pa.int64()), marks)
        except pa.ArrowInvalid:
            pass  # Past 64 bits.
    return Series(typed_field("", texts, DECIMAL), texts, marks)


def _unquoted(texts: pa.Array, is_string: NDArray[np.bool_]) -> pa.Array:
    if not (text_bytes(texts) == BACKSLASH).any():
        return pc.ascii_trim(texts, '"')  # Nothing else starts or ends with a quote, and none is inside a string.
    escaped = pc.and_(pa.array(is_string), pc.match_substring(texts, "\\")).fill_null(False)
    decoded = pa.array(list(map(_string, texts.filter(escaped).to_pylist())), pa.string())
    return pc.replace_with_mask(pc.ascii_trim(texts, '"'), escaped, decoded)
