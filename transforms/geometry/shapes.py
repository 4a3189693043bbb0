"""Geometry of any kind, on Shapely. It is imported on use, since most loads have none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from transforms.cast.parser import keep
from transforms.column_types import EMPTY, ColumnType, common_type
from transforms.errors import quoted
from transforms.geometry.ewkb import LIMITS, OUT_OF_RANGE, WGS_84

_NAMES = "Point LineString LineString Polygon MultiPoint MultiLineString MultiPolygon GeometryCollection".split()  # noqa: SIM905
_SRID = r"(?i)^SRID=(?P<srid>\d{1,6});"
_CRS = r"EPSG:+(?P<srid>\d{1,6})"


@dataclass(frozen=True)
class Shapes:
    text: pa.Array
    geometries: NDArray[Any]  # None where the text is NULL, blank or unreadable.
    unreadable: NDArray[np.bool_]

    @classmethod
    def parse(cls, text: pa.Array, srid: int, *, geojson_srid: int | None = None) -> Self:
        """WKT, EWKT, GeoJSON or hexadecimal WKB. `srid` is for those that state none."""
        trimmed = pc.ascii_trim_whitespace(text)
        trimmed = keep(trimmed, pc.not_equal(trimmed, ""))
        named = (pc.struct_field(pc.extract_regex(trimmed, each), 0) for each in (_SRID, _CRS))
        stated = pc.coalesce(*named, "0").cast(pa.int32()).to_numpy()
        body = pc.replace_substring_regex(trimmed, _SRID + r"|^\\x", "", max_replacements=1)
        is_json, is_hex = (_mask(pc.starts_with(body, start)) for start in "{0")
        present = _mask(body.is_valid())
        geometries = np.full(len(text), None, object)
        for rows, read in [
            (is_json, shapely.from_geojson),
            (is_hex, shapely.from_wkb),
            (present & ~is_json & ~is_hex, shapely.from_wkt),
        ]:
            if rows.any():
                geometries[rows] = _read(read, body.filter(rows).to_numpy(zero_copy_only=False))
        own = np.maximum(shapely.get_srid(geometries), stated)
        assumed = np.where(is_json, srid if geojson_srid is None else geojson_srid, srid)
        geometries = shapely.set_srid(geometries, np.where(own > 0, own, assumed).astype(np.intc))
        return cls(text, geometries, present & shapely.is_missing(geometries))

    def faults(self, *, on_earth: bool = False) -> dict[int, str]:
        """Of the readable ones. `on_earth` checks the range whatever the SRID."""
        coordinates, rows = shapely.get_coordinates(self.geometries, include_z=True, return_index=True)
        has_z = shapely.has_z(self.geometries)[rows]
        in_degrees = (shapely.get_srid(self.geometries)[rows] == WGS_84) | on_earth
        problems = [
            (in_degrees & (np.abs(coordinates[:, :2]) > LIMITS).any(axis=1), OUT_OF_RANGE),
            (has_z & ~np.isfinite(coordinates[:, 2]), "has a height for only some of its corners"),
            (~np.isfinite(coordinates[:, :2]).all(axis=1), "has a coordinate that is not a number"),
        ]
        return {row: self.reason(row, problem) for bad, problem in problems for row in np.unique(rows[bad]).tolist()}

    def reason(self, row: int, problem: str) -> str:
        return f"{quoted(self.text[row].as_py())} {problem}."


def encode(geometries: NDArray[Any]) -> tuple[pa.Array, ColumnType]:
    """Their text, and the narrowest type that holds them all."""
    present = geometries[~shapely.is_missing(geometries)]
    traits = [shapely.get_type_id(present), shapely.has_z(present), shapely.has_m(present), shapely.get_srid(present)]
    types = (
        ColumnType.named(f"geometry({_NAMES[shape]}{'Z' * z}{'M' * m}{f',{srid}' if srid else ''})")
        for shape, z, m, srid in set(zip(*(each.tolist() for each in traits), strict=True))
    )
    return to_hex(geometries), reduce(common_type, types, EMPTY)


def to_hex(geometries: NDArray[Any]) -> pa.Array:
    return pa.array(shapely.to_wkb(geometries, hex=True, byte_order=1, include_srid=True), pa.string())


def _read(read: Callable[..., Any], texts: NDArray[Any]) -> Any:
    try:
        return read(texts, on_invalid="ignore")
    except NotImplementedError:  # Curves. One fails the whole call.
        return [None] if len(texts) == 1 else [each for half in np.array_split(texts, 2) for each in _read(read, half)]


def _mask(truths: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(truths.fill_null(False).to_numpy(zero_copy_only=False))
