"""Reading tables and queries, whole or as they grow."""

import json
import threading
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import apache_beam as beam
import psycopg
import pytest

from connectors import PostgresRead, PostgresWrite
from connectors.polling import tables
from connectors.postgres import reading
from kafka_support import following, read_all, run, wait_until
from support import counts, pipeline
from transforms import LoadError, UsageError

TYPES = """
    CREATE TYPE mood AS ENUM ('calm');
    CREATE TABLE s (id integer PRIMARY KEY, note text, price numeric(10,2), ratio real, gift boolean, day date,
        seen timestamptz, clock time, tag uuid, doc jsonb, data bytea, list integer[], feels mood);
    INSERT INTO s VALUES
        (1, E'\\uFEFFa,"b"\\r\\n\\\\.', 1.10, 0.1, true, '2024-02-29', '2024-01-02 03:04:05.678901+05:30', '12:30',
            'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": 1.50}', '\\x00ff', '{1,NULL}', 'calm'),
        (2, '', 'NaN', 'Infinity', false, 'infinity', '-infinity', '24:00', NULL, 'null', '', '{}', NULL);
    INSERT INTO s (id) VALUES (3)
"""


def copy(db, limit=0, flags=(), **options):
    return run(
        lambda sink: PostgresRead(db.url, "s", batched=True, sink=sink, **options),
        lambda rejects: PostgresWrite(db.url, "t", rejects=rejects, raise_on_refusal=False),
        limit,
        *flags,
    )


class Poller:
    """Polls with no pipeline, as a source whose sink delivers everything."""

    def __init__(self, db, **options):
        self._source, self.positions = PostgresRead(db.url, "s", **options)._source, {}

    def __call__(self):
        with closing(self._source.open()) as reader:
            plan = reader.plan(lambda streams: list(map(self.positions.get, streams)), following=False)
            ids = [n for part in plan.parts for found in reader.read(part) for n in found.batch["id"].to_pylist()]
        self.positions |= {advance.stream: json.loads(json.dumps(advance.after)) for advance in plan.advances}
        return ids


def test_table_arrives_in_another_with_its_types_and_values(db):
    db.run(TYPES)
    assert counts(copy(db)[0]) == (3, 3, 0, 0)
    assert db.types() == db.types("s") | {"feels": "text"}
    assert db.texts("t", "id") == [text for (text,) in db.rows("SELECT s::text FROM s ORDER BY id")]


def test_dicts_hold_python_values(db):
    db.run(TYPES)
    first, second, third = read_all(PostgresRead(db.url, query="SELECT * FROM s ORDER BY id -- all of it\n;"))
    assert first == {
        "id": 1,
        "note": '\ufeffa,"b"\r\n\\.',
        "price": Decimal("1.10"),
        "ratio": pytest.approx(0.1),
        "gift": True,
        "day": date(2024, 2, 29),
        "seen": datetime(2024, 1, 1, 21, 34, 5, 678901, UTC),
        "clock": time(12, 30),
        "tag": UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        "doc": {"a": 1.5},
        "data": b"\0\xff",
        "list": "{1,NULL}",
        "feels": "calm",
    }
    assert (second["note"], second["day"], second["data"]) == ("", "infinity", b"")
    assert set(third.values()) == {3, None}


@pytest.mark.parametrize(
    "source",
    [{"table": "s"}, {"table": "s", "split_by": "word"}, {"query": "SELECT * FROM s", "split_by": "word"}],
    ids=["key", "column with NULLs", "query"],
)
def test_ranges_cover_each_row_once(db, monkeypatch, source):
    monkeypatch.setattr(reading, "ROWS_PER_PART", 500)
    db.run("CREATE TABLE s AS SELECT n * n AS id, nullif(n % 50, 0) || '%''' AS word FROM generate_series(1, 3000) n")
    db.run("ALTER TABLE s ADD PRIMARY KEY (id); ANALYZE s")
    batches = [batch for batch, _ in PostgresRead(db.url, **source).batches()]
    assert sorted(n for batch in batches for n in batch["id"].to_pylist()) == [n * n for n in range(1, 3001)]
    assert max(map(len, batches)) < 700


def test_date_that_arrow_cannot_hold_is_a_reject_and_an_empty_table_keeps_its_columns(db):
    db.run("CREATE TABLE s (day date); INSERT INTO s VALUES ('0044-03-15 BC')")
    summary, (reject,) = copy(db, 1)
    assert (counts(summary), reject["record"], db.types()) == ((1, 0, 1, 0), {"day": "0044-03-15 BC"}, {"day": "date"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "absent"}, "There is no table absent"),
        ({"query": "SELECT 1 / (id - 2) FROM s"}, "division by zero"),
        ({"query": "SELECT nextval('numbers')"}, "read-only"),
        ({"table": "s", "incrementing_column": 'id"; --x'}, "There is no column"),
        ({"table": "s", "timestamp_column": "id"}, "has the type integer"),
        ({"table": "s", "timestamp_column": "at"}, 'NULL for "at" would never be read'),
    ],
)
def test_mistakes_are_named(db, options, message):
    db.run("CREATE TABLE s (id integer, at timestamp); INSERT INTO s VALUES (1), (2); CREATE SEQUENCE numbers")
    with pytest.raises(LoadError, match=message):
        list(PostgresRead(db.url, **options).batches())


