"""Retries, restarts and races: each row arrives once, or the table stays as it was."""

import glob
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apache_beam as beam
import psycopg
import pytest

from connectors import CsvRead, PostgresWrite, retries
from connectors.monitor import monitor
from connectors.postgres import head_start, staging
from connectors.staged.destination import Publication
from connectors.staged.publish import publish
from connectors.summary import blank_summary
from proxy import Proxy
from support import TWICE, ByHand, Database, counts, load_csv, numbered_csv, pipeline, start_server, write
from transforms import LoadError
from transforms.errors import OutcomeUnknownError
from transforms.tally import Tally

IN_PIECES = {"chunk_bytes": 2000}


@pytest.fixture(params=["new table", "staged", "head start"])
def route(request, db, monkeypatch):
    if request.param != "new table":
        db.run("CREATE TABLE t (id bigint, note text)")
    if request.param == "head start":
        monkeypatch.setattr(head_start, "SMALLEST_PIECE_BYTES", 0)
    return request.param


# The suite of all table sinks has the other routes.
with_head_start = pytest.mark.parametrize("route", ["head start"], indirect=True)


def assert_each_row_once(db, rows):
    assert (db.rows("SELECT id FROM t ORDER BY 1"), db.tables()) == ([(n,) for n in range(rows)], ["t"])


@with_head_start
def test_bundles_that_run_twice_leave_each_row_and_reject_once(db, route):
    summary, rejects = load_csv(db, numbered_csv(200) + "ragged\n", TWICE, limit=1, read=IN_PIECES)
    assert (counts(summary), len(rejects), glob.glob("*.part")) == ((201, 200, 1, 0), 1, [])
    assert_each_row_once(db, 200)


@with_head_start
@pytest.mark.parametrize("deliver", [False, True], ids=["before", "after"])
@pytest.mark.parametrize(
    "moment",
    [{"trigger": b"c\0\0\0\4", "skip": 1}, {"trigger": b"COMMIT", "after": b"(target, load_id, run_id"}],
    ids=["end of a COPY", "publishing commit"],
)
def test_lost_connection_leaves_each_row_once(db, route, moment, deliver):
    with Proxy(db.port, deliver=deliver, **moment) as proxy:
        summary, _ = load_csv(db, numbered_csv(200), read=IN_PIECES, url=db.url_for("postgres", proxy.port))
    assert proxy.cut.is_set()
    assert counts(summary) == (200, 200, 0, 0)
    assert_each_row_once(db, 200)


@with_head_start
def test_unanswered_commit_is_not_called_a_failure(db, route, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE_SECONDS", 0.1)
    proxy = Proxy(db.port, b"COMMIT", after=b"(target, load_id, run_id", deliver=True, stay_down=True)
    with proxy, pytest.raises(OutcomeUnknownError, match="may have been published"):
        load_csv(db, numbered_csv(5), url=db.url_for("postgres", proxy.port))
    assert db.value("SELECT count(*) FROM t") == 5


def test_failed_job_shows_no_row_and_leaves_nothing(db, route):
    def fail_late(batch):
        if "199" in batch["id"].to_pylist():
            raise ValueError("the user's own bug")
        return batch

    write("in.csv", numbered_csv(200))
    with pytest.raises(ValueError, match="own bug"), pipeline() as p:
        p | CsvRead("in.csv", batched=True, **IN_PIECES) | beam.Map(fail_late) | PostgresWrite(db.url, "t")
    assert route == "new table" or db.rows() == []
    monitor.clean_up()  # As when the program exits.
    assert db.tables() == ([] if route == "new table" else ["t"])


def test_head_start_writes_large_loads_without_staging_them(db):
    db.run("CREATE TABLE t (id bigint, note text)")
    with Proxy(db.port, b"_beamload_staging_", after=b"CREATE UNLOGGED") as proxy:
        load_csv(db, numbered_csv(20_000), url=db.url_for("postgres", proxy.port))
    assert not proxy.cut.is_set()
    assert_each_row_once(db, 20_000)


def test_head_start_yields_to_staging_when_the_disk_is_full(db, monkeypatch):
    db.run("CREATE TABLE t (id bigint, note text)")
    monkeypatch.setattr("connectors.staged.spool._BYTES_LEFT_FREE", 1 << 60)
    load_csv(db, numbered_csv(20_000))
    assert_each_row_once(db, 20_000)


def test_lost_spellings_fail_the_load(db):
    job = ByHand(db.url, "a\nTRUE\nmaybe\n")
    receipts = job.stage()
    db.run(f"TRUNCATE {db.tables()[-1]}")
    assert "not all of them are there" in job.publish(receipts)["error"]


def test_crash_keeps_a_published_table_and_fails_a_staged_load(server_folder):
    server = start_server(server_folder / "crashing")
    try:
        with Database(server.port, "postgres") as db:
            load_csv(db, numbered_csv(3))
        job = ByHand(db.url, numbered_csv(3, start=3))
        receipts = job.stage()
        server.stop("immediate")
        server.start()
        assert "not all of them are there" in job.publish(receipts)["error"]
        with Database(server.port, "postgres") as db:
            assert_each_row_once(db, 3)
    finally:
        server.stop("immediate")


@pytest.mark.parametrize(
    "change", ["CREATE TABLE t (a numeric(4,1))", "CREATE TABLE t (a bigint)", "CREATE TABLE t (b text)"]
)
def test_table_that_appears_meanwhile_never_bends_the_staged_values(db, change):
    job = ByHand(db.url, "a\n1.25\n")
    receipts = job.stage()
    db.run(change)
    assert "created or changed during the load" in job.publish(receipts)["error"]
    assert db.rows() == []


def test_retry_that_races_the_first_commit_publishes_once(db):
    job = ByHand(db.url, numbered_csv(3))
    receipts = job.stage()

    def attempt(_):
        with closing(job.load.open()) as session:
            so_far = blank_summary("t")
            return session.publish(Publication(receipts, [], so_far, lambda _: so_far))["written"]

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(attempt, range(2))) == [3, 3]
    assert db.value("SELECT count(*) FROM t") == 3


