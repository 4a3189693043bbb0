"""GridDbWrite and GridDbRead, on the stand-in or on a real server."""

from datetime import UTC, datetime
from decimal import Decimal

import apache_beam as beam
import pytest

from connectors import CsvRead, GridDbRead, GridDbWrite, PostgresWrite
from connectors.griddb import reading
from griddb_stand_in import RefusalError
from kafka_support import griddb_fixture, read_all, run  # noqa: F401
from support import counts, write
from transforms import LoadError, UsageError
from web import Web


@pytest.fixture
def stand_in(griddb):
    return griddb.stand_in or pytest.skip("needs a server that the test can disturb")


def sink_for(griddb, **options):
    return lambda rejects: GridDbWrite(griddb.url, griddb.name, password=griddb.password, rejects=rejects, **options)


def load(griddb, content, limit=0, chunk_bytes=1 << 20, **options):
    file = write("in.csv", content)
    return run(
        lambda sink: CsvRead(file, batched=True, chunk_bytes=chunk_bytes, sink=sink), sink_for(griddb, **options), limit
    )


def reader(griddb, **options):
    return GridDbRead(griddb.url, griddb.name, password=griddb.password, **options)


def firsts(griddb, **options):
    return [value for batch, _ in reader(griddb, **options).batches() for value in batch[0].to_pylist()]


def test_the_server_bends_values_as_the_guards_assume(griddb):
    griddb.create("at TIMESTAMP, ok BOOL, data BLOB")
    bent = [["2024-01-02T03:04:05.678901Z", "yes", "!!"], ["2024-02-31T00:00:00.5Z", "1", ""]]
    assert griddb.put([*bent, ["1969-12-31T00:00:00.000Z", True, ""], bent[0]]).json()["errorCode"] == 60079
    assert griddb.rows() == [["2024-01-02T03:15:23.901Z", False, ""], ["2024-03-02T00:00:00.005Z", False, ""]]


def test_values_that_the_server_would_bend_are_stored_rightly_or_rejected(griddb):
    griddb.create("n BYTE, at TIMESTAMP, ok BOOL, data BLOB, ratio DOUBLE, note STRING")
    good = ["1,2024-01-02T03:04:05.5Z,yes,AP8=,NaN,", "2,2024-01-02 03:04+02:00,1,\\x00ff,2e23,12"]
    bad = {
        "3,2024-01-02T03:04:05.678901Z,,,,": "more than the 3 digits",
        "4,2024-02-31,,,,": "that exists",
        "5,1969-12-31,,,,": "outside the years 1970 to 9999",
        "6,,maybe,,,": "maybe",
        "7,,,!!,,": "neither base64",
        "8,,,,Infinity,": "is infinite",
        "9,,,,,a\0b": "NUL",
        "300,,,,,": "out of range for BYTE",
    }
    summary, rejects = load(griddb, "\n".join(["n,at,ok,data,ratio,note", *good, *bad]), len(bad))
    assert counts(summary) == (10, 2, 8, 0)
    assert [reason in reject["reason"] for reason, reject in zip(bad.values(), rejects, strict=True)] == [True] * 8
    assert griddb.rows() == [
        [1, "2024-01-02T03:04:05.500Z", True, "AP8=", "NaN", None],
        [2, "2024-01-02T01:04:00.000Z", True, "AP8=", 2e23, "12"],
    ]


def test_row_that_the_server_refuses_is_found_and_its_neighbours_are_stored_once(griddb):
    griddb.create("n LONG, note STRING, place GEOMETRY")
    lines = [f"{n},{'é' * 70_000 if n == 3 else 'x'},{'nowhere' if n == 6 else ''}" for n in range(9)]
    summary, rejects = load(griddb, "\n".join(["n,note,place", *lines]), 2)
    assert (counts(summary), [reject["line"] for reject in rejects]) == ((9, 7, 2, 0), [5, 8])
    assert [row[0] for row in griddb.rows()] == [0, 1, 2, 4, 5, 7, 8]


