"""Chunk commits, load IDs, new files only, and input that never ends."""

import glob
import json
import os
import subprocess
import time
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.transforms.periodicsequence import PeriodicImpulse

from connectors import CsvRead, PostgresWrite
from proxy import Proxy
from support import (
    TWICE,
    collect,
    command,
    counts,
    load_csv,
    load_rows,
    numbered_csv,
    pipeline,
    run_command,
    saved_rejects,
    write,
)
from transforms import LoadError, Rejects, UsageError

CHUNKS = {"commit": "chunk", "read": {"chunk_bytes": 2000}}


@pytest.fixture
def table(db):
    db.run("CREATE TABLE t (id bigint, note text)")


def ids(db):
    return [row[0] for row in db.rows("SELECT id FROM t ORDER BY 1")]


@pytest.mark.usefixtures("table")
def test_chunks_that_run_twice_arrive_once(db):
    summary, rejects = load_csv(db, numbered_csv(200) + "x,y\nragged\n", TWICE, limit=2, **CHUNKS)
    assert (counts(summary), len(rejects), ids(db)) == ((202, 200, 2, 0), 2, list(range(200)))
    assert db.rows("TABLE _beamload_chunks") == []


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("deliver", [False, True], ids=["before", "after"])
def test_connection_lost_at_a_chunks_commit(db, deliver):
    with Proxy(db.port, b"COMMIT", after=b"first_line, last_line", skip=2, deliver=deliver) as proxy:
        summary, _ = load_csv(db, numbered_csv(200), url=db.url_for("postgres", proxy.port), **CHUNKS)
    assert (proxy.cut.is_set(), counts(summary), ids(db)) == (True, (200, 200, 0, 0), list(range(200)))


@pytest.mark.usefixtures("table")
def test_passing_the_limit_keeps_the_chunks_and_a_rerun_resumes(db):
    db.run("ALTER TABLE t ADD CHECK (id <> 150)")
    write("in.csv", numbered_csv(100) + "x,y\n" + numbered_csv(100, 100).partition("\n")[2])
    summary, _ = load_csv(db, raise_on_refusal=False, workers=1, **CHUNKS)
    assert "limit is 0" in summary["error"]
    assert 0 < summary["written"] == len(ids(db)) < 199
    with pytest.raises(LoadError, match="did not finish"):
        load_csv(db, limit=2)
    summary, rejects = load_csv(db, limit=2, commit="chunk", read={"chunk_bytes": 3333})
    assert (counts(summary), [reject["line"] for reject in rejects]) == ((201, 199, 2, 0), [102, 153])
    assert ids(db) == [n for n in range(200) if n != 150]


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("style", ["atomic", "chunk"])
def test_emptying_the_table_starts_an_unfinished_load_over(db, style):
    load_csv(db, numbered_csv(100) + "x,y\n", raise_on_refusal=False, workers=1, **CHUNKS)
    assert ids(db)
    db.run("TRUNCATE t")
    load_csv(db, limit=1, commit=style)
    assert ids(db) == list(range(100))


def test_rerun_with_better_options_loads_the_rows_that_were_rejected(db):
    db.run("CREATE TABLE t (id int, day date)")
    write("in.csv", "id,day\n1,2024-01-02\n2,3/4/2024\n3,2024-01-02\n" + "4,5/6/2024\n" * 5)
    load_csv(db, limit=1, raise_on_refusal=False, workers=1, commit="chunk", read={"chunk_bytes": 40})
    assert ids(db) == [1, 3]
    load_csv(db, commit="chunk", date_format="%d/%m/%Y")
    assert ids(db) == [1, 2, 3, 4, 4, 4, 4, 4]


@pytest.mark.usefixtures("table")
def test_killed_chunk_load_resumes_but_not_with_a_changed_file(db):
    write("t.csv", numbered_csv(600_000))
    options = ["--input=t.csv", f"--output={db.url}", "--commit=chunk", "--report=report.json"]
    job = subprocess.Popen(command(*options))
    while not db.rows("SELECT 1 FROM t LIMIT 1"):
        time.sleep(0.005)
    job.kill()
    job.wait()
    assert db.value("SELECT count(*) FROM t") < 600_000
    stamp = os.stat("t.csv").st_mtime_ns
    os.utime("t.csv")
    assert "has changed since" in run_command(*options).stderr
    os.utime("t.csv", ns=(stamp, stamp))
    assert "resumed" in run_command(*options).stdout
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(600_000, 600_000)]
    assert counts(json.loads(Path("report.json").read_text())) == (600_000, 600_000, 0, 0)


@pytest.mark.usefixtures("table")
def test_partly_loaded_has_its_own_exit_status(db):
    write("t.csv", numbered_csv(50_000) + "x,y\n")
    done = run_command("--input=t.csv", f"--output={db.url}", "--commit=chunk", "--direct_num_workers=1")
    assert (done.returncode, "resume" in done.stderr, 0 < len(ids(db)) < 50_000) == (3, True, True)


def test_chunk_load_into_a_new_table_is_atomic(db):
    summary, _ = load_csv(db, numbered_csv(50), **CHUNKS)
    assert (ids(db), "at once" in summary["notes"][0]) == (list(range(50)), True)


