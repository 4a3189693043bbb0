"""Faults in mid-load, against a real server: the table ends as it was or exactly right, and nothing is left about."""

import glob
import gzip
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from connectors import CsvRead, PostgresWrite
from connectors.monitor import monitor
from connectors.postgres import head_start, staging
from connectors.postgres.connection import Server
from connectors.staged.conform import Conformer
from connectors.staged.publish import publish
from connectors.staged.receipts import RowNumbers
from connectors.staged.writer import _Writer
from proxy import Proxy
from support import ByHand, Database, command, counts, load_csv, numbered_csv, run_command, start_server, write
from transforms import LoadError

IN_PIECES = {"chunk_bytes": 2000}
END_OF_COPY = b"c\0\0\0\4"
ROUTES = {
    "new table": {},
    "staged": {},
    "head start": {},
    "chunk": {"commit": "chunk"},
    "upsert": {"mode": "upsert"},
    "replace": {"mode": "replace"},
}


def reset(db, route):
    """Returns the rows that the table has now, and those that it keeps."""
    db.run("DROP TABLE IF EXISTS t")
    if route == "new table":
        return None, []
    key = "PRIMARY KEY" if route == "upsert" else ""
    db.run(f"CREATE TABLE t (id bigint {key}, note text); INSERT INTO t VALUES (-1)")
    return [-1], [] if route == "replace" else [-1]


def ids(db):
    return [n for (n,) in db.rows("SELECT id FROM t ORDER BY 1")] if "t" in db.tables() else None


def leftovers(db):
    return [name for name in db.tables() if name != "t"] + glob.glob("*.part")


@pytest.fixture
def route(request, monkeypatch):
    if request.param == "head start":
        monkeypatch.setattr(head_start, "SMALLEST_PIECE_BYTES", 0)
    return request.param


def routes(*names):
    return pytest.mark.parametrize("route", names, indirect=True)


def load_without_a_runner(url, **options):
    """The sink's own writer and publish. A pipeline takes longer to start than this takes in all."""
    load = PostgresWrite(url, "t", **options).new_load(in_process=True)
    with closing(_Writer(load, bounded=True)) as writer:
        batches = [batch for batch, _ in CsvRead("in.csv", chunk_bytes=300).batches()]
        assert [*writer.write(batches), *writer.finish()] == []
        return publish(load, [*writer.receipts, writer.tally])


@routes(*ROUTES)
@pytest.mark.parametrize("moment", [{}, {"deliver": True}, {"answer": True}], ids=["before", "during", "after"])
def test_connection_drops_at_each_commit(db, route, moment):
    write("in.csv", numbered_csv(4))
    for trigger in (b"COMMIT", END_OF_COPY):  # Outside a transaction, the end of a COPY commits it.
        for skip in count():
            _, kept = reset(db, route)
            with Proxy(db.port, trigger, skip=skip, **moment) as proxy:
                summary = load_without_a_runner(db.url_for("postgres", proxy.port), **ROUTES[route])
            assert (summary["error"], counts(summary)) == (None, (4, 4, 0, 0))
            assert ids(db) == [*kept, 0, 1, 2, 3]
            if not proxy.cut.is_set():
                break
        assert (skip > 0, leftovers(db)) == (True, [])


@pytest.fixture(scope="module")
def fragile_server(server_folder):
    server = start_server(server_folder / "fragile")
    yield server
    server.stop("immediate")


@routes("new table", "staged", "head start", "chunk")
@pytest.mark.parametrize("stop", ["fast", "immediate"], ids=["restart", "crash"])
def test_server_goes_down_in_mid_load(fragile_server, route, stop):
    server = fragile_server
    with Database(server.port, "postgres") as db:
        before, kept = reset(db, route)
    options = {"read": IN_PIECES, "raise_on_refusal": False, **ROUTES[route]}

    def go_down():
        server.stop(stop)
        pool.submit(server.start)

    with ThreadPoolExecutor() as pool, Proxy(server.port, END_OF_COPY, skip=5, meanwhile=go_down) as proxy:
        try:
            error = load_csv(db, numbered_csv(200), url=db.url_for("postgres", proxy.port), **options)[0]["error"]
        except LoadError as raised:
            error = str(raised)
            monitor.clean_up()
    with Database(server.port, "postgres") as db:
        assert (ids(db), leftovers(db)) == (before if error else [*kept, *range(200)], [])
    # Staging into an existing table is unlogged. For a new one, a crash may or may not lose the last commits.
    if (stop, route) != ("immediate", "new table"):
        assert bool(error) == ((stop, route) == ("immediate", "staged")), error
    assert not error or "may have crashed" in error


