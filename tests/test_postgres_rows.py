"""A user's own rows and batches."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from connectors import CsvRead, PostgresWrite
from support import TWICE, collect, counts, load_rows, pipeline, saved_rejects, write
from transforms import LoadError, Rejects, UsageError


class Order(NamedTuple):
    id: int
    item: str


def test_dicts_rows_named_tuples_and_batches(db):
    batch = pa.record_batch({"item": ["d"], "id": pa.array([4], pa.int8())})
    load_rows(db, [{"id": 1, "item": "a"}, beam.Row(id=2, item="b"), Order(3, "c"), batch, pa.table(batch)])
    assert db.rows("SELECT id, item FROM t ORDER BY 1") == [(1, "a"), (2, "b"), (3, "c"), (4, "d"), (4, "d")]


def test_python_values_get_their_own_types(db):
    values = {
        "boolean": True,
        "bigint": 2**62,
        "double precision": 0.1,
        "numeric": Decimal("1.10"),
        "text": "007",
        "date": date(2024, 2, 29),
        "timestamp without time zone": datetime(2024, 2, 29, 1, 2, 3, 4),
        "timestamp with time zone": datetime(2024, 2, 29, tzinfo=UTC),
        "time without time zone": time(1, 2, 3),
        "interval": timedelta(hours=3, microseconds=1),
        "uuid": UUID(int=7),
        "bytea": b"\0\xff",
        "jsonb": {"a": [1, None, "é"]},
    }
    load_rows(db, [{f"c{n}": value for n, value in enumerate(values.values())}])
    assert (list(db.types().values()), db.rows()) == (list(values), [tuple(values.values())])


@pytest.mark.parametrize("repeats", [1, 300])
def test_mixed_values_and_late_keys_lose_nothing(db, repeats):
    first = {"n": 2**53 + 1, "f": 0.1 + 0.2, "v": 1, "at": datetime(2024, 1, 2)}
    last = {"n": 0.5, "f": 2**70, "v": "x", "at": datetime(2024, 1, 2, tzinfo=UTC), "late": True}
    load_rows(db, [first] * repeats + [last], TWICE)
    assert db.types() == {"n": "numeric", "f": "numeric", "v": "text", "at": "text", "late": "boolean"}
    expected = [(Decimal("0.5"), 2**70, "x", True), *[(2**53 + 1, Decimal("0.30000000000000004"), "1", None)] * repeats]
    assert db.rows("SELECT n, f, v, late FROM t ORDER BY 1") == expected


def test_keys_that_fold_alike_keep_their_own_columns(db):
    load_rows(db, [{"id": 1, "A": "upper"}] * 200 + [{"id": 2, "a": "lower"}])
    assert db.rows("SELECT DISTINCT id, a, a_2 FROM t ORDER BY 1") == [(1, None, "upper"), (2, "lower", None)]


def test_missing_key_takes_the_default_whatever_its_neighbours_hold(db):
    db.run("CREATE TABLE t (id int, status text DEFAULT 'new')")
    load_rows(db, [{"id": 1}, {"id": 2, "status": "paid"}, {"id": 3, "status": None}, {}] * 3)
    assert db.rows("SELECT DISTINCT * FROM t ORDER BY 1") == [(1, "new"), (2, "paid"), (3, None), (None, "new")]


def test_values_are_converted_not_reinterpreted(db):
    db.run("CREATE TABLE t (f float8, i int4, n numeric(4,1), d date)")
    rows = [{"f": 1, "i": "1234", "n": 2, "d": "2024-01-02"}, {"i": 1.5}, {"n": 0.25}, {"d": datetime(2024, 1, 2, 3)}]
    summary, rejects = load_rows(db, rows, limit=3)
    assert (counts(summary), db.rows()) == ((4, 1, 3, 0), [(1.0, 1234, Decimal("2.0"), date(2024, 1, 2))])
    assert {(each["column"], each["line"]) for each in rejects} == {("i", None), ("n", None), ("d", None)}


def test_arrow_types_that_the_encoder_refuses(db):
    columns = {
        "ns": pa.array([1000, 1001], pa.timestamp("ns")),
        "wide": pa.array([Decimal("1" * 50 + ".5")] * 2, pa.decimal256(60, 1)),
        "coded": pa.array(["a", "a"]).dictionary_encode(),
        "nothing": pa.nulls(2),
        "day": pa.array([date(2024, 1, 2)] * 2, pa.date64()),
        "unsigned": pa.array([2**64 - 1] * 2, pa.uint64()),
        "single": pa.array([0.1] * 2, pa.float32()),
    }
    _, (reject,) = load_rows(db, [pa.record_batch(columns)], limit=1)
    assert reject["column"] == "ns"
    moment = datetime(1970, 1, 1, 0, 0, 0, 1)
    assert db.rows() == [(moment, Decimal("1" * 50 + ".5"), "a", None, date(2024, 1, 2), 2**64 - 1, 0.1)]


@pytest.mark.parametrize(("row", "message"), [("text", "Expected dicts"), ({"a": {1}}, "set is not supported")])
def test_what_cannot_be_loaded_is_named(db, row, message):
    with pytest.raises(LoadError, match=message):
        load_rows(db, [row])


def test_no_rows_still_give_a_summary(db):
    db.run("CREATE TABLE t (a int)")
    assert counts(load_rows(db, [])[0]) == (0, 0, 0, 0)


def test_own_steps_between_source_and_sink(db):
    db.run("CREATE TABLE t (id int2)")
    write("in.csv", "id\n1\n2\n3,ragged\n99999\n")
    rejects = Rejects(limit=2)
    with pipeline() as p:
        result = (
            p
            | CsvRead("in.csv", rejects=rejects)
            | beam.Filter(lambda row: row["id"] != 2)
            | beam.Map(lambda row: TimestampedValue(row, row["id"]))
            | beam.WindowInto(FixedWindows(1))
            | PostgresWrite(db.url, "t", rejects=rejects)
        )
        assert_that(result.rejects | beam.Map(lambda reject: reject["record"]), equal_to(["3,ragged", {"id": 99999}]))
        summaries = collect(result.summary)
    assert (counts(summaries[0]), db.rows()) == ((3, 1, 2, 0), [(1,)])
    assert len(saved_rejects(summaries[0]["rejects_path"])) == 2


def test_summary_comes_after_the_commit(db):
    url = db.url

    def count_rows(_):
        import psycopg

        with psycopg.connect(url) as connection:
            return connection.execute("SELECT count(*) FROM t").fetchone()[0]

    with pipeline() as p:
        result = p | beam.Create([{"a": 1}, {"a": 2}]) | PostgresWrite(url, "t")
        assert_that(result.summary | beam.Map(count_rows), equal_to([2]))


def test_bad_row_fails_the_job_by_default_and_is_kept(db):
    db.run("CREATE TABLE t (a int)")
    with pytest.raises(LoadError, match="The rejected rows are in") as caught, pipeline() as p:
        p | beam.Create([{"a": 1}, {"a": "x"}]) | PostgresWrite(db.url, "t")
    assert (
        saved_rejects(str(caught.value).rpartition("are in ")[2].partition(" [")[0])[0]["reason"]
        == '"x" is not an integer.'
    )
    assert db.rows() == []


def test_one_rejects_cannot_serve_two_sinks(db):
    rejects = Rejects()
    rows = pipeline() | beam.Create([{"a": 1}])
    rows | "first" >> PostgresWrite(db.url, "t", rejects=rejects)
    with pytest.raises(UsageError, match="already gone to a sink"):
        rows | "second" >> PostgresWrite(db.url, "u", rejects=rejects)
