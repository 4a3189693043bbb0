"""JSON, Parquet and geometry into a real PostGIS."""

import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from connectors import JsonRead, PostgresWrite
from connectors.staged.headers import keys_for
from connectors.staged.policy import Policy
from connectors.staged.shapes import Column, Target
from support import collect, counts, load_csv, load_rows, pipeline, run_command, saved_rejects, write
from transforms import AddLoadTime, FlattenRecords, LoadError, MakePoint, Rejects
from transforms.column_types import TEXT

ONE_BY_ONE = {"chunk_bytes": 1}


def load_json(db, content, *steps, name="in.jsonl", read=None, limit=0, **options):
    """Each step is made from the `Rejects`."""
    write(name, content if isinstance(content, str) else "".join(json.dumps(each) + "\n" for each in content))
    rejects = Rejects(limit, "rejects.jsonl")
    with pipeline() as p:
        sink = PostgresWrite(db.url, "t", rejects=rejects, **options)
        data = p | JsonRead(name, sink=sink, **{"batched": True, "flatten": FlattenRecords()} | (read or {}))
        for step in steps:
            data |= step(rejects)
        summaries = collect((data | sink).summary)
    return summaries[-1], saved_rejects()


def point(rejects):
    return MakePoint("p", lon="x", lat="y", rejects=rejects)


@pytest.mark.parametrize("read", [{}, ONE_BY_ONE])
def test_types_hold_for_the_whole_input_however_it_is_cut(db, read):
    content = """\
{"id": 1, "n": 1, "code": "007", "mixed": 1.50, "tags": [1, 2.50], "at": "2024-01-02T03:04:05+01:00", "none": null}
{"id": 2, "n": 0.12345678901234567890123, "code": "12", "mixed": "a\\"b", "o": {"yes": true}}
{"id": 3, "n": 1e3, "code": "true", "mixed": [true], "late": "2024-01-02"}
"""
    load_json(db, content, read=read)
    assert db.types() == {
        "id": "bigint",
        "n": "numeric",
        "code": "text",
        "mixed": "text",
        "tags": "jsonb",
        "none": "text",
        "at": "timestamp with time zone",
        "o_yes": "boolean",
        "late": "date",
    }
    assert db.rows("SELECT n::text, code, mixed, tags::text FROM t ORDER BY id") == [
        ("1", "007", "1.50", "[1, 2.50]"),
        ("0.12345678901234567890123", "12", 'a"b', None),
        ("1000", "true", "[true]", None),
    ]


@pytest.mark.parametrize("read", [{}, ONE_BY_ONE, {"batched": False, "flatten": None}])
def test_colliding_names_keep_their_columns_in_later_loads_too(db, read):
    records = [
        {"id": 1, "a": {"b": "nested"}},
        {"id": 2, "a_b": "plain"},
        {"id": 3, "a_b": "plain", "a": {"b": "nested"}},
    ]
    steps = [] if read.get("batched", True) else [lambda _: FlattenRecords()]
    for some in (records, records[:1]):
        load_json(db, some, *steps, read=read)
    expected = [(1, None, "nested"), (1, None, "nested"), (2, "plain", None), (3, "plain", "nested")]
    assert db.rows("SELECT id, a_b, a_b_2 FROM t ORDER BY id") == expected


@pytest.mark.parametrize("read", [{}, ONE_BY_ONE])
def test_missing_key_takes_the_default_or_keeps_its_value_and_null_does_not(db, read):
    db.run("CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 7, geo_x int)")
    load_json(
        db,
        [{"id": 1, "geo": {"x": 1}}, {"id": 2, "a": None, "geo": {"x": 2}}, {"id": 3, "a": 3, "geo": None}],
        read=read,
    )
    assert db.rows() == [(1, 7, 1), (2, None, 2), (3, 3, None)]
    changes = [
        {"id": 1, "a": 0},
        {"id": 2, "geo": None},
        {"id": 1, "a": 5, "geo": {"x": 5}},
        {"id": 1, "a": 6},
        {"a": 1},
    ]
    summary, (reject,) = load_json(db, changes, read=read, mode="upsert", limit=1)
    assert (db.rows(), reject["line"], counts(summary)) == ([(1, 6, 5), (2, None, None), (3, 3, None)], 5, (5, 2, 1, 2))


def test_json_column_gets_each_value_as_it_was(db):
    db.run("CREATE TABLE t (id int, v jsonb)")
    values = ["123", 123, "", 'a"b', [1], True]
    load_json(db, [{"id": n, "v": value} for n, value in enumerate(values)])
    assert db.rows() == list(enumerate(values))