@contextmanager
def started(*arguments):
    job = subprocess.Popen(
        command("--input=in.csv", "--table=t", *arguments),
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        # A shell starts its background jobs with SIGINT ignored, and the tests may be one.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with job:
        try:
            yield job
        finally:
            job.kill()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def sessions(db, condition="true"):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name ~ 'beamload'"
    return db.value(f"{query} AND {condition}")


def kill_at(db, trigger, *arguments, **moment):
    def kill():
        job.kill()
        job.wait()

    with Proxy(db.port, trigger, meanwhile=kill, **moment) as proxy:
        with started(f"--output={db.url_for('postgres', proxy.port)}", "--direct_num_workers=1", *arguments) as job:
            assert proxy.cut.wait(60)
            assert job.wait() == -signal.SIGKILL
        wait_until(lambda: not sessions(db))


def test_killed_loads_leave_no_pile_and_a_changed_file_then_loads(db):
    write("in.csv", numbered_csv(50_000).replace("\n1,", "\nragged\n1,"))
    for _ in range(2):
        kill_at(db, END_OF_COPY, "--rejects=rejects.jsonl", "--max_rejects=1", skip=1)
        runs = {name.split("_")[3] for name in db.tables()}
        assert (ids(db), len(runs)) == (None, 1)
    assert glob.glob("*.part")
    load_csv(db, numbered_csv(3))
    assert (ids(db), leftovers(db)) == ([0, 1, 2], [])


def test_load_killed_as_it_commits_is_not_repeated_under_its_id(db):
    reset(db, "staged")
    write("in.csv", numbered_csv(3))
    kill_at(db, b"COMMIT", "--load_id=night", after=b"(target, load_id, run_id", deliver=True)
    assert "published before" in load_csv(db, load_id="night")[0]["notes"][0]
    with pytest.raises(LoadError, match="different input"):
        load_csv(db, numbered_csv(4), load_id="night")
    assert (ids(db), leftovers(db)) == ([-1, 0, 1, 2], [])


def test_killed_chunk_load_resumes_with_the_same_file_only(db):
    reset(db, "chunk")
    write("in.csv", numbered_csv(50_000))
    kill_at(db, END_OF_COPY, "--commit=chunk", skip=1)
    partial = ids(db)
    assert 1 < len(partial) < 50_000
    os.rename("in.csv", "original")
    with pytest.raises(LoadError, match="has changed since"):
        load_csv(db, numbered_csv(5), commit="chunk")
    assert ids(db) == partial
    os.rename("original", "in.csv")
    load_csv(db, commit="chunk")
    assert ids(db) == list(range(-1, 50_000))


@pytest.mark.parametrize(("interrupt", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -signal.SIGKILL)])
def test_load_that_waits_for_a_lock_can_be_stopped_and_its_session_ends(db, interrupt, status):
    reset(db, "staged")
    write("in.csv", numbered_csv(3))
    with Database(db.port, db.name) as holder, started(f"--output={db.url}") as job:
        holder.run("BEGIN; LOCK t IN SHARE MODE")
        wait_until(lambda: sessions(db, "wait_event = 'relation'"))
        job.send_signal(interrupt)
        assert job.wait(20) == status
        wait_until(lambda: not sessions(db))
    load_csv(db)
    assert (ids(db), leftovers(db)) == ([-1, 0, 1, 2], [])