def test_late_attempt_is_seen_under_a_stricter_default_isolation_level(db):
    db.run(f"ALTER DATABASE {db.name} SET default_transaction_isolation = 'repeatable read'")
    job = ByHand(db.url, numbered_csv(3))
    receipts = job.stage()
    with ThreadPoolExecutor() as pool:
        with db.connection.transaction():
            staging.lock_name(db.connection, "public.t")
            publishing = pool.submit(job.publish, receipts)
            while not db.rows("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"):
                assert not publishing.done()
            job.stage()
        assert publishing.result()["written"] == 3
    assert_each_row_once(db, 3)


def test_writer_frozen_inside_copy_does_not_block_publish(db):
    job = ByHand(db.url, numbered_csv(3))
    receipts = job.stage()
    with closing(psycopg.connect(db.url, application_name=f"beamload {job.load.run.id}")) as frozen:
        frozen.pgconn.exec_(f"COPY {db.tables()[0]} FROM STDIN".encode())
        assert job.publish(receipts)["error"] is None
    assert_each_row_once(db, 3)


def test_lock_on_the_target_fails_the_load_in_bounded_time(db, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c lock_timeout=200ms")
    db.run("CREATE TABLE t (a int)")
    with db.connection.transaction():
        db.run("LOCK t IN SHARE MODE")
        with pytest.raises(LoadError, match="holds a lock"):
            load_csv(db, "a\n1\n")
    assert db.tables() == ["t"]


def test_later_load_drops_staging_only_once_its_lease_has_run_out(db, monkeypatch):
    alive, killed = ByHand(db.url, numbered_csv(3)), ByHand(db.url, numbered_csv(3))
    alive_receipts = alive.stage()
    with monkeypatch.context() as patch:
        patch.setattr(staging, "LEASE_SECONDS", -1)
        killed_receipts = killed.stage()
    load_csv(db, "a\n1\n", table="other")
    assert len(db.tables()) == 2
    assert "outlived its lease" in killed.publish(killed_receipts)["error"]
    assert alive.publish(alive_receipts)["written"] == 3


def test_step_that_loses_a_row_stops_the_load(db):
    job = ByHand(db.url, numbered_csv(3))
    with pytest.raises(LoadError, match="Rows went missing"):
        publish(job.load, [*job.stage(), Tally("write", received=4, passed=3, is_sink=True)])
    assert "t" not in db.tables()


def test_head_start_keeps_small_pieces_that_share_a_statement(db, monkeypatch):
    monkeypatch.setattr(head_start, "SMALLEST_PIECE_BYTES", 0)
    db.run("CREATE TABLE t (id bigint, note text)")
    with Proxy(db.port, b"_beamload_staging_", after=b"CREATE UNLOGGED") as proxy:
        load_csv(db, numbered_csv(400), read=IN_PIECES, url=db.url_for("postgres", proxy.port))
    assert not proxy.cut.is_set()
    assert_each_row_once(db, 400)