def test_every_scalar_type_comes_back(griddb):
    types = {kind.lower(): kind for kind in ["BYTE", "SHORT", "INTEGER", "FLOAT", "GEOMETRY"]} | {
        "nano": "TIMESTAMP(9)"
    }
    row = {
        "byte": -128,
        "short": 300,
        "integer": 2**31 - 1,
        "float": 0.5,
        "geometry": "POINT(1 2)",
        "nano": "2024-01-02T03:04:05.123456789Z",
        "long": 2**63 - 1,
        "double": 0.1,
        "bool": True,
        "blob": b"\0",
        "micro": datetime(2024, 1, 2, 3, 4, 5, 678901, UTC),
        "string": 'é"\n😀',
    }
    rows = [row | {"Prix payé": Decimal("1.10")}, dict.fromkeys(row) | {"long": 0}]
    summary, _ = run(lambda _: beam.Create([rows]) | beam.FlatMap(list), sink_for(griddb, types=types, key="long"))
    assert summary["notes"][0].startswith("Created the container: long LONG, byte BYTE, short SHORT")
    assert read_all(reader(griddb)) == [rows[1] | {"prix_paye": None}, row | {"prix_paye": "1.10"}]


def test_names_that_fold_alike_keep_a_column_each(griddb):
    load(griddb, "Name,name,é,e,x,x\n1,2,3,4,5,6\n")
    assert read_all(reader(griddb)) == [{"name_2": "1", "name": "2", "e_2": "3", "e": "4", "x": "5", "x_2": "6"}]


def test_rows_that_replace_each_other_are_counted_across_workers(griddb):
    content = "name,n\n" + "".join(f"#{n % 40},{n}\n" for n in range(100)) + ",100\n"
    summary, (reject,) = load(griddb, content, 1, chunk_bytes=200, key="name")
    assert (counts(summary), len(griddb.rows())) == ((101, 40, 1, 60), 40)
    assert sum("had their key" in note for note in summary["notes"]) == 1
    assert reject["reason"] == "The row key is NULL."


def test_time_series_has_its_key_first_and_the_last_row_of_each_time(griddb):
    content = "volts,at\n1,02/01/2024 03:04\n2,02/01/2024 03:04\n"
    options = {"date_format": "%d/%m/%Y %H:%M", "timezone": "Europe/Paris", "types": {"volts": "double"}}
    summary, _ = load(griddb, content, key="at", time_series=True, **options)
    assert (counts(summary), griddb.info()["container_type"]) == ((2, 1, 0, 1), "TIME_SERIES")
    assert griddb.rows() == [["2024-01-02T02:04:00.000Z", 2]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,colour\n1,red\n", {}, 'has no column for "colour"'),
        ("note\nx\n", {}, 'lacks "id", which is the row key'),
        ("id,note\n1,x\n", {"key": "note"}, "exists as a collection with id as its row key"),
    ],
)
def test_input_that_does_not_fit_the_container_writes_nothing(griddb, content, options, message):
    griddb.create("id LONG, note STRING", key=True)
    with pytest.raises(LoadError, match=message):
        load(griddb, content, **options)
    assert griddb.rows() == []


def test_mistakes_in_the_address_are_named(griddb, monkeypatch):
    with pytest.raises(LoadError, match="has no container"):
        firsts(griddb)
    monkeypatch.setenv("WRONG", "hunter2")
    with pytest.raises(LoadError, match=r"401\. Check the user and password"):
        list(GridDbRead(griddb.url, "t", password="env:WRONG").batches())
    with pytest.raises(UsageError, match="container's name"):
        GridDbRead(griddb.url, "../../other")
    with pytest.raises(UsageError, match="that of its Web API"):
        GridDbRead("jdbc:gs://host:41999/cluster/public", "t")


