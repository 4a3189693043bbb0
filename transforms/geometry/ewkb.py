"""Writing shapes of a fixed number of corners straight from their coordinates."""

import binascii
import struct

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from transforms.cast.parser import keep
from transforms.text_buffers import text_bytes, text_offsets, validity

WGS_84 = 4326
OUT_OF_RANGE = "is outside SRID 4326, where longitudes reach 180 and latitudes 90"
LIMITS = (180, 90)
_CODES = {"Point": 1, "LineString": 2, "Polygon": 3}
_HAS_SRID = 0x20000000


def header(shape: str, srid: int, corners: int) -> bytes:
    start = struct.pack("<BII", 1, _CODES[shape] | _HAS_SRID, srid) if srid else struct.pack("<BI", 1, _CODES[shape])
    counts = {"Point": [], "LineString": [corners], "Polygon": [1, corners]}[shape]
    return start + struct.pack(f"<{len(counts)}I", *counts)


def encode(shape: str, srid: int, coordinates: NDArray[np.float64], present: NDArray[np.bool_]) -> pa.Array:
    """Each row of `coordinates` has x and y of one corner after another."""
    start = np.frombuffer(header(shape, srid, coordinates.shape[1] // 2), np.uint8)
    rows = np.empty((len(coordinates), len(start) + 8 * coordinates.shape[1]), np.uint8)
    rows[:, : len(start)] = start
    rows[:, len(start) :] = np.ascontiguousarray(coordinates, "<f8").view(np.uint8)
    offsets = np.arange(len(rows) + 1, dtype=np.int32) * np.int32(2 * rows.shape[1])
    text = pa.StringArray.from_buffers(
        len(rows), pa.py_buffer(offsets), pa.py_buffer(binascii.hexlify(rows.ravel().data))
    )
    return text if present.all() else keep(text, pa.array(present))


def to_bytes(hexadecimal: pa.Array) -> pa.Array:
    """Raises `binascii.Error` unless all of it is hexadecimal."""
    offsets = text_offsets(hexadecimal)
    buffers = [
        validity(hexadecimal),
        pa.py_buffer((offsets - offsets[0]) // 2),
        pa.py_buffer(binascii.unhexlify(text_bytes(hexadecimal).data)),
    ]
    return pa.Array.from_buffers(pa.binary(), len(hexadecimal), buffers)


def points_of(text: pa.Array, srid: int) -> NDArray[np.float64] | None:
    """The coordinates of the values that are not NULL, if all are points as `encode` writes them."""
    start = np.frombuffer(header("Point", srid, 1), np.uint8)
    points = text.drop_null()
    if (np.diff(text_offsets(points)) != 2 * (len(start) + 16)).any():
        return None
    try:
        rows = text_bytes(to_bytes(points)).reshape(len(points), len(start) + 16)
    except binascii.Error:
        return None
    return rows[:, len(start) :].copy().view("<f8") if (rows[:, : len(start)] == start).all() else None
