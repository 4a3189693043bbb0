"""Fitting geometry to PostGIS's columns, and to PostgreSQL's own point, path and polygon."""

import re

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast import Cast
from transforms.cast.parser import keep
from transforms.column_types import ColumnType
from transforms.geometry.ewkb import LIMITS, WGS_84, points_of
from transforms.geometry.native import NATIVE_TYPES, spell

NO_POSTGIS = (
    "A geometry column needs PostGIS, which this database lacks or keeps off its search_path. Install its package, "
    "such as Debian's postgresql-15-postgis-3, and run CREATE EXTENSION postgis. Or do without: --native=lon_lat makes "
    "PostgreSQL's own point, and --types=NAME:text keeps a geometry as text."
)
_POSTGIS = re.compile(r"(?:.+\.)?(?P<base>geometry|geography)(?:\(\w+(?:,(?P<srid>\d+))?\))?")
_NOT_NATIVE = r"(?i)^\s*(\{|SRID=|(MULTI)?(POINT|LINESTRING|POLYGON)|0[01][0-9a-f]{16})"


def lacks_postgis(error: psycopg.Error) -> bool:
    return isinstance(error, psycopg.errors.UndefinedObject) and bool(re.search(r'"geo(metry|graphy)"', str(error)))


def is_checked_point(column_type: ColumnType) -> bool:
    """Whether `check_geometry` leaves nothing for the server to refuse, so that values can go in binary."""
    return bool(re.fullmatch(r"geometry\(Point(,\d+)?\)", column_type.name))


def check_geometry(text: pa.Array, column_type: ColumnType) -> Cast | None:
    """None for a column of another type."""
    if column_type.name in NATIVE_TYPES.values():
        return _as_native(text, column_type.name)
    if (postgis := _POSTGIS.fullmatch(column_type.name)) is None:
        return None
    on_earth = postgis["base"] == "geography"  # The server would fold coordinates that are out of range.
    srid = int(postgis["srid"] or WGS_84 * on_earth)
    limits = LIMITS if on_earth or srid == WGS_84 else np.finfo(float).max
    if (points := points_of(text, srid)) is not None and (np.abs(points) <= limits).all():
        return Cast(text)
    import shapely

    from transforms.geometry.shapes import Shapes, to_hex

    shapes = Shapes.parse(text, srid, geojson_srid=WGS_84)
    faults, each = shapes.faults(on_earth=on_earth), shapes.geometries
    if is_checked_point(column_type):
        fits = (shapely.get_type_id(each) == 0) & (shapely.get_coordinate_dimension(each) == len(LIMITS))
        unfit = shapes.unreadable | ~(
            shapely.is_missing(each) | (fits & ((shapely.get_srid(each) == srid) | (not srid)))
        )
        faults |= {
            row: shapes.reason(row, f"does not fit {column_type.name}") for row in np.flatnonzero(unfit).tolist()
        }
    # PostGIS reads more than Shapely does, such as curves.
    return Cast(pc.coalesce(to_hex(each), keep(text, pa.array(shapes.unreadable))), faults)


def _as_native(text: pa.Array, type_name: str) -> Cast:
    is_foreign = pc.match_substring_regex(text, _NOT_NATIVE)
    if not is_foreign.true_count:
        return Cast(text)
    import shapely

    from transforms.geometry.shapes import Shapes

    shapes = Shapes.parse(keep(text, is_foreign), 0, geojson_srid=WGS_84)
    each, kind = shapes.geometries, {"point": 0, "path": 1, "polygon": 3}[type_name]
    fits = (shapely.get_type_id(each) == kind) & (shapely.get_coordinate_dimension(each) == len(LIMITS))
    fits &= ~shapely.is_empty(each) & (shapely.get_num_interior_rings(each) == 0)
    unfit = np.flatnonzero(shapes.unreadable | ~(fits | shapely.is_missing(each))).tolist()
    faults = shapes.faults() | {row: shapes.reason(row, f"does not fit a {type_name} column") for row in unfit}
    each[~fits] = None
    corners, counts = shapely.get_coordinates(each), shapely.get_num_coordinates(each)
    if type_name == "polygon":  # It closes by itself.
        corners, counts = np.delete(corners, np.cumsum(counts)[fits] - 1, axis=0), counts - fits
    return Cast(pc.coalesce(spell(type_name, corners, counts), text), faults)