def test_position_advances_only_after_delivery(db):
    db.run("CREATE TABLE s AS SELECT generate_series(-2, 2) id; CREATE TABLE t (id integer CHECK (id <> 2))")
    options = {"incrementing_column": "id", "positions": "state"}
    assert copy(db, **options)[0]["error"]
    assert not Path("state").exists()
    db.run("DROP TABLE t")
    assert copy(db, **options)[0]["written"] == 5
    db.run("INSERT INTO s VALUES (7)")
    assert copy(db, **options)[0]["written"] == 1
    assert db.texts("id", "id") == ["-1", "-2", "0", "1", "2", "7"]
    (file,) = Path("state").iterdir()
    saved = json.loads(file.read_text())
    assert (saved["format"], saved["position"]) == (1, {"value": "7"})
    file.write_text(json.dumps(saved | {"format": 2}))
    with pytest.raises(LoadError, match="needs a later Beamload"):
        copy(db, **options)
    file.unlink()
    file.mkdir()
    with pytest.raises(LoadError, match="Cannot read the position in state"):
        copy(db, **options)


@pytest.mark.parametrize("by_id", [{}, {"incrementing_column": "id"}], ids=["timestamp", "timestamp+incrementing"])
def test_late_ties_and_updates_come_once(db, by_id):
    db.run("CREATE TABLE s (id integer, at timestamptz, note text)")
    poll = Poller(db, timestamp_column="at", **by_id)
    assert poll() == []
    db.run("INSERT INTO s VALUES (5, '2024-01-02'), (6, '1960-01-01'), (9, now() + '1 hour')")
    assert (poll(), poll()) == ([6, 5], [])
    db.run("INSERT INTO s VALUES (4, '2024-01-02'), (5, '2024-01-02')")
    assert (sorted(poll()), poll()) == ([4, 5], [])
    db.run("UPDATE s SET note = 'new' WHERE id = 4; UPDATE s SET at = '2024-01-03' WHERE id = 6")
    assert (poll(), poll()) == ([4, 6], [])


def test_very_many_ties_are_known_by_their_number(db, monkeypatch):
    monkeypatch.setattr(tables, "MOST_TIES_KNOWN", 2)
    db.run("CREATE TABLE s AS SELECT generate_series(2, 4) id, timestamp '2024-01-02' AS at")
    by_time, by_both = Poller(db, timestamp_column="at"), Poller(db, timestamp_column="at", incrementing_column="id")
    assert (by_time(), by_time(), by_both(), by_both()) == ([2, 3, 4], [], [2, 3, 4], [])
    db.run("INSERT INTO s VALUES (5, '2024-01-02')")
    assert (sorted(by_time()), by_both()) == ([2, 3, 4, 5], [5])
    db.run("INSERT INTO s VALUES (1, '2024-01-02')")
    assert (by_both(), by_both()) == ([1, 2, 3, 4, 5], [])


@pytest.mark.parametrize("cursor", [{"incrementing_column": "id"}, {"timestamp_column": "at"}])
def test_row_that_commits_late_is_not_passed_over(db, monkeypatch, cursor):
    db.run("CREATE TABLE s (id serial, at timestamptz DEFAULT now())")
    reader = db.new_role(["SELECT ON s"])
    db.url, writer_url = db.url_for(reader), db.url
    poll = Poller(db, **cursor)
    with psycopg.connect(writer_url) as slow:
        slow.execute("INSERT INTO s DEFAULT VALUES")
        db.run("INSERT INTO s DEFAULT VALUES")
        with monkeypatch.context() as patch:
            patch.setattr(reading, "WAIT_FOR_WRITERS_SECONDS", 0.1)
            assert poll() == []
        threading.Timer(0.3, slow.commit).start()
        assert poll() == [1, 2]


def test_follower_saves_its_position_for_the_next_job(db):
    db.run("CREATE TABLE s (id integer); CREATE TABLE t (id integer); INSERT INTO s VALUES (1)")
    options = {"incrementing_column": "id", "positions": "state"}

    def build(p):
        sink = PostgresWrite(db.url, "t", commit="chunk")
        p | PostgresRead(db.url, "s", follow=True, poll_seconds=0.05, sink=sink, **options) | sink

    with following(build):
        wait_until(lambda: db.rows() == [(1,)])
        db.run("INSERT INTO s VALUES (2)")
        wait_until(lambda: any('"2"' in path.read_text() for path in Path("state").glob("*.json")))
    assert (copy(db, **options)[0]["read"], db.rows()) == (0, [(1,), (2,)])


def test_follower_refuses_a_shuffle_before_its_sink(db):
    sink = PostgresWrite(db.url, "t", commit="chunk")
    source = PostgresRead(db.url, "s", incrementing_column="id", positions="state", follow=True, sink=sink)
    with pytest.raises(UsageError, match="no shuffle"):
        pipeline(workers=1) | source | beam.Reshuffle() | sink