def test_server_that_is_not_the_web_api_is_named():
    with Web() as web:
        web.pages = dict.fromkeys(["/dbs/d/checkConnection", "/dbs/d/containers/t/info"], b"<h1>Sign in</h1>")
        with pytest.raises(LoadError, match="not how GridDB's Web API"):
            list(GridDbRead(f"{web.url}/dbs/d", "t").batches())


@pytest.mark.parametrize(
    ("column", "keys"),
    [
        ("k LONG", list(range(-5, 20))),
        ("k STRING", sorted(["", "it's", "É", *map(str, range(22))])),
        ("k TIMESTAMP MICROSECOND", [f"2024-01-02T03:04:05.{n:06}Z" for n in range(25)]),
    ],
)
@pytest.mark.parametrize("keyed", [True, False])
def test_pages_that_are_cut_short_or_too_large_lose_no_row(griddb, monkeypatch, column, keys, keyed):
    griddb.create(f"{column}, note STRING", [[key, "x" * 100] for key in keys], key=keyed)
    monkeypatch.setattr(reading, "PAGE_ROWS", 16)
    if griddb.stand_in:
        griddb.stand_in.max_limit, griddb.stand_in.max_bytes = 3, 20 << 20
    found = firsts(griddb)
    assert len(set(found)) == len(found) == 25
    if griddb.stand_in:
        griddb.stand_in.max_limit, griddb.stand_in.max_bytes = 100, 1000
        assert firsts(griddb) == found


@pytest.mark.parametrize("change", ["insert", "delete"])
def test_rows_that_move_between_pages_come_once(griddb, stand_in, change):
    keys = [f"k{n:02}" for n in range(30)]
    griddb.create("k STRING", [[key] for key in keys], key=True)
    stand_in.max_limit, container = 5, stand_in.containers[griddb.name]

    def meanwhile(method, path, body):
        if path == "tql" and body[0]["stmt"].endswith("offset 12"):
            for n in range(8):
                container.put([[f"a{n}"]]) if change == "insert" else container.rows.pop((keys[n],), None)

    stand_in.before = meanwhile
    assert firsts(griddb) == keys


def test_keyless_container_that_shrinks_midway_fails_the_read(griddb, stand_in):
    griddb.create("k LONG", [[n] for n in range(9)])
    stand_in.max_limit, rows = 4, stand_in.containers[griddb.name].rows
    stand_in.before = lambda method, path, body: path == "tql" and "offset 3" in body[0]["stmt"] and rows.pop(0)
    with pytest.raises(LoadError, match="do not add up to its total"):
        firsts(griddb)


def test_outage_is_waited_out_and_a_composite_key_is_not_taken_for_one(griddb, stand_in):
    griddb.create("a LONG, b LONG", key=True)
    stand_in.containers[griddb.name].key_columns, outages = 2, [1, 2]

    def down_at_first(method, path, body):
        if method == "PUT" and outages and outages.pop():
            raise RefusalError(500, 145028, "Failed to connect")

    stand_in.before = down_at_first
    assert counts(load(griddb, "a,b\n1,1\n1,2\n1,2\n", key=["a", "b"])[0]) == (3, 2, 0, 1)
    assert (outages, firsts(griddb)) == ([], [1, 1])


def test_new_rows_and_late_ties_are_read_once(griddb, db):
    at, later = "2024-01-02T03:04:05.000Z", "2024-01-02T03:04:06.000Z"
    griddb.create("name STRING, at TIMESTAMP", [["b", at], ["future", "9999-01-01T00:00:00.000Z"]], key=True)

    def poll():
        options = {"timestamp_column": "AT", "positions": "state", "batched": True}
        sink = lambda rejects: PostgresWrite(db.url, "t", rejects=rejects)  # noqa: E731
        return run(lambda write: reader(griddb, sink=write, **options), sink)[0]["written"]

    assert poll() == 1
    griddb.put([["a", at], ["c", later]])
    assert (poll(), poll(), db.texts("name")) == (2, 0, ["a", "b", "c"])
