"""Every shipped template on the standing Flink, with real servers but for Vertica's stand-in."""

import json
import os
import signal
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from flink_support import ON_FLINK, PLACES, assert_each_row_once, launch, report

import opentsdb_server
from flink_cluster import STANDING, wait_for
from kafka_broker import Broker, needs_kafka
from pipelines.beam_yaml.parameters import Template, shipped_names
from support import counts, numbered_csv, write
from web import Web

needs_opentsdb = pytest.mark.skipif(
    not opentsdb_server.INSTALLED and "CI" not in os.environ, reason="run scripts/setup-opentsdb first"
)
pytestmark = [*ON_FLINK, needs_kafka, needs_opentsdb]
T = 1_700_000_000


@pytest.fixture(scope="module")
def broker(cluster, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        cluster.reach(int(running.address.split(":")[1]))
        yield running


@pytest.fixture(scope="module")
def tsd(cluster, tmp_path_factory):
    with opentsdb_server.OpenTsdb(tmp_path_factory.mktemp("opentsdb")) as running:
        cluster.reach(urlsplit(running.url).port)
        yield running


def file(name, content):
    return str(Path(write(name, content)).absolute())


def messages(start, end):
    return [json.dumps({"id": n}).encode() for n in range(start, end)]


def one_job(variables):
    """The templates side by side, since each job costs ten seconds to start."""
    chains = [
        yaml.safe_load(Template.read(name).render(given))["pipeline"] | {"name": name}
        for name, given in variables.items()
    ]
    return write("job.yaml", yaml.safe_dump({"pipeline": {"transforms": chains}}))


def test_every_bounded_template_runs(flink, gis, stand_in, broker, tsd):
    gis.run("CREATE TABLE source AS SELECT generate_series(1, 4) AS id")
    broker.produce(filled := broker.new_topic(2), messages(0, 5))
    empty, to_postgres = broker.new_topic(), {"output": gis.url}
    with Web() as web:
        web.pages["/feed"] = [{"id": 1, "at": {"x": 2}}]
        for port in (web.server_port, stand_in.port):
            flink.reach(port)
        variables = {
            "csv_to_pg": {"input": file("a.csv", numbered_csv(10)), "table": "csv", **to_postgres},
            "json_to_pg": {"input": file("a.jsonl", '{"x": 1, "y": 2}'), "table": "json", **to_postgres}
            | {"point": {"p": "x,y"}},
            "feed_to_sql": {"input": f"{web.url}/feed", "table": "feed", **to_postgres},
            "file_to_vertica": {"input": file("b.csv", "id\n7\n"), "output": stand_in.url}
            | {"table": f"{stand_in.schema}.t"},
            "file_to_opentsdb": {"input": file("c.csv", f"timestamp,heat,room\n{T},1.5,a\n"), "output": tsd.url}
            | {"metrics": ["heat"], "tags": ["room"]},
            "table_to_kafka": {"input": gis.url, "table": "source", "output": f"kafka://{broker.address}/{empty}"},
            "kafka_to_pg": {"input": f"kafka://{broker.address}/{filled}", "table": "topic", **to_postgres},
        }
        assert sorted(variables) == shipped_names()
        job = one_job(variables)
        launch(flink, "run", job, f"--temp_location={Path.cwd()}", "--report=report.json", *STANDING)
    assert (counts(report()), len(report()["tables"])) == ((23, 23, 0, 0), 7)
    for table, rows in [("csv", 10), ("topic", 5), ("feed", 1)]:
        assert_each_row_once(gis, rows, table)
    assert gis.rows("SELECT ST_AsText(p) FROM json") == [("POINT(1 2)",)]
    assert stand_in.query("SELECT id FROM t") == [[7]]
    assert tsd.read("heat") == {("room=a",): {T * 1000: 1.5}}
    assert sorted(json.loads(each.value())["id"] for each in broker.messages(empty)) == [1, 2, 3, 4]


def test_unbounded_jobs_keep_loading_without_their_launcher_and_after_a_kill(flink, db, broker, tsd):
    db.run("CREATE TABLE t (id int)")
    topic = broker.new_topic(2)
    write("in/0.csv", f"timestamp,load,room\n{T},0,a\n")
    detached = [*STANDING, "--parallelism=1", "--follow", "--poll_seconds=0.5", "--checkpointing_interval=1000"]
    detached.append("--no_wait_until_finish")
    to_postgres = [f"--input=kafka://{broker.address}/{topic}", f"--output={db.url}", "--table=t", *PLACES]
    to_opentsdb = ["--input=in/*.csv", f"--output={tsd.url}", "--metrics=load", "--tags=room", "--rejects=bad.jsonl"]
    for arguments in (["kafka_to_pg", *to_postgres], ["file_to_opentsdb", *to_opentsdb]):
        assert launch(flink, "run", *arguments, *detached) == "Submitted the job. It runs without this command.\n"

    def checkpoints():
        return [flink.rest(f"jobs/{job['jid']}/checkpoints")["counts"] for job in flink.jobs()[-2:]]

    def add_and_await(total):
        broker.produce(topic, messages(total - 10, total))
        write(f"in/{total}.csv", f"timestamp,load,room\n{T + total},{total},a\n")
        wait_for(lambda: db.value("SELECT count(*) FROM t") >= total)
        wait_for(lambda: (T + total) * 1000 in tsd.read("load").get(("room=a",), ()))

    add_and_await(10)
    wait_for(lambda: all(each["completed"] for each in checkpoints()))
    wait_for(lambda: Path("report.json").exists() and '"written": 10,' in Path("report.json").read_text())
    for worker in flink.worker_pids():
        os.kill(worker, signal.SIGKILL)
    add_and_await(20)
    assert [job["state"] for job in flink.jobs()[-2:]] == ["RUNNING", "RUNNING"]
    assert all(each["restored"] for each in checkpoints())
    assert_each_row_once(db, 20)