@routes("head start", "chunk")
def test_lock_on_the_target_ends_every_route(db, route, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c lock_timeout=100ms")
    reset(db, route)
    with db.connection.transaction():
        db.run("LOCK t")
        with pytest.raises(LoadError, match="holds a lock"):
            load_csv(db, numbered_csv(3), **ROUTES[route])
    monitor.clean_up()
    assert (ids(db), leftovers(db)) == ([-1], [])


@routes("new table", "staged", "head start", "upsert", "replace")
def test_two_loads_at_once(db, route):
    _, kept = reset(db, route)
    write("in.csv", numbered_csv(20))
    with ThreadPoolExecutor() as pool:
        summaries = list(pool.map(lambda _: load_without_a_runner(db.url, **ROUTES[route]), range(2)))
    assert [summary["error"] for summary in summaries] == [None, None]
    times = 1 if route in ("upsert", "replace") else 2
    assert (ids(db), leftovers(db)) == (sorted([*kept, *range(20)] + [*range(20)] * (times - 1)), [])


def test_working_load_renews_its_lease(db, monkeypatch):
    job = ByHand(db.url, numbered_csv(2))
    with closing(job.load.open()) as session:
        conformer, numbers = Conformer(session.describe(), job.load.run.policy, job.load.spelling), RowNumbers()
        first, second = (conformer.conform(batch)[0] for batch, _ in CsvRead("in.csv", chunk_bytes=1).batches())
        with monkeypatch.context() as patch:
            patch.setattr(staging, "LEASE_SECONDS", -1)
            receipts = [session.stage(first, numbers)]
        monkeypatch.setattr(staging, "_RENEWAL_SECONDS", 0)
        receipts.append(session.stage(second, numbers))
    load_csv(db, "a\n1\n", table="other")
    assert job.publish(receipts)["written"] == 2


def test_staging_of_a_living_process_is_left_alone(db):
    write("in.csv", numbered_csv(3))
    other_loads = []

    def load_another():
        other_loads.append(run_command("--input=in.csv", f"--output={db.url}", "--table=other").returncode)

    with Proxy(db.port, b"SET LOCAL synchronous_commit", meanwhile=load_another) as proxy:
        load_csv(db, url=db.url_for("postgres", proxy.port))
    assert (other_loads, ids(db)) == ([0], [0, 1, 2])


def test_connections_have_keepalives_unless_the_url_says_otherwise(db):
    with closing(Server.at(f"{db.url}?keepalives_idle=7").connect("test")) as connection:
        parameters = connection.info.get_parameters()
    assert (parameters["keepalives_idle"], parameters["tcp_user_timeout"]) == ("7", "180000")


def test_piece_that_arrives_after_the_clean_up_stages_nothing(db):
    job = ByHand(db.url, numbered_csv(1))
    job.load = replace(job.load, run=replace(job.load.run, in_process=True))
    job.load.discard()
    with pytest.raises(LoadError, match="called off"):
        job.stage()
    assert db.tables() == []


@pytest.mark.parametrize("obstacle", ["a folder", "a full disk"])
def test_rejects_that_cannot_be_saved_stop_the_load(db, obstacle):
    reset(db, "staged")
    Path("rejects.jsonl").mkdir() if obstacle == "a folder" else Path("rejects.jsonl").symlink_to("/dev/full")
    with pytest.raises(LoadError, match=r"Nothing was loaded\. Cannot write rejects\.jsonl"):
        load_csv(db, numbered_csv(3) + "x,y\n", limit=1)
    assert (ids(db), leftovers(db)) == ([-1], [])


@routes("new table", "head start")
@pytest.mark.parametrize("damage", ["cut gzip", "open quote"])
def test_damaged_end_of_a_file_loads_nothing(db, route, damage):
    before, _ = reset(db, route)
    content = numbered_csv(50_000).encode()
    if damage == "cut gzip":
        write("in.csv.gz", gzip.compress(content, 1)[:-20])
    else:
        write("in.csv", content + b'7,"open\n8,x\n')
    done = run_command("--input=in.csv*", f"--output={db.url}", "--table=t", "--max_rejects=100%")
    assert ("Cannot read in.csv.gz" if damage == "cut gzip" else "line 50002: a quote is never closed") in done.stderr
    assert (done.returncode, ids(db), leftovers(db)) == (1, before, [])


@routes("new table", "head start", "chunk")
def test_file_that_is_rewritten_in_mid_load_gives_none_of_its_new_rows(db, route):
    before, _ = reset(db, route)
    write("in.csv", numbered_csv(200, start=1000))

    def rewrite():
        Path("next").write_text(numbered_csv(200, start=5000))
        os.utime("next", (0, 0))
        os.rename("next", "in.csv")

    with Proxy(db.port, END_OF_COPY, meanwhile=rewrite) as proxy:
        with pytest.raises(LoadError, match="changed while"):
            load_csv(db, read=IN_PIECES, url=db.url_for("postgres", proxy.port), workers=1, **ROUTES[route])
        monitor.clean_up()
    assert max(ids(db)) < 5000 if route == "chunk" else ids(db) == before
    assert leftovers(db) == []
