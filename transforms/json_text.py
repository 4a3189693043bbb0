"""Writing JSON a column at a time. Each function gives an array of JSON texts, in which NULL stays NULL."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.arrow_values import JSON, standardize
from transforms.batch import stated_type, without_lines
from transforms.column_types import ColumnType, Kind
from transforms.text_buffers import text_bytes

_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$"


def concatenate(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def strings(text: pa.Array) -> pa.Array:
    data = text_bytes(text)
    # The backslash goes first, since the other escapes add more of it.
    for code in [*(code for code in b'\\"' if (data == code).any()), *np.unique(data[data < 0x20])]:
        text = pc.replace_substring(text, chr(code), json.dumps(chr(code))[1:-1])
    return concatenate('"', text, '"')


def floats(numbers: pa.Array) -> pa.Array:
    """The shortest digits that read back the same, never spelled as an integer. NaN and infinities become strings."""
    text = numbers.cast(pa.string())
    whole = pc.equal(pc.trunc(numbers), numbers)
    if whole.true_count:
        text = concatenate(text, pc.if_else(pc.and_not(whole, pc.match_substring(text, "e")), ".0", ""))
    finite = pc.is_finite(numbers)
    if finite.false_count:
        words = pc.if_else(pc.is_nan(numbers), '"NaN"', pc.if_else(pc.less(numbers, 0), '"-Infinity"', '"Infinity"'))
        text = pc.if_else(finite, text, words)
    return text


def decimals(text: pa.Array) -> pa.Array:
    """Numbers held as text keep every digit. What JSON cannot spell, such as NaN, becomes a string."""
    plain = pc.match_substring_regex(text, _NUMBER)
    if not plain.false_count:
        return text
    tidy = pc.ascii_ltrim(text, "+")
    for pattern, replacement in [(r"^(-?)0+([0-9])", r"\1\2"), (r"^(-?)\.", r"\10."), (r"\.($|[eE])", r"\1")]:
        tidy = pc.replace_substring_regex(tidy, pattern, replacement, max_replacements=1)
    return pc.if_else(pc.match_substring_regex(tidy, _NUMBER), tidy, strings(text))


def values(column: pa.Array, column_type: ColumnType | None = None) -> pa.Array:
    """A column of any type. `column_type` tells what text stands for, as with decimals and JSON. Times are ISO 8601."""
    if column.type in (pa.float32(), pa.float64()):
        return floats(column)
    column, natural = standardize(column, "a JSON value")
    column_type = column_type or natural
    text = column.cast(pa.string())
    if column_type.kind is Kind.BOOLEAN or pa.types.is_integer(column.type) or column_type.name in (JSON.name, "json"):
        return text
    if column_type.kind in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL):
        return decimals(text)
    if column_type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        text = pc.replace_substring(text, " ", "T", max_replacements=1)
    return strings(text)


def objects(members: Mapping[str, pa.Array], *, omit_nulls: bool = False) -> pa.Array:
    """An object for each row, from the JSON texts of at least one member."""
    keys = [json.dumps(name, ensure_ascii=False) + ":" for name in members]
    if omit_nulls and any(texts.null_count for texts in members.values()):
        pairs = [concatenate("," + key, texts).fill_null("") for key, texts in zip(keys, members.values(), strict=True)]
        return concatenate("{", pc.ascii_ltrim(concatenate(*pairs), ","), "}")
    parts: list[pa.Array | str] = []
    for key, texts in zip(keys, members.values(), strict=True):
        parts += [("," if parts else "{") + key, _spelled_out(texts)]
    return concatenate(*parts, "}")


def arrays(items: Sequence[pa.Array]) -> pa.Array:
    """An array for each row, from the JSON texts of at least one item."""
    return concatenate("[", pc.binary_join_element_wise(*map(_spelled_out, items), ","), "]")


def records(batch: pa.RecordBatch, *, omit_nulls: bool = False) -> pa.Array:
    """Each row as an object. A file's text stays text, so cast it first."""
    data = without_lines(batch)
    members = {field.name: values(data[n], stated_type(field)) for n, field in enumerate(data.schema)}
    return objects(members, omit_nulls=omit_nulls) if members else pa.repeat("{}", len(batch))


def document(texts: pa.Array) -> bytes:
    """One JSON array that holds all the texts."""
    whole = pa.ListArray.from_arrays([0, len(texts)], _spelled_out(texts))
    return b"".join([b"[", pc.binary_join(whole, ",")[0].as_buffer(), b"]"])


def _spelled_out(texts: pa.Array) -> pa.Array:
    return texts.fill_null("null") if texts.null_count else texts
