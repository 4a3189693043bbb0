"""Checking JSON texts, and looking at them a column at a time."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms.text_buffers import Digits, has_letters, text_bytes, text_offsets

T = TypeVar("T")
Rows = NDArray[np.intp]

MOST_DEPTH = 100
TOO_DEEP = f"The record is nested more than {MOST_DEPTH} levels deep."
QUOTE, BACKSLASH, OPEN_OBJECT, OPEN_ARRAY = b'"\\{['
_WORDS = pa.array(["true", "false", "null"])
_any_value = msgspec.json.Decoder(msgspec.Raw).decode


def first_bytes(texts: pa.Array) -> NDArray[np.uint8]:
    """They tell the values' kinds. A NULL gives 0."""
    offsets, data = text_offsets(texts), text_bytes(texts)
    first = data.take(offsets[:-1] - offsets[0], mode="clip") if len(data) else np.zeros(len(texts), np.uint8)
    return first * texts.is_valid().to_numpy(zero_copy_only=False) if texts.null_count else first


def as_array(pieces: Sequence[Any]) -> pa.Array:
    """Pieces of UTF-8, in any kind of buffer."""
    offsets = np.zeros(len(pieces) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, pieces), np.int32, len(pieces)), out=offsets[1:])
    return pa.StringArray.from_buffers(len(pieces), pa.py_buffer(offsets), pa.py_buffer(b"".join(pieces)))


def decode_each(decode: Callable[[Any], T], texts: pa.Array, instead: T) -> tuple[list[T], dict[int, str]]:
    """Each text's value, and by row the reasons for which some have `instead`."""
    pieces = texts.view(pa.binary()).to_pylist()
    values: list[T] = []
    faults = {}
    remaining: Iterable[bytes] = iter(pieces)
    while len(values) < len(pieces):
        try:
            values.extend(map(decode, remaining))  # What came before a fault stays.
        except (msgspec.DecodeError, RecursionError) as error:
            faults[len(values)] = _reason(error, pieces[len(values)])
            values.append(instead)
    return values, faults


def invalid(texts: pa.Array) -> Rows:
    """The rows that do not hold exactly one JSON value, with no space around it."""
    if _all_plain_numbers(texts):
        return np.empty(0, np.intp)
    first = first_bytes(texts)
    is_string, is_number = first == QUOTE, first <= ord("9")
    is_number &= ~is_string
    doubtful = (
        ~pc.is_in(texts, _WORDS).to_numpy(zero_copy_only=False)
        if (first > OPEN_ARRAY).any()
        else np.ones(len(texts), bool)
    )
    if is_string.any() and _all_plain_strings(texts if is_string.all() else texts.filter(is_string)):
        doubtful &= ~is_string
    if is_number.any() and _all_plain_numbers(texts.filter(plain := is_number & ~has_letters(texts))):
        doubtful &= ~plain
    others = texts.filter(doubtful)
    values, _ = decode_each(_any_value, others, msgspec.Raw(b""))
    lengths = np.fromiter(map(len, values), np.int32, len(values))
    return np.compress(lengths != np.diff(text_offsets(others)), np.flatnonzero(doubtful))


def _all_plain_numbers(texts: pa.Array) -> bool:
    digits = Digits.of(texts)
    return digits is not None and not (digits.starts_with_zero() & (digits.whole > 1)).any()


def _all_plain_strings(texts: pa.Array) -> bool:
    """Given that each starts with a quote."""
    data, offsets = text_bytes(texts), text_offsets(texts)
    return bool(
        np.count_nonzero(data == QUOTE) == 2 * len(texts)
        and (np.diff(offsets) > 1).all()
        and (data[offsets[1:] - offsets[0] - 1] == QUOTE).all()
        and data.min(initial=32) >= 32
        and not (data == BACKSLASH).any()
    )


def _reason(error: Exception, text: bytes) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    message = str(error).removeprefix("JSON is malformed: ").replace("Input data was truncated", "it ends too soon")
    if place := re.search(r" \(byte (\d+)\)", message):
        at = int(place[1])
        if word := re.match(rb"-?(NaN|Infinity|None|True|False|undefined)", text[at : at + 10]):
            return f"The record is not JSON, which has no {word[0].decode()}. Write null, true, false or a number."
        message = f"{message[: place.start()]} at character {len(text[:at].decode(errors='replace')) + 1}"
    return f"The record is not valid JSON: {message}."