def test_exploded_rows_are_counted_and_rejected_by_their_line(db):
    db.run("CREATE TABLE t (id int, l int CHECK (l > 0))")
    read = {"flatten": FlattenRecords(explode="l")}
    summary, (reject,) = load_json(db, [{"id": 1, "l": [1, 2, 3]}, {"id": 2, "l": [4, 0]}], read=read, limit=1)
    assert (counts(summary), reject["line"]) == ((5, 4, 1, 0), 2)
    assert "Arrays made 3 more rows" in summary["notes"][-1]
    with pytest.raises(LoadError, match="chunk commits resume by line"):
        load_json(db, [{"id": 1, "l": [1, 2]}], read=read, commit="chunk")


def test_hostile_keys_and_table_name_stay_data(db):
    key, table = 'a"); DROP TABLE victim; --\0%s', 'x"; DROP TABLE victim; --'
    db.run("CREATE TABLE victim (a int)")
    write("in.jsonl", json.dumps({key: {"'": "2024-01-02T03:04Z"}, key + "'": "'; DROP TABLE victim; --"}) + "\n")
    done = run_command("--input=in.jsonl", f"--output={db.url}", f"--table={table}", module="json_to_pg")
    assert (done.returncode, db.tables()) == (0, ["victim", table]), done.output
    assert db.rows('SELECT * FROM "x""; DROP TABLE victim; --"')[0][1] == "'; DROP TABLE victim; --"


def test_field_that_no_record_has_stops_the_load(gis):
    with pytest.raises(LoadError, match='MakePoint was given the field "x", but no record has it'):
        load_json(gis, [{"lng": 1, "y": 2}], point)
    assert "t" not in gis.tables()


def test_without_postgis_the_message_names_both_ways(db):
    with pytest.raises(LoadError, match=r"CREATE EXTENSION postgis.*--native"):
        load_json(db, [{"x": 1, "y": 2}], point)
    with pytest.raises(LoadError, match="CREATE EXTENSION postgis"):
        load_rows(db, [{"g": shapely.LineString([(0, 0), (1, 1)])}])
    load_json(db, [{"x": 1, "y": 2}], point, types={"p": "point"})
    assert db.texts("p") == ["(1,2)"]


def test_created_point_column_is_typed(gis):
    load_json(gis, [{"x": 0.1, "y": 0}, {"x": 1, "y": None}], point)
    assert (gis.types()["p"], gis.texts("ST_AsEWKT(p)")) == ("geometry(Point,4326)", ["SRID=4326;POINT(0.1 0)", None])


@pytest.mark.parametrize("column", ["geometry(Point,4326)", "geometry", "geography(Point)", "geography"])
def test_points_into_existing_columns(gis, column, commit):
    gis.run(f"CREATE TABLE t (x int, y int, p {column})")
    load_json(gis, [{"x": 1, "y": 2}], point, commit=commit)
    assert gis.texts("ST_AsEWKT(p)") == ["SRID=4326;POINT(1 2)"]


@pytest.mark.parametrize(
    ("column", "stored", "rejected"),
    [
        ("geometry(Point,4326)", ["SRID=4326;POINT(1 2)"] * 2, [4, 5, 6, 7, 8]),
        ("geography", ["SRID=4326;POINT(1 2)"] * 2 + ["SRID=4326;POLYGON((0 0,1 0,1 1,0 0))"], [4, 5, 7, 8]),
        ("geometry(CircularString)", ["CIRCULARSTRING(0 0,1 1,2 0)"], [2, 3, 4, 5, 6, 8]),
        ("point", ["(1,2)", "(1,2)", "(200,0)", "(1,2)"], [6, 7, 8]),
        ("polygon", ["((0,0),(1,0),(1,1))"], [2, 3, 4, 5, 7, 8]),
    ],
)
def test_text_into_geometry_columns(gis, column, stored, rejected):
    gis.run(f"CREATE TABLE t (id int, g {column})")
    texts = [
        *("POINT(1 2)", '{""type"":""Point"",""coordinates"":[1,2]}', "POINT(200 0)", "SRID=3857;POINT(1 2)"),
        *("POLYGON((0 0,1 0,1 1,0 0))", "CIRCULARSTRING(0 0,1 1,2 0)", "POINT(1"),
    ]
    _, rejects = load_csv(gis, "id,g\n" + "".join(f'{n},"{text}"\n' for n, text in enumerate(texts)), limit=9)
    assert gis.texts("ST_AsEWKT(g)" if column.startswith("geo") else "g", "id") == stored
    assert [each["line"] for each in rejects] == rejected


def feature(geometry, **properties):
    return {"type": "Feature", "id": "f", "geometry": geometry, "properties": properties or None}


POINT, LINE = {"type": "Point", "coordinates": [1, 2]}, {"type": "LineString", "coordinates": [[0, 0], [1, 1]]}


