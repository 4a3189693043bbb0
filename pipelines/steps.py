"""The transforms that the options ask for, in the order in which they apply."""

from collections.abc import Iterator, Sequence

from pipelines.options import Options
from transforms import (
    AddConstant,
    AddLoadTime,
    Cast,
    FlattenRecords,
    MakeLine,
    MakePoint,
    MakePolygon,
    ParseDates,
    ParseGeometry,
    Rejects,
    Rename,
    Select,
    UsageError,
)
from transforms.step import Step

_FLATTENING = ("separator", "max_depth", "fields", "explode", "keep")


def flattening(options: Options, rejects: Rejects | None = None) -> FlattenRecords:
    """For a source of JSON, which flattens as it reads."""
    return FlattenRecords(**options.pick(*_FLATTENING), rejects=rejects)


def steps(options: Options, rejects: Rejects) -> Iterator[Step]:
    """Call it after making the source. If that does not flatten, rows are flattened only on request."""
    if set(_FLATTENING) & set(options.unpicked()):
        yield flattening(options, rejects)
    options.pick("rename", "cast", "parse_dates", "constant", "load_time", "select")
    if options.rename:
        yield Rename(dict(options.rename), rejects=rejects)
    if options.cast:
        yield Cast(dict(options.cast), **options.pick("date_format", "timezone"), rejects=rejects)
    for name, pattern in options.parse_dates or ():
        yield ParseDates(name, pattern, **options.pick("timezone"), rejects=rejects)
    yield from _geometry(options, rejects)
    for name, value in options.constant or ():
        yield AddConstant(name, value, rejects=rejects)
    if options.load_time:
        yield AddLoadTime(options.load_time, rejects=rejects)
    if options.select:
        yield Select(options.select, rejects=rejects)


def makes_geometry(options: Options) -> bool:
    return bool(options.geometry or ((options.point or options.line or options.polygon) and not options.native))


def _geometry(options: Options, rejects: Rejects) -> Iterator[Step]:
    options.pick("point", "line", "polygon", "geometry")
    for name, fields in options.point or ():
        (lon, *others), (lat, *_) = _axes("point", fields)
        if others:
            raise UsageError("--point takes one longitude and one latitude: --point=NAME:LON,LAT")
        how = options.pick("srid", "radians", "native", "fallback")
        yield MakePoint(name, lon=lon, lat=lat, **how, rejects=rejects)
    for option, make in (("line", MakeLine), ("polygon", MakePolygon)):
        for name, fields in getattr(options, option) or ():
            lons, lats = _axes(option, fields)
            yield make(name, lon=lons, lat=lats, **options.pick("srid", "radians", "native"), rejects=rejects)
    for each in options.geometry or ():
        name, _, field = each.partition(":")
        yield ParseGeometry(name, field=field or None, **options.pick("srid"), rejects=rejects)


def _axes(option: str, text: str) -> tuple[Sequence[str], Sequence[str]]:
    fields = [field.strip() for field in text.split(",")]
    if len(fields) % 2 or not all(fields):
        raise UsageError(f"--{option} takes fields in pairs, the longitude first: --{option}=NAME:LON,LAT")
    return fields[::2], fields[1::2]
