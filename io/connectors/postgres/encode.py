"""Encoding columns for binary COPY.

The server reads each field as its column's type without any check, so what is encoded here and what the staging
table declares both come from one `Shape`.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from connectors.postgres.geometry import is_checked_point
from transforms.cast.parser import keep
from transforms.cast.times import infinity
from transforms.column_types import ColumnType, Kind
from transforms.geometry.ewkb import to_bytes
from transforms.text_buffers import Digits, validity

_DAYS_TO_2000 = 10_957
_NEGATIVE = 0x4000
_SPECIAL_SIGNS = {"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}
_MOST_PADDING = 4

# glibc returns a freed buffer to the system unless it has seen a larger one freed. Faulting the pages back in for
# every batch tripled pgpq's time.
bytes(30 << 20)


def has_binary_form(column_type: ColumnType) -> bool:
    """Other values travel as text, which the server reads."""
    return column_type.kind is not Kind.OTHER or is_checked_point(column_type)


def wire_values(values: pa.Array, column_type: ColumnType) -> pa.Array:
    """The array whose encoding by pgpq is the column type's binary form."""
    match column_type.kind:
        case Kind.DECIMAL:
            return _numerics(values)
        case Kind.DATE:
            return _since_2000(values.view(pa.int32()), _DAYS_TO_2000)
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            return _since_2000(values.view(pa.int64()), _DAYS_TO_2000 * 86_400_000_000)
        case Kind.OTHER if is_checked_point(column_type):
            return to_bytes(values)
        case _:
            return values


def text_values(values: pa.Array, column_type: ColumnType) -> pa.Array:
    """Text that the server can only read one way."""
    if column_type.kind not in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        return values.cast(pa.string())
    stored = values.view(pa.int32() if column_type.kind is Kind.DATE else pa.int64())
    infinite = pc.index_in(stored, _infinities(stored.type))
    finite = keep(values, infinite.is_null()).cast(pa.string())
    return pc.coalesce(pa.array(["infinity", "-infinity"]).take(infinite), finite)


def _infinities(stored: pa.DataType) -> pa.Array:
    return pa.array([infinity(stored), ~infinity(stored)], stored)


def _since_2000(moments: pa.Array, epoch: int) -> pa.Array:
    shifted = pc.subtract(moments, pa.scalar(epoch, moments.type))
    if {infinity(moments.type), ~infinity(moments.type)} & set(pc.min_max(moments).as_py().values()):
        return pc.if_else(pc.is_in(moments, _infinities(moments.type)), moments, shifted)
    return shifted


def _numerics(text: pa.Array) -> pa.Array:
    """Each value keeps its own scale and any number of digits, which Arrow's decimals could not give."""
    given = text.drop_null()
    digits = Digits.of(given)
    if digits is None:
        special = pc.index_in(text, pa.array(_SPECIAL_SIGNS.keys()))
        encoded = pa.array([bytes(4) + sign.to_bytes(2) + bytes(2) for sign in _SPECIAL_SIGNS.values()])
        if special.null_count == len(text):
            raise ValueError("Decimals must be cast before they are encoded.")
        return pc.coalesce(encoded.take(special), _numerics(pc.if_else(special.is_null(), text, "0")))
    whole, fraction = (
        -(-int(counts.max(initial=least)) // 4) for counts, least in ((digits.whole, 1), (digits.fraction, 0))
    )
    if len(given) * (whole + fraction) > _MOST_PADDING * len(digits.data):
        # Every value takes the room of the longest, so a few very long ones are kept from the rest.
        return pa.concat_arrays([_numerics(text[: len(text) // 2]), _numerics(text[len(text) // 2 :])])
    # The digit count, the weight of the first digit, the sign, the scale, and digits in base 10,000.
    # The server strips leading and trailing zeros.
    words = np.empty((len(given), 4 + whole + fraction), ">u2")
    words[:, 0], words[:, 1], words[:, 2], words[:, 3] = (
        whole + fraction,
        whole - 1,
        digits.negative * _NEGATIVE,
        digits.fraction,
    )
    padded = np.concatenate([np.zeros(4 * whole, np.uint8), digits.data, np.zeros(4 * fraction + 1, np.uint8)])
    words[:, 4 : 4 + whole] = _base_10000(padded, digits.point, _masks(whole)[:, ::-1], digits.whole)
    if fraction:
        words[:, 4 + whole :] = _base_10000(padded, digits.point + 4 * whole + 1, _masks(fraction), digits.fraction)
    offsets = np.zeros(len(text) + 1, np.int32)
    np.cumsum(text.is_valid().to_numpy(zero_copy_only=False), out=offsets[1:])
    offsets *= words.itemsize * words.shape[1]
    return pa.Array.from_buffers(pa.binary(), len(text), [validity(text), pa.py_buffer(offsets), pa.py_buffer(words)])


@lru_cache(maxsize=16)
def _masks(groups: int) -> NDArray[np.uint8]:
    """Row n keeps the value of the first n ASCII digits, and blanks the rest."""
    return np.tri(4 * groups + 1, 4 * groups, -1, np.uint8) * np.uint8(0x0F)


def _base_10000(
    data: NDArray[np.uint8], starts: NDArray[np.int32], masks: NDArray[np.uint8], counts: NDArray[np.int32]
) -> NDArray[np.uint32]:
    width = masks.shape[1]
    windows = sliding_window_view(data, width).view(f"V{width}")[:, 0]
    fours = windows[starts].view("<u4") & np.ascontiguousarray(masks).view(f"V{width}").take(counts).view("<u4")
    # Each word holds four digits, the first in its lowest byte. Join them into two pairs, then join the pairs.
    pairs = (fours * 10 + (fours >> 8)) & 0x00FF00FF
    return np.asarray((pairs * 100 + (pairs >> 16)) & 0xFFFF).reshape(-1, width // 4)
