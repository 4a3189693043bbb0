"""The transforms that make geometry columns."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, get_args

import numpy as np
import pyarrow as pa

from transforms.arrow_values import standardize
from transforms.batch import Series
from transforms.cast import Spelling
from transforms.column_types import FLOAT, ColumnType
from transforms.conversions import convert
from transforms.derive import Derive, Derived
from transforms.errors import UsageError, quoted
from transforms.geometry import ewkb
from transforms.geometry.ewkb import LIMITS, OUT_OF_RANGE, WGS_84
from transforms.geometry.native import NATIVE_TYPES, spell
from transforms.rejects import Rejects

Native = Literal["lon_lat", "lat_lon"]
_HIGHEST_SRID = 998_999


class _FromFields(Derive):
    shape: ClassVar[str]
    fewest_corners: ClassVar[int]

    def __init__(
        self,
        name: str,
        *,
        lon: Sequence[str],
        lat: Sequence[str],
        srid: int = WGS_84,
        radians: bool = False,
        native: Native | None = None,
        rejects: Rejects | None = None,
    ) -> None:
        super().__init__(rejects)
        if isinstance(lon, str) or len(lon) != len(lat) or len(lon) < self.fewest_corners:
            raise UsageError(
                f"{self.label} takes lists of {self.fewest_corners} or more fields, as many for lon as for lat."
            )
        if native not in (None, *get_args(Native)):
            raise UsageError(f"native names the order of the axes, lon_lat or lat_lon, not {native!r}.")
        self.wanted = self.reads = [field for corner in zip(lon, lat, strict=True) for field in corner]
        self._name = name
        self._srid = _checked(srid)
        self._radians = radians
        self._native = native
        self._fallback: Sequence[float] | None = None

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        coordinates, present = np.empty((rows, len(self.reads))), np.ones(rows, bool)
        faults: dict[int, str] = {}
        blame: dict[int, str] = {}
        for place, name in reversed(list(enumerate(self.reads))):
            numbers = convert(inputs[name], FLOAT, Spelling())
            given = numbers.values.fill_null(0).to_numpy()
            coordinates[:, place] = np.degrees(given) if self._radians else given
            present &= numbers.values.is_valid().to_numpy(zero_copy_only=False)
            limit = LIMITS[place % 2] if self._srid == WGS_84 else np.finfo(float).max
            bad = dict(numbers.faults)
            for row in np.flatnonzero(~(np.abs(coordinates[:, place]) <= limit)).tolist():
                problem = OUT_OF_RANGE if np.isfinite(given[row]) else "is not a coordinate"
                bad[row] = f"{quoted(str(inputs[name].values[row]))} {problem}."
            faults, blame = faults | bad, blame | dict.fromkeys(bad, name)
        if self._fallback is not None:
            coordinates[~present], present[:] = self._fallback, True
        if self._native:
            corners = coordinates[present].reshape(-1, 2)[:, :: 1 if self._native == "lon_lat" else -1]
            type_name = NATIVE_TYPES[self.shape]
            values = spell(type_name, corners, present * (len(self.reads) // 2))
        else:
            if self.shape == "Polygon" and self.reads[:2] != self.reads[-2:]:
                coordinates = np.hstack([coordinates, coordinates[:, :2]])
            type_name = f"geometry({self.shape}{f',{self._srid}' if self._srid else ''})"
            values = ewkb.encode(self.shape, self._srid, coordinates, present)
        return {self._name: Derived(values, ColumnType.named(type_name), faults, blame)}


class MakePoint(_FromFields):
    """Adds a point column. Zero is a coordinate, and a missing one gives NULL.

    Args:
        name: The new column.
        lon: The field of the longitude, or of x in a projected system.
        lat: The field of the latitude, or of y.
        srid: The coordinate system, or 0 for none. With 4326, a coordinate out of range rejects its row.
        radians: The fields hold radians, which become degrees.
        native: Make PostgreSQL's own type, which needs no PostGIS, with its axes as `lon_lat` or `lat_lon`.
        fallback: The longitude and latitude to take when a coordinate is missing.
        rejects: Where bad rows go.
    """

    shape, fewest_corners = "Point", 1

    def __init__(
        self,
        name: str,
        *,
        lon: str,
        lat: str,
        srid: int = WGS_84,
        radians: bool = False,
        native: Native | None = None,
        fallback: Sequence[float] | None = None,
        rejects: Rejects | None = None,
    ) -> None:
        super().__init__(name, lon=[lon], lat=[lat], srid=srid, radians=radians, native=native, rejects=rejects)
        if fallback is not None:
            if len(fallback) != len(LIMITS) or not all(isinstance(each, int | float) for each in fallback):
                raise UsageError("The fallback is two numbers: a longitude and a latitude.")
            self._fallback, self.wanted = tuple(fallback), ()


class MakeLine(_FromFields):
    """Adds a line through two or more corners. A missing coordinate gives NULL.

    Args:
        name: The new column.
        lon: The fields of the corners' longitudes, in order.
        lat: The fields of their latitudes.
        srid: The coordinate system, or 0 for none.
        radians: The fields hold radians, which become degrees.
        native: Make PostgreSQL's own `path`, with its axes as `lon_lat` or `lat_lon`.
        rejects: Where bad rows go.
    """

    shape, fewest_corners = "LineString", 2


class MakePolygon(_FromFields):
    """Adds a polygon of three or more corners, and closes its ring. A missing coordinate gives NULL.

    Args:
        name: The new column.
        lon: The fields of the corners' longitudes, in order.
        lat: The fields of their latitudes.
        srid: The coordinate system, or 0 for none.
        radians: The fields hold radians, which become degrees.
        native: Make PostgreSQL's own `polygon`, with its axes as `lon_lat` or `lat_lon`.
        rejects: Where bad rows go.
    """

    shape, fewest_corners = "Polygon", 3


class ParseGeometry(Derive):
    """Makes a geometry column from WKT, EWKT, GeoJSON or WKB. All have the longitude first.

    Args:
        name: The geometry column.
        field: Where the text is. By default it is in `name`, and is replaced.
        srid: The coordinate system of values that state none, or 0 for none.
        rejects: Where bad rows go.
    """

    def __init__(
        self, name: str, *, field: str | None = None, srid: int = WGS_84, rejects: Rejects | None = None
    ) -> None:
        super().__init__(rejects)
        self.wanted = self.reads = [field or name]
        self._name = name
        self._srid = _checked(srid)

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        from transforms.geometry.shapes import Shapes, encode

        (name,) = self.reads
        shapes = Shapes.parse(standardize(inputs[name].values, name)[0].cast(pa.string()), self._srid)
        unreadable = "is not a point, line or polygon in WKT, EWKT, GeoJSON or WKB"
        faults = shapes.faults() | {
            row: shapes.reason(row, unreadable) for row in np.flatnonzero(shapes.unreadable).tolist()
        }
        shapes.geometries[list(faults)] = None
        return {self._name: Derived(*encode(shapes.geometries), faults, dict.fromkeys(faults, name))}


def _checked(srid: int) -> int:
    if not isinstance(srid, int) or not 0 <= srid <= _HIGHEST_SRID:
        raise UsageError(f"The SRID is a number such as 4326, or 0 for none, not {srid!r}.")
    return srid
