"""The transforms, on rows and on batches."""

import io
import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import apache_beam as beam
import pyarrow as pa
import pytest
import shapely
from apache_beam.testing import util
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import FixedWindows, IntervalWindow, TimestampedValue

from connectors import CsvRead
from connectors.json import Reading, read_stream
from support import collect, pipeline, write
from transforms import (
    AddConstant,
    AddLoadTime,
    Cast,
    FlattenRecords,
    LoadError,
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
from transforms.batch import without_lines
from transforms.cast.java_pattern import from_java
from transforms.json.values import json_rows


def parsed(records, flatten=None):
    stream = io.BytesIO("\n".join(map(json.dumps, records)).encode())
    return next(read_stream(stream, "in.jsonl", Reading.of(None, flatten)))


def on_rows(step, rows):
    """The rows, and the rejects' reasons."""
    outcomes = step.apply_to_rows(rows).outcomes
    return [row for each in outcomes if isinstance(each, list) for row in each], [
        each["reason"] for each in outcomes if isinstance(each, dict)
    ]


def on_batch(step, records):
    applied = step.apply(parsed(records).batch)
    return list(json_rows(applied.batch)), [each["reason"] for each in applied.rejects]


def while_reading(step, records):
    applied = parsed(records, step)
    return list(json_rows(applied.batch)), [each["reason"] for each in applied.rejects]


ORDER = {"id": 1, "to": {"city": "Oslo", "geo": {"lat": 59}}, "items": [{"sku": "a", "tags": [1, 2]}, {"sku": "b"}]}
TO = {"to_city": "Oslo", "to_geo_lat": 59}


@pytest.mark.parametrize("route", [on_rows, on_batch, while_reading])
@pytest.mark.parametrize(
    ("options", "records", "rows", "rejected"),
    [
        ({}, [ORDER], [{"id": 1, **TO, "items": ORDER["items"]}], 0),
        ({"separator": ".", "fields": ["to.geo", "id"]}, [ORDER], [{"id": 1, "to.geo.lat": 59}], 0),
        ({"max_depth": 1, "fields": "to"}, [ORDER], [{"to_city": "Oslo", "to_geo": {"lat": 59}}], 0),
        ({"keep": "to.geo", "fields": "to"}, [ORDER], [{"to_city": "Oslo", "to_geo": {"lat": 59}}], 0),
        ({"root": "to"}, [ORDER, {"id": 2}, {"to": 3}], [{"city": "Oslo", "geo_lat": 59}], 2),
        ({"root": "items", "fields": "sku"}, [ORDER, {"items": []}], [{"sku": "a"}, {"sku": "b"}], 0),
        (
            {"explode": ["items.tags", "items"], "fields": ["id", "items"]},
            [ORDER, {"id": 2, "items": []}, {"id": 3}],
            [
                *({"id": 1, "items_sku": "a", "items_tags": n} for n in (1, 2)),
                {"id": 1, "items_sku": "b"},
                {"id": 2},
                {"id": 3},
            ],
            0,
        ),
        ({}, [{"a": {"b": 1}, "a_b": 2}], [{"a_b_2": 1, "a_b": 2}], 0),
        ({}, [{"a": {"b": 1}}, {"a": '{"b": 2}'}, {"a": [3]}], [{"a_b": 1}, {"a": '{"b": 2}'}, {"a": [3]}], 0),
    ],
)
def test_flatten(route, options, records, rows, rejected):
    flat, reasons = route(FlattenRecords(**options), records)
    assert (flat, len(reasons)) == (rows, rejected)


def test_flatten_opens_structs_and_keeps_their_types():
    batch = pa.RecordBatch.from_pylist([{"a": {"day": date(2024, 1, 2), "l": [1, 2]}}, {"a": None}])
    flat = without_lines(FlattenRecords(explode="a.l").apply(batch).batch)
    assert flat.to_pylist() == [*({"a_day": date(2024, 1, 2), "a_l": n} for n in (1, 2)), {"a_day": None, "a_l": None}]


def test_rows_keep_their_objects_windows_and_timestamps():
    row = beam.Row(x=1, y=2, more=beam.Row(pair=(1, 2), share=0.1))
    with pipeline() as p:
        rows = p | beam.Create([0]) | beam.Map(lambda _: TimestampedValue(row, 15)) | beam.WindowInto(FixedWindows(10))
        flat = rows | FlattenRecords() | Cast({"x": "text"}) | Rename({"y": "z"})
        expected = {"x": "1", "z": 2, "more_pair": (1, 2), "more_share": 0.1}
        assert_that(
            flat, equal_to([util.TestWindowedValue(expected, 15, [IntervalWindow(10, 20)])]), reify_windows=True
        )


@pytest.mark.parametrize("route", [on_rows, on_batch])
def test_select_rename_and_constant(route):
    records = [{"Id": 1, "b": 2, "c": 3}, {"Id": 4}]
    assert route(Select(["c", "id"]), records)[0] == [{"c": 3, "Id": 1}, {"Id": 4}]
    assert route(Rename({"b": "c", "c": "b"}), records)[0] == [{"Id": 1, "c": 2, "b": 3}, {"Id": 4}]
    assert route(AddConstant("b", 7), records)[0] == [{"Id": 1, "b": 7, "c": 3}, {"Id": 4, "b": 7}]
    assert route(Cast({"b": "text"}), records)[0] == [{"Id": 1, "b": "2", "c": 3}, {"Id": 4}]
    with pytest.raises(LoadError, match='two columns the name "c"'):
        route(Rename({"b": "c"}), records)


def test_load_time_is_one_moment():
    step, before = AddLoadTime(), datetime.now(UTC)
    assert on_rows(step, [{}])[0] == on_batch(step, [{}])[0]
    assert abs((on_rows(step, [{}])[0][0]["loaded_at"] - before).total_seconds()) < 5


@pytest.mark.parametrize(
    ("step", "value", "expected"),
    [
        (Cast({"v": "int"}), "12", 12),
        (Cast({"v": "int"}), 1.5, '"1.5"'),
        (Cast({"v": "Numeric(4, 2)"}), "1.50", Decimal("1.50")),
        (Cast({"v": "varchar(2)"}), "abc", "too long"),
        (ParseDates("v", "%d/%m/%Y"), "02/01/2024", date(2024, 1, 2)),
        (ParseDates("v", "%d/%m/%Y"), "30/02/2024", "30/02/2024"),
        (ParseDates("v", "%d.%m.%Y %H:%M", timezone="Europe/Oslo"), "2.1.2024 1:00", datetime(2024, 1, 2, tzinfo=UTC)),
        (ParseDates("v", "s"), -0.25, datetime(1969, 12, 31, 23, 59, 59, 750000, UTC)),
        (ParseDates("v", "ms"), 1704153600001, datetime(2024, 1, 2, 0, 0, 0, 1000, UTC)),
        (ParseDates("v", "ns"), 1704153600000001000, datetime(2024, 1, 2, 0, 0, 0, 1, UTC)),
        (ParseDates("v", "ns"), 1704153600000000001, "to the microsecond"),
        (ParseDates("v", "s"), 1704153600001, "from year 1 to 9999"),
        (ParseDates("v", from_java("yyyy-MM-dd'T'hh:mm:ss")), "2024-01-02T12:30:00", datetime(2024, 1, 2, 12, 30)),
        (ParseDates("v", from_java("d MMM yy h:mm a")), "2 Jan 24 12:30 AM", datetime(2024, 1, 2, 0, 30)),
    ],
)
def test_conversion_is_exact_whatever_the_neighbours(step, value, expected):
    for route in (on_rows, on_batch):
        for neighbours in ([], [{"v": "junk"}, {"v": 2.5}]):
            rows, reasons = route(step, [{"v": value, "mine": True}, {"none": 1}, *neighbours])
            assert expected in reasons[0] if isinstance(expected, str) else rows[0] == {"v": expected, "mine": True}
            assert {"none": 1} in rows


def ewkt(geometry):
    return geometry and f"{shapely.get_srid(geometry)};{geometry.wkt}"


@pytest.mark.parametrize("route", [on_rows, on_batch])
def test_point(route):
    records = [
        {"x": 0, "y": 0},
        {"x": "10.5", "y": -90},
        {"x": 1},
        {"x": 1, "y": 90.01},
        {"x": "NaN", "y": 1},
        {"x": "e", "y": 1},
    ]
    rows, reasons = route(MakePoint("p", lon="x", lat="y"), records)
    assert [ewkt(row["p"]) for row in rows] == ["4326;POINT (0 0)", "4326;POINT (10.5 -90)", None]
    assert [reason.split()[:3] for reason in reasons] == [
        ['"90.01"', "is", "outside"],
        ['"NaN"', "is", "not"],
        ['"e"', "is", "not"],
    ]

    def point(record, **options):
        return route(MakePoint("p", lon="x", lat="y", **options), [record])[0][0]["p"]

    assert ewkt(point({"x": None}, fallback=(0, 0))) == "4326;POINT (0 0)"
    assert ewkt(point({"x": math.pi, "y": 0}, radians=True)) == "4326;POINT (180 0)"
    assert ewkt(point({"x": 500_000, "y": 1}, srid=3857)) == "3857;POINT (500000 1)"
    assert point({"x": 1.230478161628614, "y": 0.3}, native="lat_lon") == "(0.3,1.230478161628614)"


def test_line_and_polygon():
    row, axes = {"a": 0, "b": 1}, {"lon": ["a", "b", "b"], "lat": ["a", "a", "b"]}
    steps = [make("g", **axes, native=native) for native in (None, "lon_lat") for make in (MakeLine, MakePolygon)]
    made = [on_rows(step, [row, {"a": 1}])[0] for step in steps]
    assert [str(first["g"]) for first, _ in made] == [
        "LINESTRING (0 0, 1 0, 1 1)",
        "POLYGON ((0 0, 1 0, 1 1, 0 0))",
        "[(0,0),(1,0),(1,1)]",
        "((0,0),(1,0),(1,1))",
    ]
    assert all(second["g"] is None for _, second in made)
    with pytest.raises(UsageError, match="3 or more"):
        MakePolygon("g", lon=["a", "b"], lat=["a", "b"])


@pytest.mark.parametrize("route", [on_rows, on_batch])
def test_parse_geometry(route):
    good = [
        "POINT(1 2)",
        "srid=3857;POINT(500 2)",
        {"type": "Point", "coordinates": [1, 2, 3]},
        shapely.Point(1, 2).wkb_hex,
        "",
    ]
    bad = [
        "POINT(200 0)",
        "POINT(1 2) x",
        "CIRCULARSTRING(0 0,1 1,2 0)",
        {"type": "LineString", "coordinates": [[1, 2], [1, 2, 3]]},
    ]
    rows, reasons = route(ParseGeometry("g"), [{"g": each} for each in good + bad])
    expected = ["4326;POINT (1 2)", "3857;POINT (500 2)", "4326;POINT Z (1 2 3)", "4326;POINT (1 2)", None]
    assert ([ewkt(row["g"]) for row in rows], len(reasons)) == (expected, len(bad))


def test_step_rejects_have_file_line_and_column():
    rejects = Rejects(1)
    with pipeline() as p:
        batches = p | CsvRead(write("in.csv", "Lon;Lat\n1,5;2,5\n1,5;99,5\n"), batched=True, rejects=rejects)
        good = collect(batches | MakePoint("p", lon="lon", lat="lat", native="lon_lat", rejects=rejects))
        bad = collect(rejects.output())
    assert good[0]["p"].to_pylist() == ["(1.5,2.5)"]
    assert [(each["source"], each["line"], each["column"]) for each in bad] == [("in.csv", 3, "lat")]


def test_name_that_a_header_lacks_is_refused():
    with pytest.raises(LoadError, match=r'no column "lng" for MakePoint\. It has: lon, lat'), pipeline() as p:
        p | CsvRead(write("in.csv", "lon,lat\n1,2\n"), batched=True) | MakePoint("p", lon="lng", lat="lat")