def test_feature_collection_gives_a_row_for_each_feature(gis):
    features = [
        feature(POINT, id=1, a={"b": 2}),
        feature(LINE),
        feature(None, id=3),
        feature(POINT | {"coordinates": [1]}),
    ]
    content = json.dumps({"type": "FeatureCollection", "features": features}, sort_keys=True, indent=1)
    summary, (reject,) = load_json(gis, content, name="in.json", limit=1)
    assert summary["created"] == {
        "geometry": "geometry(Geometry,4326)",
        "id": "bigint",
        "id_2": "text",
        "a_b": "bigint",
    }
    assert gis.rows("SELECT id, id_2, a_b, ST_AsText(geometry) FROM t ORDER BY id") == [
        (1, "f", 2, "POINT(1 2)"),
        (3, "f", None, None),
        (None, "f", None, "LINESTRING(0 0,1 1)"),
    ]
    assert reject["column"] == "geometry"


def test_feature_collection_with_a_crs_as_lines_and_as_plain_json(gis):
    crs = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::25833"}}
    content = json.dumps({"type": "FeatureCollection", "crs": crs, "features": [feature(POINT)]})
    for given, read, column, expected in [
        (content, {}, "geometry", "geometry(Point,25833)"),
        ([feature(POINT), feature(LINE)], ONE_BY_ONE, "geometry", "geometry(Geometry,4326)"),
        (content, {"records": "features"}, "geometry_coordinates", "jsonb"),
    ]:
        gis.run("DROP TABLE IF EXISTS t")
        assert load_json(gis, given, read=read)[0]["created"][column] == expected


def test_command_applies_every_step(gis):
    log = {"at": 1000, "n": "5", "loc": {"lon": 1, "lat": 2}, "wkt": "POINT(3 4)", "junk": 0}
    write("in.data", json.dumps({"logs": {"log": log}}) + "\n")
    arguments = [
        *("--input=in.data", f"--output={gis.url}", "--table=t", "--records=logs.log", "--rename=n:count"),
        *("--cast=count:int", "--parse_dates=at:s", "--point=p:loc.lon,loc_lat", "--line=l:loc.lon,loc.lat,junk,junk"),
        *("--geometry=g:wkt", "--constant=kind:a:b", "--load_time=seen", "--select=at,count,p,l,g,kind,seen"),
    ]
    preview = run_command(*arguments, "--preview", module="json_to_pg")
    assert '"p" geometry(Point,4326)' in preview.stdout, preview.output
    assert run_command(*arguments, module="json_to_pg").returncode == 0
    query = "SELECT extract(epoch FROM at), count, ST_AsText(ST_Collect(ARRAY[p, l, g])), kind, seen <= now() FROM t"
    assert gis.rows(query) == [(1000, 5, "GEOMETRYCOLLECTION(POINT(1 2),LINESTRING(1 2,0 0),POINT(3 4))", "a:b", True)]


def test_load_picks_the_source_by_the_name(db):
    rows = [{"id": n, "price": Decimal("1.50"), "to": {"day": date(2024, 1, 2)}} for n in range(5)]
    pq.write_table(pa.Table.from_pylist(rows), "t.parquet", row_group_size=2)
    assert run_command("--input=t.par*", f"--output={db.url}", "--max_depth=9", module="load").returncode == 0
    assert db.rows() == [(n, Decimal("1.50"), date(2024, 1, 2)) for n in range(5)]
    write("cut.parquet", Path("t.parquet").read_bytes()[:-9])
    for arguments, status, message in [
        (["--input=cut.parquet"], 1, "not a whole Parquet file"),
        (["--input=t.parquet", "--delimiter=;"], 2, "--delimiter has no effect"),
        ([f"--input={write('a.dat', 'a')}"], 2, "--format=csv or json or parquet"),
    ]:
        done = run_command(*arguments, f"--output={db.url}", module="load")
        assert (done.returncode, message in done.output) == (status, True), done.output


def test_load_time_fits_any_column_of_times(db):
    db.run(f"ALTER DATABASE {db.name} SET timezone = 'Pacific/Kiritimati'; SET timezone = 'Pacific/Kiritimati'")
    db.run("CREATE TABLE t (id int, a timestamp(0), b timestamptz(3), c date)")
    load_json(db, [{"id": 1}], *(lambda _, name=name: name >> AddLoadTime(name) for name in "abc"))
    assert db.rows("SELECT localtimestamp - a < '1 min' AND a <= now(), now() - b < '1 min', c - a::date FROM t") == [
        (True, True, 0)
    ]


def test_table_that_cannot_remember_colliding_keys_asks():
    target = Target("t", {name: Column(name, TEXT, "text") for name in ("a_b", "a_b_2")}, (), {}, "UTC", None)
    assert keys_for(["a.b", "a_b"], None, target, Policy())[0] == ["a_b_2", "a_b"]
    with pytest.raises(LoadError, match=r"--rename=a\.b:a_b_2"):
        keys_for(["a.b"], None, target, Policy())
