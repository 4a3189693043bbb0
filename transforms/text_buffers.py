"""NumPy views of Arrow text, for checks that would cost too much as regular expressions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def text_bytes(text: pa.Array) -> NDArray[np.uint8]:
    """The bytes of all values, end to end."""
    offsets = text_offsets(text)
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def text_offsets(text: pa.Array) -> NDArray[np.int32]:
    if not len(text):
        return np.zeros(1, np.int32)
    return np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)


def with_bytes(text: pa.Array, data: NDArray[np.uint8]) -> pa.Array:
    """Values of the same lengths, and NULL in the same places."""
    offsets = text_offsets(text)
    return pa.StringArray.from_buffers(
        len(text), pa.py_buffer(offsets - offsets[0]), pa.py_buffer(data), validity(text)
    )


def validity(values: pa.Array) -> pa.Buffer | None:
    return values.is_valid().buffers()[1] if values.null_count else None


def has_letters(text: pa.Array) -> NDArray[np.bool_]:
    """For each value, whether it has a byte that comes after the digits. It is quick when few have."""
    offsets, found = text_offsets(text), np.zeros(len(text), bool)
    found[np.searchsorted(offsets - offsets[0], np.flatnonzero(text_bytes(text) > ord("9")), "right") - 1] = True
    return found


@dataclass(frozen=True)
class Digits:
    """Where the parts of plainly written numbers, such as -12.50, lie in their bytes. A NULL counts as 0."""

    data: NDArray[np.uint8]
    negative: NDArray[np.bool_]
    point: NDArray[np.int32]  # Just after the whole digits, whether or not a point stands there.
    whole: NDArray[np.int32]
    fraction: NDArray[np.int32]

    @classmethod
    def of(cls, text: pa.Array) -> Self | None:
        """None unless every value is an optional minus sign, digits, and optionally a point with more digits."""
        if text_bytes(text).max(initial=0) > ord("9"):
            return None
        text = text.fill_null("0") if text.null_count else text
        data, offsets = text_bytes(text), text_offsets(text)
        starts, lengths = offsets[:-1] - offsets[0], offsets[1:] - offsets[:-1]
        if not lengths.all():
            return None
        negative = data.take(starts) == ord("-")
        other_marks = np.count_nonzero(data < ord("0")) - np.count_nonzero(negative)
        if not other_marks:
            whole = lengths - negative
            return cls(data, negative, starts + lengths, whole, np.zeros_like(whole)) if whole.all() else None
        points = np.flatnonzero(data == ord(".")).astype(np.int32)
        found = points - starts if len(points) == len(text) else pc.find_substring(text, ".").to_numpy()
        has_point = (found >= 0) & (found < lengths)
        if other_marks != np.count_nonzero(has_point) or other_marks != len(points):
            return None
        before_point = np.where(has_point, found, lengths)
        whole, fraction = before_point - negative, lengths - before_point - has_point
        if not whole.all() or np.count_nonzero(fraction) != np.count_nonzero(has_point):
            return None
        return cls(data, negative, starts + before_point, whole, fraction)

    def starts_with_zero(self) -> NDArray[np.bool_]:
        return np.asarray(self.data.take(self.point - self.whole) == ord("0"))
