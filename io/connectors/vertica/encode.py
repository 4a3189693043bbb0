"""Rows as the text that COPY reads. Control bytes separate it, so ordinary text needs no escaping."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from connectors.vertica.names import literal
from transforms.column_types import TIMESTAMP
from transforms.text_buffers import text_bytes

DELIMITER, _TERMINATOR, _NULL, _ESCAPE = "\x01\x02\x03\x04"


@dataclass(frozen=True)
class Encoded:
    data: bytes
    clauses: str  # Those that tell COPY how to read the data.


def as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        return _timestamps(values)
    text = values.cast(pa.string())
    if pa.types.is_floating(values.type) and pc.is_finite(values).false_count:
        text = pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
    return text


def encode(columns: Sequence[pa.Array]) -> Encoded:
    """The first column must never be empty: Vertica passes over an empty record, without rejecting it."""
    marked = [text_bytes(text).min(initial=255) <= ord(_ESCAPE) for text in columns]
    null = _NULL
    # Whether an escaped marker is read as NULL is not documented, so the marker is one that no value equals.
    while any(odd and pc.equal(text, null).true_count for text, odd in zip(columns, marked, strict=True)):
        null += _NULL
    *fields, last = [_escaped(text) if odd else text for text, odd in zip(columns, marked, strict=True)]
    last = pc.binary_join_element_wise(last, _TERMINATOR, "", null_handling="replace", null_replacement=null)
    records = pc.binary_join_element_wise(*fields, last, DELIMITER, null_handling="replace", null_replacement=null)
    return Encoded(
        text_bytes(records).tobytes(),
        f"DELIMITER {literal(DELIMITER)} NULL {literal(null)} ESCAPE AS {literal(_ESCAPE)} "
        f"RECORD TERMINATOR {literal(_TERMINATOR)}",
    )


def _escaped(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"[{DELIMITER}-{_ESCAPE}]", _ESCAPE + r"\0")


def _timestamps(values: pa.Array) -> pa.Array:
    """Whole seconds get no fraction, as in the input, should the column turn out to be text."""
    plain = values.view(TIMESTAMP.storage)
    if np.any(np.asarray(values.view(pa.int64()).fill_null(0)) % 1_000_000):
        text = pc.replace_substring(plain.cast(pa.string()), ".000000", "")
    else:
        text = plain.cast(pa.timestamp("s")).cast(pa.string())
    return pc.binary_join_element_wise(text, "+00", "") if values.type.tz else text
