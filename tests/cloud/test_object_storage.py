import gzip
import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from connectors import files
from in_process import run_in_process
from support import counts, numbered_csv
from transforms import LoadError, UsageError


def load(db, *arguments):
    return run_in_process(f"--output={db.url}", "--table=t", "--no_auth", *arguments)


def test_input_rejects_and_report_live_in_a_bucket(db, bucket):
    bucket.put("in/a [1].csv", numbered_csv(10) + "1,2,3\n")
    bucket.put("in/b.csv.gz", gzip.compress(numbered_csv(10, 10).encode()))
    bucket.put("in/deeper/c.csv", numbered_csv(10))
    places = [f"--input={bucket.url}/in/*", f"--rejects={bucket.url}/bad.jsonl", f"--report={bucket.url}/report.json"]
    assert load(db, *places, "--max_rejects=1", "--only_new_files") == 0
    assert counts(json.loads(bucket.get("report.json"))) == (21, 20, 1, 0)
    reject = json.loads(bucket.get("bad.jsonl"))
    assert (reject["source"], reject["line"]) == (f"{bucket.url}/in/a [1].csv", 12)

    bucket.put("in/d.csv", numbered_csv(5, 20))
    assert load(db, *places, "--only_new_files") == 0
    assert (db.rows("SELECT count(*), count(DISTINCT id) FROM t"), bucket.get("bad.jsonl")) == ([(25, 25)], b"")
    assert [key for key in bucket.keys() if not key.startswith("in/")] == ["bad.jsonl", "report.json"]  # noqa: SIM118


def test_json_and_parquet_are_read_there_too(db, bucket):
    pq.write_table(pa.table({"id": [1]}), parquet := io.BytesIO())
    bucket.put("a.parquet", parquet.getvalue())
    bucket.put("b.jsonl", '{"id": 2}\n')
    assert [load(db, f"--input={bucket.url}/{name}") for name in ("a.parquet", "b.jsonl")] == [0, 0]
    assert db.rows() == [(1,), (2,)]


def test_large_object_is_read_in_ranges(db, s3):
    content = numbered_csv(200_000)
    s3.put("big.csv", content)
    assert load(db, f"--input={s3.url}/big.csv") == 0
    assert db.rows("SELECT count(*), count(DISTINCT id) FROM t") == [(200_000, 200_000)]
    sizes = [int(last) - int(first) + 1 for first, last in (re.findall(r"\d+", each) for each in s3.ranges)]
    # Once to plan the chunks, and once to load them.
    assert max(sizes) <= 4 << 20
    assert sum(sizes) < 3 * len(content)


def test_missing_things_are_named(bucket):
    elsewhere = bucket.url + "-absent"
    with pytest.raises(LoadError, match="No file matches"):
        files.match_files([f"{bucket.url}/none.csv"])
    with pytest.raises(LoadError, match=f"Cannot list {elsewhere}"):
        files.match_files([f"{elsewhere}/*.csv"])
    with pytest.raises(LoadError, match=f"Cannot write {elsewhere}/report.json"):
        files.create(f"{elsewhere}/report.json").close()


@pytest.mark.parametrize(("variable", "value"), [("AWS_PROFILE", "absent"), ("AWS_ENDPOINT_URL", "127.0.0.1:9000")])
def test_mistake_in_the_clients_settings_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    FileSystems.set_options(PipelineOptions([]))
    with pytest.raises(UsageError, match=f"settings for s3:// are wrong: .*{value}"):
        files.match_files(["s3://shop/a.csv"])


def test_object_that_changes_while_it_is_read_is_refused(bucket):
    bucket.put("a.csv", "id\n1\n")
    (file,) = files.match_files([f"{bucket.url}/a.csv"])
    bucket.put("a.csv", "id\n1\n2\n")
    with pytest.raises(LoadError, match="changed while it was being read"):
        file.check_unchanged()
