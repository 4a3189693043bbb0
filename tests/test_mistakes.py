"""Options and job files that could lose a row, show a secret, hide a failure or end in a traceback."""

import json
import os
from pathlib import Path

import pytest

from connectors.testing import new_database
from flink_cluster import WORKERS
from in_process import planned, run_in_process
from support import write
from transforms import LoadError

SPOUT = {"type": "file_spout", "component": "in", "settings": {"path": "in.txt", "read_file_from_start": True}}
CONNECT = "connector.class=JdbcSourceConnector\nmode=bulk\ntable.whitelist=t\nbootstrap.servers=127.0.0.1:1\n"


@pytest.fixture
def refused(capsys):
    """Runs a command that must end with this status, and gives its message."""

    def run(*arguments, module="load", status=2):
        found, message = run_in_process(*arguments, module=module), capsys.readouterr().err
        assert (found, "Traceback" in message, "hunter2" in message) == (status, False, False), message
        return message

    return run


def graph_of(*arguments):
    job = planned(*arguments)
    job.build(pipeline := job.runner.pipeline())
    return pipeline.to_runner_api().SerializeToString()


def bolt(*after, **settings):
    subscribed = [{"component": each} for each in after]
    return {"type": "postgresql_bolt", "subscribe": subscribed, "settings": {"table": "t", **settings}}


def punchlet(name, **settings):
    return {"type": "punchlet_node", "component": name, "subscribe": [{"component": "in"}], "settings": settings}


def topology(*nodes):
    write("in.txt", "line\n")
    return write("topology.json", json.dumps({"dag": nodes}))


def test_failure_after_the_commit_is_no_success(db, refused):
    steps = [
        {"type": "Create", "config": {"elements": [{"id": 1}]}},
        {"type": "PostgresWrite", "config": {"url": db.url, "table": "t"}},
        {"type": "Cast", "config": {"types": {"table": "bigint"}}},
    ]
    file = write("job.yaml", json.dumps({"pipeline": {"type": "chain", "transforms": steps}}, indent=1))
    assert "The rows are stored, but the job failed" in refused(file, module="run", status=3)
    assert db.rows() == [(1,)]


def test_each_destination_has_its_own_position(server, db, monkeypatch):
    db.run("CREATE TABLE s AS SELECT 1 AS id")

    def written(output):
        copying = [f"--input={db.url}", "--input_table=s", "--incrementing_column=id", "--table=t"]
        assert run_in_process(*copying, f"--output={output}", "--report=report.json") == 0
        return json.loads(Path("report.json").read_text())["written"]

    host = f"postgresql://postgres@127.0.0.1:{db.port}"
    with new_database(server) as other:
        assert [written(f"{host}?dbname={name}") for name in (db.name, other.name)] == [1, 1]
    assert written(f"{host}/{db.name}?connect_timeout=9") == 0
    for folder in (Path("a").absolute(), Path("b").absolute()):
        folder.mkdir()
        monkeypatch.chdir(folder)
        assert written("sqlite:///copy.db") == 1


@pytest.mark.parametrize("address", ["mysql://me:hunter2@127.0.0.1/shop", "host=127.0.0.1 password=hunter2"])
def test_address_that_cannot_be_read_is_not_repeated(refused, address):
    assert "--input names files" in refused(f"--input={address}", "--table=t")


def test_tilde_is_the_home_folder(refused, monkeypatch):
    monkeypatch.setenv("HOME", os.path.abspath("home"))
    refused("--input=missing.csv", "--report=~/report.json", status=1)
    assert Path("home/report.json").exists()


def test_temporary_folder_on_an_unknown_file_system(refused):
    assert "Cannot use --temp_location" in refused("--input=a.csv", "--temp_location=nowhere://a", status=1)


def test_job_file_is_never_written_over(refused):
    file = topology(SPOUT)
    assert "and not an input" in refused(file, f"--report={file}", module="run")
    assert "file_spout" in Path(file).read_text()


@pytest.mark.parametrize(
    ("template", "source", "output"),
    [
        ("csv_to_pg", "topology.json", "host=127.0.0.1 password=hunter2"),
        ("csv_to_pg", "topology.json", "postgresql://127.0.0.1/shop?sslpassword=hunter2"),
        ("feed_to_sql", "http://127.0.0.1/", "mysql://127.0.0.1/shop?password=hunter2"),
        ("table_to_kafka", "postgresql://127.0.0.1/shop?password=hunter2", "kafka://127.0.0.1:1/t"),
    ],
)
def test_template_keeps_any_password_of_an_address_out_of_the_graph(template, source, output):
    topology(SPOUT)
    assert b"hunter2" not in graph_of(template, f"--input={source}", f"--output={output}", "--table=t")


