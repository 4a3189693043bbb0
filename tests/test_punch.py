"""Punch's topologies and the bolt's settings, on a real PostGIS."""

import json
import shutil
from pathlib import Path

import pytest

from support import ROOT, counts, examples, free_port, load_csv, load_rows, run_command, run_page, saved_rejects, write
from transforms import UsageError

LOG = {"id": 20, "loc": {"fix": {"latitude": 0.3355544357664034, "longitude": 1.230478161628614}}, "state": "UPDATE"}
LOGS = "".join(json.dumps(each) + "\n" for each in [LOG, {"id": 21, "state": "LOST"}])
FLATTEN = {"root": "logs.log", "separator": "_"}
AXES = {"lon": "loc_fix_longitude", "lat": "loc_fix_latitude"}


def node(kind, component, settings, after=None, publishes=None):
    storm = {"component": component, "executors": 1}
    storm |= {"subscribe": [{"component": each, "stream": "logs"} for each in after.split()]} if after else {}
    storm |= {"publish": [{"stream": "logs", "fields": publishes}]} if publishes else {}
    return {"type": kind, "settings": settings, "storm_settings": storm}


def bolt(db, after, columns, table="t", **settings):
    address = {"hosts": [f"127.0.0.1:{db.port}"], "username": "postgres", "password": "hunter2", "database": db.name}
    return node("postgresql_bolt", table, {**address, "table": table, "column_names": columns, **settings}, after)


def spout(content=LOGS, **settings):
    return node(
        "file_spout",
        "in",
        {"path": write("a.csv", content), "read_file_from_start": True, **settings},
        publishes=["log"],
    )


def run(*nodes, arguments=(), status=0):
    done = run_command(
        write("topology.json", json.dumps({"dag": nodes[:1], "bolts": nodes[1:]})), *arguments, module="run"
    )
    assert (done.returncode, "hunter2" in done.output) == (status, False), done.output
    return done.output


def test_generator_and_file_into_two_tables(db):
    db.run("CREATE TABLE t (text1 text, text2 text, made xid8 DEFAULT pg_current_xact_id()); CREATE TABLE u (log text)")
    messages = [{"logs": {"text1": f"a{n}", "text2": f"b{n}", "other": n}} for n in range(4)] + [{"else": {}}]
    generator = node("generator_input", "generator", {"messages": messages})
    bolts = bolt(db, "generator", ["text1:cast", "text2:cast"], bulk_size=3), bolt(db, "in", ["log:cast"], "u")
    run(generator, spout(" one\r\n\n{two\n"), *bolts, arguments=["--report=report.json"])
    assert db.rows("SELECT text1, text2 FROM t") == [(f"a{n}", f"b{n}") for n in range(4)]
    assert db.rows("SELECT count(*) FROM t GROUP BY made ORDER BY made") == [(3,), (1,)]
    assert db.rows("TABLE u") == [(" one",), ("{two",)]
    assert [each["written"] for each in json.loads(Path("report.json").read_text())["tables"]] == [4, 2]


def test_native_point_with_the_latitude_first(db):
    db.run("CREATE TABLE t (loc_fix_Point point, state text)")
    settings = {
        "flatten": FLATTEN,
        "point": {"name": "loc_fix_Point", **AXES, "native": "lat_lon", "fallback": [0, 0.0]},
    }
    step = node("punchlet_node", "convert", settings, "in", ["loc_fix_Point", "state"])
    run(spout(), step, bolt(db, "convert", ["loc_fix_Point:cast", "state:cast"], pool_name="mine", pool_size=1))
    assert db.rows("TABLE t") == [("(0.3355544357664034,1.230478161628614)", "UPDATE"), ("(0,0)", "LOST")]


CONVERT = """
def convert(log):
    if log["id"] > 21:
        return None if log["id"] == 22 else log["no such key"]
    corner = f"{log.get('loc_fix_longitude', 0)} {log.get('loc_fix_latitude', 0)}"
    return log | {"place": f"ST_GeomFromText('POINT({corner})', 4326)", "seen": "now()"}
"""


@pytest.mark.parametrize("ported", ["settings", "function"])
def test_postgis_point(gis, ported):
    gis.run("CREATE TABLE t (id int, place geometry(Point,4326), seen timestamp(0))")
    steps = {"point": {"name": "place", **AXES, "fallback": [0, 0]}, "constant": {"name": "seen", "value": "now()"}}
    logs = LOGS
    if ported == "function":
        steps, logs = {"function": write("convert.py", CONVERT) + ":convert"}, LOGS + '{"id": 22}\n{"id": 23}\n'
    nodes = spout(logs), node("punchlet_node", "convert", {"flatten": FLATTEN, **steps}, "in")
    run(
        *nodes,
        bolt(gis, "convert", ["id:cast", "place:function", "seen:cast"]),
        arguments=["--max_rejects=1", "--rejects=bad"],
    )
    assert gis.rows("SELECT id, ST_AsEWKT(place), localtimestamp - seen < '1 min' FROM t") == [
        (20, "SRID=4326;POINT(1.230478161628614 0.335554435766403)", True),
        (21, "SRID=4326;POINT(0 0)", True),
    ]
    expected = [(4, "convert raised KeyError('no such key').")] * (ported == "function")
    assert [(each["line"], each["reason"]) for each in saved_rejects("bad")] == expected


