"""What sinks do for clusters, as far as the local runner can show it."""

import json
from pathlib import Path
from types import SimpleNamespace

import apache_beam as beam
import pytest
from apache_beam.metrics.metric import Lineage, MetricsFilter
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from connectors import CsvRead, PostgresWrite
from connectors.lanes import is_capped
from connectors.reject_files import RejectFile, Shard
from pipelines.handover import Remote
from support import TWICE, collect, counts, load_csv, numbered_csv, pipeline, saved_rejects, write
from transforms import LoadError, Rejects, UsageError

SAVED = "--output_executable_path=job.jar"
# Each row notes how many of the load's sessions there are as it arrives.
WATCHED = """CREATE FUNCTION sessions() RETURNS bigint LANGUAGE sql AS $$
        SELECT pg_sleep(0.005), pg_stat_clear_snapshot();
        SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name ^@ 'beamload'
    $$; CREATE TABLE t (id int, note text, sessions bigint DEFAULT sessions())"""


@pytest.mark.parametrize("cap", [2, 32])
def test_many_workers_keep_within_the_connection_cap(db, cap):
    db.run(WATCHED)
    with pipeline(f"--max_connections={cap}", workers=8) as p:
        rows = p | beam.Create(range(160)) | beam.Map(lambda n: {"id": n})
        rows | PostgresWrite(db.url, "t", commit="chunk")
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(160, 160)]
    assert (db.value("SELECT max(sessions) FROM t") <= 2) == (cap == 2)


def test_capped_load_accounts_for_every_row_when_bundles_run_twice(db):
    content = numbered_csv(500) + "ragged\n"
    flags = ["--max_connections=2", TWICE]
    summary, rejects = load_csv(db, content, *flags, limit=1, read={"chunk_bytes": 2000}, workers=4)
    assert (counts(summary), [reject["line"] for reject in rejects]) == ((501, 500, 1, 0), [502])
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(500, 500)]


def test_rows_are_shuffled_for_the_cap_only_if_their_source_did_not_keep_it():
    p = pipeline("--max_connections=2", workers=4)
    parts = p | beam.Create([1]) | PostgresWrite("postgresql://", "t").spread() | beam.Map(str)
    assert is_capped(parts)
    assert not is_capped(parts | beam.Reshuffle())


def test_sink_reports_metrics_and_lineage(db):
    write("in.csv", "id\n1\n2\n3,4\n")
    p = pipeline()
    sink = PostgresWrite(db.url, "public.t", rejects=Rejects(1))
    p | CsvRead("in.csv", batched=True, sink=sink) | sink
    metrics = p.run().metrics()
    counters = metrics.query(MetricsFilter().with_namespace("beamload"))["counters"]
    expected = {"rows_received": 2, "rows_read": 3, "rows_written": 2, "rows_rejected": 1, "rows_skipped": 0}
    assert {each.key.metric.name: each.committed for each in counters} == expected
    assert Lineage.query(metrics, Lineage.SINK) == {f"postgresql:`127.0.0.1:{db.port}`.{db.name}.public.t"}


def test_display_data_has_the_settings_and_no_secret():
    sink = PostgresWrite("postgresql://me:hunter2@db/shop", "t", mode="upsert", key=["a", "b"], password="env:HIDDEN")
    shown = {item.key: item.value for item in beam.transforms.display.DisplayData.create_from(sink).items}
    assert shown.items() >= {"table": "t", "mode": "upsert", "key": "a, b", "max_rejects": "0"}.items()
    assert "hunter2" not in str(shown)
    assert "HIDDEN" not in str(shown)


def saved_job(db, **options):
    """A function that runs one frozen graph again, as Flink does with a job jar."""
    p = pipeline(SAVED)
    sink = PostgresWrite(db.url, "t", rejects=Rejects(1, "rejects.jsonl"), **options)
    summaries = collect((p | CsvRead("in*.csv", batched=True, sink=sink) | sink).summary)
    frozen = p.to_runner_api(default_environment=FnApiRunner()._default_environment).SerializeToString()

    def run():
        FnApiRunner().run_via_runner_api(type(p.to_runner_api()).FromString(frozen), p.options)
        return counts(summaries[-1])

    return run


def test_saved_job_appends_each_file_once(db):
    run = saved_job(db, only_new_files=True)
    write("in1.csv", "id\n1\n")
    assert run() == (1, 1, 0, 0)
    write("in2.csv", "id\n2\n3,4\n")
    assert (run(), run()) == ((2, 1, 1, 0), (0, 0, 0, 0))
    assert (db.rows(), db.tables(), len(saved_rejects())) == ([(1,), (2,)], ["t"], 1)


def test_saved_job_replaces_in_every_run(db):
    run = saved_job(db, mode="replace")
    for number in (1, 2):
        write("in.csv", f"id\n{number}\n")
        assert (run(), db.rows()) == ((1, 1, 0, 0), [(number,)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "could append its rows twice"),
        ({"mode": "replace", "load_id": "a"}, "not --load_id"),
        ({"mode": "skip_existing", "commit": "chunk"}, "or --commit=chunk"),
        ({"mode": "replace", "rejects": None}, "Name one with --rejects"),
    ],
)
def test_saved_job_that_could_go_wrong_is_refused(options, message):
    sink = PostgresWrite("postgresql://", "t", **{"rejects": Rejects(0, "rejects.jsonl")} | options)
    with pytest.raises(UsageError, match=message):
        pipeline(SAVED) | beam.Create([{"id": 1}]) | sink


def test_job_that_nobody_waits_for_reports_a_refusal_and_then_fails(db):
    p = pipeline()
    sink = PostgresWrite(db.url, "t", rejects=Rejects(0, "rejects.jsonl"), raise_on_refusal=False)
    result = p | CsvRead(write("in.csv", "id\n1\n2,3\n"), batched=True, sink=sink) | sink
    Remote([result], "report.json", SimpleNamespace(options=p.options, saved_as=None, instead_of_waiting="Submitted."))
    with pytest.raises(Exception, match="Nothing was loaded"):
        p.run()
    assert counts(json.loads(Path("report.json").read_text())) == (2, 0, 1, 0)


def test_rejects_that_another_worker_kept_to_itself_stop_the_load():
    file = RejectFile(write("rejects.jsonl", ""), "run", is_named=True)
    with pytest.raises(LoadError, match="All workers must share it"):
        file.join([Shard("elsewhere.part", rows=1, size=50)])