def test_template_does_not_send_an_sqlite_file_to_a_cluster(refused):
    job = ["feed_to_sql", "--input=http://127.0.0.1/", "--output=sqlite:///a.db", "--table=t"]
    assert "cannot share an SQLite file" in refused(*job, "--runner=FlinkRunner", *WORKERS, module="run")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pipeline: {}\noptions: [a]", "must be a mapping"),
        ("pipeline: 2024-13-01", "month must"),
        ("pipeline: {{ 1 / 0 }}", "division by zero"),
        ("pipeline: {type: chain, transforms: []}", "job.yaml: "),
        ("pipeline: {transforms: [{type: CsvRead, config: {patterns: a, columns: [2024]}}]}", "Put text in quotes"),
    ],
)
def test_faulty_template(refused, text, message):
    assert message in refused(write("job.yaml", text), module="run")


def test_two_routes_from_one_file_to_one_table_lose_no_row(db, refused):
    db.run("CREATE TABLE t (route text, log text)")
    routes = [punchlet(name, constant={"name": "route", "value": name}) for name in "ab"]
    address = {"hosts": f"127.0.0.1:{db.port}", "username": "postgres", "database": db.name}
    file = topology(SPOUT, *routes, bolt("a", "b", **address))
    assert "by two routes" in refused(file, module="run")
    assert (run_in_process(file, "--commit=atomic", module="run"), db.rows()) == (0, [("a", "line"), ("b", "line")])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([SPOUT | {"settings": {"path": 5, "read_file_from_start": True}}, bolt("in")], "'path' is wrong"),
        ([SPOUT | {"type": "generator_input", "settings": {"messages": "text"}}, bolt("in")], "'messages' is wrong"),
        ([SPOUT | {"publish": [{"fields": "log"}]}, bolt("in")], "Expected `array`, got `str`"),
        ([SPOUT | {"component": ["in"]}, bolt("in")], "Expected `str`, got `array`"),
        ([SPOUT, bolt("in", column_names=[1])], "'column_names' is wrong"),
        ([SPOUT, punchlet("a", flatten={"root": 5}), bolt("a")], "'flatten' is wrong"),
        ([SPOUT, punchlet("a", rename={"names": "ab"}), bolt("a")], "'rename' is wrong"),
    ],
)
def test_faulty_topology(refused, nodes, message):
    assert message in refused(topology(*nodes), "--preview", module="run")


def test_step_that_a_topology_repeats_is_not_dropped(refused):
    text = Path(topology(SPOUT, punchlet("a", load_time={}, again={}), bolt("a"))).read_text()
    file = write("topology.json", text.replace("again", "load_time"))
    assert "the key 'load_time' twice" in refused(file, "--preview", module="run")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("//127.0.0.1/shop?ssl", "sslmode=verify-full"),
        ("shop", "host=localhost dbname=shop"),
        ("//me:hunter2@127.0.0.1/shop", "user=me"),
    ],
)
def test_connects_address_is_read_as_jdbc_reads_it(monkeypatch, url, expected):
    addresses = []
    monkeypatch.setattr("pipelines.formats.connect.PostgresRead", lambda address, *_, **__: addresses.append(address))
    planned(write("a.properties", f"{CONNECT}connection.url=jdbc:postgresql:{url}"))
    assert (set(expected.split()) <= set(addresses[0].split()), "hunter2" in addresses[0]) == (True, False)


@pytest.mark.parametrize("url", ["//me:hunter2%zz@127.0.0.1/shop", "//[::1/shop?password=hunter2"])
def test_connects_malformed_address_is_not_repeated(refused, url):
    file = write("a.properties", f"{CONNECT}connection.url=jdbc:postgresql:{url}")
    assert "URL is malformed" in refused(file, module="run")


def test_embulks_folder_that_cannot_be_listed_is_not_passed_over(monkeypatch):
    write("data/a.json", "{}")
    write("data/closed/b.json", "{}")
    scandir = os.scandir

    def list_unless_closed(path, *more):  # Permissions do not stop root.
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path, *more)

    monkeypatch.setattr(os, "scandir", list_unless_closed)
    source = "in: {type: file, path_prefix: data, parser: {type: json}}"
    sink = "out: {type: postgresql, host: 127.0.0.1, port: 1, user: me, database: d, table: t, mode: insert}"
    with pytest.raises(LoadError, match="Cannot list data/closed"):
        planned(write("a.yml", f"{source}\n{sink}"))


@pytest.mark.parametrize("flag", ["--direct_num_workers=-1", "--runner=os.path"])
def test_runner_that_cannot_be_is_wrong_usage(refused, flag):
    assert flag.partition("=")[0][2:] in refused(f"--input={write('a.csv', 'a')}", "--output=postgresql://", flag)


@pytest.mark.parametrize(
    ("name", "text"), [("a.yml", "in: !!int x\nout: {}"), ("a.json", "[" * 100_000)], ids=["yml", "json"]
)
def test_job_file_that_its_parser_trips_on_is_wrong_usage(refused, name, text):
    assert name in refused(write(name, text), module="run")
