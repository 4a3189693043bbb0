"""GeoJSON: a row for each feature, with its properties as columns and a real geometry."""

import re
from dataclasses import replace

import pyarrow as pa

from connectors.json.cursor import Structure
from transforms.batch import Origin, Series
from transforms.errors import LoadError
from transforms.geometry import ParseGeometry
from transforms.geometry.ewkb import WGS_84
from transforms.json import parse_records
from transforms.paths import Flattening, Path
from transforms.step import Applied

_PROPERTIES, _GEOMETRY = ("properties",), ("geometry",)
_TELLING = re.compile(rb'"type"\s*:\s*"(FeatureCollection|Feature)"|"(features|geometry)"\s*:')


def kind_of(head: bytes) -> str | None:
    """Whether the first value is a FeatureCollection or a Feature. Its `type` may come after megabytes of features."""
    if b'"Feature' not in head or not head.lstrip().startswith(b"{"):
        return None
    structure = Structure.of(head)
    end = next(iter(structure.places[structure.depths == 0]), len(head))
    seen = {(found[1] or found[2], structure.depth_at(found.start())) for found in _TELLING.finditer(head, 0, end)}
    if (b"FeatureCollection", 1) in seen or {(b"features", 1), (b"Feature", 3)} <= seen:
        return "FeatureCollection"
    return "Feature" if {(b"Feature", 1), (b"geometry", 1)} <= seen else None


def srid_of(crs: bytes, source: str) -> int:
    """The standard has dropped `crs`, but GIS programs still write it for projected data."""
    if crs == b"null" or b"CRS84" in crs:
        return WGS_84
    if code := re.search(rb'EPSG[:/\\]+(?:[\d.]+[:/\\]+)?(\d{1,6})"', crs, re.IGNORECASE):
        return int(code[1])
    raise LoadError(f"{source} has a crs that is not an EPSG code. Load it with --records=features and --srid.")


def parse_features(texts: pa.Array, lines: pa.Array, origin: Origin, of_properties: Flattening, srid: int) -> Applied:
    inner = of_properties.below(_PROPERTIES)
    flattening = replace(
        inner,
        root=(),
        max_depth=None if inner.max_depth is None else inner.max_depth + 1,
        fields=inner.fields and (*inner.fields, _GEOMETRY),
        closed=(*inner.closed, _GEOMETRY),
    )
    parsed = parse_records(texts, lines, origin, flattening, _as_row)
    placed = ParseGeometry("geometry", srid=srid).apply(parsed.batch)
    found = {name.removeprefix("properties.") for name in parsed.found}
    return replace(parsed, batch=placed.batch, rejects=[*parsed.rejects, *placed.rejects], found=found)


def _as_row(feature: dict[Path, Series]) -> dict[Path, Series]:
    """A path that starts with an empty key has the plain name unless another has it too."""
    row = {}
    for path, series in feature.items():
        if path[:1] == _PROPERTIES and path[1:]:
            row[("", *_GEOMETRY) if path[1:] == _GEOMETRY else path[1:]] = series
        elif path != ("type",) and (path != _PROPERTIES or series.values.null_count < len(series.values)):
            row[path if path == _GEOMETRY else ("", *path)] = series
    return row