@pytest.mark.usefixtures("table")
def test_chunks_of_own_rows_say_that_they_may_repeat(db):
    summary, _ = load_rows(db, [{"id": 1}], commit="chunk")
    assert (ids(db), "at least once" in summary["notes"][0]) == ([1], True)


@pytest.mark.usefixtures("table")
def test_load_id_is_bound_only_by_a_published_load(db, commit):
    write("in_empty.csv", "")
    with pytest.raises(LoadError, match="rejected"):
        load_csv(db, "id\nx\n", load_id="monday", commit=commit)
    assert counts(load_csv(db, "id\n1\n", load_id="monday", commit=commit)[0]) == (1, 1, 0, 0)
    summary, _ = load_csv(db, "id\n1\n", load_id="monday", commit=commit)
    assert (summary["written"], "published before" in summary["notes"][0]) == (0, True)
    with pytest.raises(LoadError, match="different input"):
        load_csv(db, "id\n2\n", load_id="monday", commit=commit)
    assert ids(db) == [1]
    db.run("DROP TABLE t")
    load_csv(db, load_id="monday", commit=commit)
    assert ids(db) == [2]


def test_nightly_job_loads_each_file_once(db, commit):
    def nightly():
        return counts(load_csv(db, None, TWICE, only_new_files=True, commit=commit, limit=1)[0])

    write("in1.csv", "id,note\n1,a\nragged\n")
    assert [nightly(), nightly()] == [(2, 1, 1, 0), (0, 0, 0, 0)]
    write("in2.csv", "id,note\n2,b\n")
    os.utime("in1.csv", (0, 0))
    assert (nightly(), ids(db)) == ((1, 1, 0, 0), [1, 2])
    write("in2.csv", "id,note\n3,b\n")
    with pytest.raises(LoadError, match=r"in2\.csv has changed"):
        nightly()


def test_replace_forgets_the_files_that_it_replaced(db):
    write("in1.csv", "id\n1\n")
    load_csv(db)
    assert load_csv(db, only_new_files=True)[0]["read"] == 0
    load_rows(db, [{"id": 2}], mode="replace")
    load_csv(db, only_new_files=True)
    assert ids(db) == [1, 2]


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("style", ["atomic", "chunk"])
def test_file_that_another_job_loads_meanwhile_is_not_loaded_again(db, style):
    write("t.csv", "id\n1\n")
    arguments = command("--input=t.csv", f"--output={db.url}")
    sink = PostgresWrite(db.url, "t", only_new_files=True, commit=style)
    with pytest.raises(LoadError, match="Another load"), pipeline() as p:
        (
            p
            | CsvRead("t.csv", batched=True, sink=sink)
            | beam.Map(lambda batch: subprocess.check_call(arguments) or batch)
            | sink
        )
    assert ids(db) == [1]


def test_only_new_files_needs_its_source(db):
    with pytest.raises(UsageError, match="sink="):
        pipeline() | CsvRead("in.csv") | PostgresWrite(db.url, "t", only_new_files=True)


def ticks(p, count=4):
    now = int(time.time())
    return p | PeriodicImpulse(now - count, now, 1) | beam.Map(lambda tick: {"id": round(tick) - now + count})


def test_unbounded_input_commits_each_bundle_and_a_key_makes_it_exactly_once(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY CHECK (id <> 2))")
    with pipeline(TWICE, workers=1) as p:
        result = ticks(p) | PostgresWrite(db.url, "t", mode="upsert", commit="chunk", rejects=Rejects(5, "bad"))
        summaries, rejects = collect(result.summary), collect(result.rejects)
    assert (ids(db), {reject["record"]["id"] for reject in rejects}) == ([0, 1, 3], {"2"})
    assert all(summary["read"] == sum(counts(summary)[1:]) > 0 for summary in summaries)
    assert saved_rejects(glob.glob("bad.*.part")[0])[0]["column"] == "id"


@pytest.mark.parametrize("bad_ids", ["id <> 2", "false"])
def test_unbounded_input_stops_at_the_limit_with_its_rejects_saved(db, bad_ids):
    db.run(f"CREATE TABLE t (id int CHECK ({bad_ids}))")
    with pytest.raises(LoadError, match="passed the limit"), pipeline(workers=1) as p:
        ticks(p) | PostgresWrite(db.url, "t", commit="chunk", rejects=Rejects(0, "bad"))
    assert glob.glob("bad.*.part")


def test_unbounded_input_never_lowers_the_guarantee_unasked(db):
    with pytest.raises(UsageError, match='commit="chunk"'):
        ticks(pipeline()) | PostgresWrite(db.url, "t")


@pytest.mark.parametrize("again", [slice(0, 1), slice(2, 3)], ids=["one line twice", "each line once"])
def test_chunk_load_fails_if_a_line_comes_in_two_batches(db, again):
    db.run("CREATE TABLE t (id bigint, note text)")
    with pipeline() as p:
        batches = p | CsvRead(write("in.csv", numbered_csv(3)), batched=True)
        parts = batches | beam.FlatMap(lambda batch: [batch[:2], batch[again]])
        summaries = collect((parts | PostgresWrite(db.url, "t", commit="chunk", raise_on_refusal=False)).summary)
    assert ("line 2 reached the sink in two batches" in (summaries[-1]["error"] or "")) == (again.start == 0)