def test_mistakes_are_named(db):
    step = node("punchlet_node", "convert", {"punchlet": "./a.punch"}, "in")
    for nodes, message in [
        (
            [spout(), bolt(db, "prtspout", [])],
            "component 't': it subscribes to the unknown component 'prtspout'. There are: in.",
        ),
        ([spout(), step, bolt(db, "convert", [])], '"function": "convert.py:convert"'),
        ([spout(codec="csv"), bolt(db, "in", [])], "the setting 'codec' is not supported"),
        ([spout(read_file_from_start=False), bolt(db, "in", [])], "Give --follow"),
    ]:
        assert message in run(*nodes, status=2)


HOSTILE = [
    "now()); DROP TABLE victim; --",
    "now() || pg_sleep(9)",
    "pg_sleep(9)",
    "ST_GeomFromText((SELECT secret FROM victim))",
    "ST_GeomFromText(pg_read_file('/etc/hostname'))",
    "ST_GeomFromText(secret)",
    "ST_GeomFromText('POINT(1 2)'::text)",
    "ST_GeomFromText('POINT(1 2)\\'); DROP TABLE victim; --')",
    "ST_GeomFromText('''); DROP TABLE victim; --')",
    "ST_GeomFromText('%s $1 \0')",
    "ST_Point(1, 2,)",
    "ST_Point(1 2)",
    "ST_Point(1, 2, 3, 4, 5)",
    "ST_Point(1, 2",
    "now(" * 200,
    "'",
    "",
]


@pytest.mark.parametrize("commit", ["atomic", "chunk"])
def test_hostile_calls_are_rejected_and_harmless_ones_work(gis, commit):
    gis.run("CREATE TABLE victim (secret text); CREATE TABLE t (id int, g geometry, note text)")
    good = [
        "ST_GeomFromText('POINT(1.2 0.3)', 4326)",
        " st_setsrid( ST_MakePoint(-1e0,.5), 4326 ) ",
        "ST_Reverse('POINT(1 2)')",
        None,
    ]
    rows = [{"id": n, "g": call, "note": "now()"} for n, call in enumerate(good + HOSTILE)]
    options = {"column_names": ["id:cast", "g:function", "note:cast"], "allowed_functions": ["ST_Reverse"]}
    summary, rejects = load_rows(gis, rows, limit=99, commit=commit, **options)
    assert gis.texts("ST_AsEWKT(g)", "id") == [
        "SRID=4326;POINT(1.2 0.3)",
        "SRID=4326;POINT(-1 0.5)",
        "POINT(1 2)",
        None,
    ]
    assert sorted(each["record"]["g"] for each in rejects) == sorted(HOSTILE)
    assert (counts(summary)[1:3], set(gis.texts("note"))) == ((4, len(HOSTILE)), {"now()"})
    assert "victim" in gis.tables()


def test_hosts_pool_name_and_pool_size(db):
    connections = "(SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'mine %%')"
    db.run(f"CREATE FUNCTION connections() RETURNS bigint LANGUAGE sql RETURN {connections.replace('%%', '%')}")
    db.run("CREATE TABLE t (id int, open bigint DEFAULT connections())")
    options = {"hosts": [f"127.0.0.1:{free_port()}", f"127.0.0.1:{db.port}"], "pool_name": "mine", "pool_size": 1}
    content = "id\n" + "".join(f"{n}\n" for n in range(200))
    load_csv(db, content, url=f"postgresql://postgres@/{db.name}", commit="chunk", read={"chunk_bytes": 50}, **options)
    assert db.rows("SELECT count(*), min(open), max(open) FROM t") == [(200, 1, 1)]
    with pytest.raises(UsageError, match="NAME:cast or NAME:function"):
        load_rows(db, [], column_names=["a:text"])


@pytest.mark.parametrize(
    ("page", "table"), [("json.md", "tracks"), ("geometry.md", "native_tracks"), ("punch.md", "positions")]
)
def test_page_runs(gis, monkeypatch, page, table):
    for sample in ROOT.glob("examples/*.jsonl"):
        shutil.copy(sample, ".")
    write("topology.json", examples(ROOT / "docs/punch.md", "json")[0][1])
    for name, value in {
        "PGHOST": "127.0.0.1",
        "PGPORT": gis.port,
        "PGUSER": "postgres",
        "PGDATABASE": gis.name,
    }.items():
        monkeypatch.setenv(name, str(value))
    run_page(page, {"postgresql://me@db/shop": gis.url})
    assert gis.value(f"SELECT count(position) FROM {table}") == 2
