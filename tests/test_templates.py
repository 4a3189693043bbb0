"""Templates and the YAML provider, on the local runner."""

import json
import re
from pathlib import Path

import pytest
import yaml

import connectors
from connectors.monitor import monitor
from flink_cluster import WORKERS
from in_process import planned, run_in_process
from pipelines import flex
from pipelines.beam_yaml.catalog import NAMES, SINKS, SOURCES, STEPS, settings_of
from pipelines.beam_yaml.parameters import OPTIONS, SHIPPED, Template, shipped_names
from pipelines.runner import Runner
from support import ROOT, collect, counts, examples, run_command, saved_rejects, write
from transforms import LoadError, UsageError

HOSTILE = 'a: "b" #c {{ 7*7 }} \\n *x 😀\u2028'


def run(*arguments):
    """The summary of each sink."""
    job = planned(*arguments)
    pipeline = job.runner.pipeline()
    summaries = [collect(result.summary) for result in job.build(pipeline)]
    try:
        job.runner.run(pipeline, verbose=False)
    finally:
        monitor.stopped.clear()  # A failure sets it, which would stop the next test's workers.
    return [each[-1] for each in summaries]


def job_file(*transforms, kind="chain"):
    return write("job.yaml", yaml.safe_dump({"pipeline": {"type": kind, "transforms": list(transforms)}}))


def step(kind, name=None, input=None, **config):
    return {"type": kind, "config": config} | ({"name": name} if name else {}) | ({"input": input} if input else {})


def test_command_runs_a_template_and_reports(db):
    write("in.csv", "id;day\n1;31/12/2026\n2;never\n")
    given = ["--input=in.csv", f"--output={db.url}", "--table=t", "--types=day:date", "--date_format=%d/%m/%Y"]
    given += ["--rejects=rejects.jsonl", "--report=report.json"]
    for limit, status, written in [(0, 1, 0), (1, 0, 1)]:
        done = run_command(str(SHIPPED / "csv_to_pg.yaml"), *given, f"--max_rejects={limit}", module="run")
        assert (done.returncode, counts(json.loads(Path("report.json").read_text()))) == (status, (2, written, 1, 0))
    assert (db.texts("day"), saved_rejects()[0]["line"]) == (["2026-12-31"], 3)


def test_parameters_stay_text(db):
    name = write(f"{HOSTILE}.csv".replace("*", ""), "id,v\n1,no\n2,null\n")
    table = HOSTILE.replace('"', "")
    run(
        "csv_to_pg", f"--input={name}", f"--output={db.url}", f"--table={table}", f"--constant=c:{HOSTILE}", "--null=no"
    )
    assert db.rows(f'SELECT * FROM "{table}" ORDER BY 1') == [(1, None, HOSTILE), (2, "null", HOSTILE)]


def test_template_loads_only_new_files_and_keeps_the_order_of_new_columns(db):
    arguments = ["csv_to_pg", "--input=in*.csv", f"--output={db.url}", "--table=t", "--only_new_files"]
    for number in (1, 2):
        write(f"in{number}.csv", f"id\n{number}\n")
        assert counts(*run(*arguments, "--constant=z:last", "--constant=a:first")) == (1, 1, 0, 0)
    assert db.rows() == [(1, "last", "first"), (2, "last", "first")]


def test_json_template_flattens_and_makes_points(gis):
    write("in.jsonl", '{"log": {"id": 1, "at": {"lon": 2.5, "lat": 48}}}\n')
    run(
        "json_to_pg", "--input=in.jsonl", f"--output={gis.url}", "--table=t", "--records=log", "--point=p:at_lon,at_lat"
    )
    assert gis.rows("SELECT id, ST_AsEWKT(p) FROM t") == [(1, "SRID=4326;POINT(2.5 48)")]


def test_template_previews(db):
    write("in.csv", "id,v\n1,x\n")
    preview = planned("csv_to_pg", "--input=in.csv", f"--output={db.url}", "--table=t", "--select=v").preview()
    assert (preview.rows, db.tables()) == ([{"v": "x"}], [])


def test_password_stays_out_of_the_graph(db):
    arguments = ["csv_to_pg", f"--input={write('in.csv', 'id')}", "--table=t"]
    job = planned(*arguments, "--output=" + db.url.replace("@", ":hunter2@"))
    job.build(pipeline := job.runner.pipeline())
    assert b"hunter2" not in pipeline.to_runner_api().SerializeToString()
    for output in ("postgresql://me:hunter2@db/shop", "host=db password=hunter2"):
        with pytest.raises(UsageError, match="take the password out"):
            planned(*arguments, f"--output={output}", "--runner=FlinkRunner", "--environment_type=EXTERNAL")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["csv_to_pg", "--input=a"], "csv_to_pg needs --output, --table."),
        (["csv_to_pg", "--tabel=a"], "Unknown option --tabel. Did you mean --table?"),
        (["csv_to_pg", "--records=a"], "csv_to_pg has no parameter --records. It has: --input, --output"),
        (["csv_to_pq"], "There is no file csv_to_pq. The shipped templates are csv_to_pg, "),
    ],
)
def test_wrong_parameter_is_named(arguments, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        planned(*arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# A comment.\npipeline: {{ a b }}", "job.yaml, line 2: expected token"),
        ("# A comment.\npipeline:\n  a: b: c", "job.yaml, line 3: mapping values are not allowed"),
        ("- a", "no `pipeline` key"),
        ('{% include "other.yaml" %}', "includes other.yaml, which does not exist"),
        ("pipeline: {{ shop }}", "job needs --shop."),
        ("pipeline: {transforms: 1}", "job.yaml: "),
        ("pipeline: {transforms: [{type: CsvReed}]}", "missing provider for type CsvReed"),
        ("pipeline: {transforms: [{type: CsvRead}]}", "CsvRead needs the setting patterns."),
        (
            "pipeline: {transforms: [{type: CsvRead, config: {pattern: a}}]}",
            "no setting pattern. Did you mean patterns?",
        ),
        ("pipeline: {transforms: [{type: CsvRead, config: {patterns: a, sink: b}}]}", "`sink` is a transform"),
    ],
)
def test_faulty_template_gets_a_message(text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        run(write("job.yaml", text))


def test_own_variables_become_options(db):
    template = """
        {% set rows = [{"shop": shop, "floor": floor | default(0)}] %}
        pipeline:
          type: chain
          transforms:
            - {type: Create, config: {elements: {{ rows | tojson }}}}
            - {type: PostgresWrite, config: {url: {{ output | tojson }}, table: t}}
    """
    run(write("job.yaml", template), "--shop", "north: 1", f"--output={db.url}")
    assert db.rows("SELECT shop, floor FROM t") == [("north: 1", 0)]


def test_rejects_of_every_step_gate_every_sink(db):
    write("in.csv", "id\n1\nx\n2,3\n")
    file = job_file(
        step("CsvRead", patterns="in.csv"),
        step("Cast", input="CsvRead", types={"id": "bigint"}),
        step("PostgresWrite", "Lenient", "Cast", url=db.url, table="t", max_rejects=2, rejects="rejects.jsonl"),
        step("PostgresWrite", "Strict", "Cast", url=db.url, table="strict", max_rejects=1),
        kind="composite",
    )
    assert sorted(map(counts, run(file))) == [(3, 0, 2, 0), (3, 1, 2, 0)]
    assert (db.tables(), [each["line"] for each in saved_rejects()]) == (["t"], [3, 4])


@pytest.mark.parametrize(("owner", "lines"), [("CsvRead", [4]), ("Good", [3, 4])])
def test_error_output_has_standard_rows(db, owner, lines):
    db.run("CREATE TABLE t (id int)")
    write("in.csv", "id\n1\nx\n2,3\n")
    handling = {owner: {"error_handling": {"output": "bad"}}}
    file = job_file(
        step("CsvRead", patterns="in.csv", **handling.get("CsvRead", {})),
        step("PostgresWrite", "Good", "CsvRead", url=db.url, table="t", **handling.get("Good", {})),
        step("MapToFields", input=f"{owner}.bad", fields={name: name for name in ("line", "msg", "element", "stack")}),
        step("PostgresWrite", "Bad", "MapToFields", url=db.url, table="bad"),
        kind="composite",
    )
    run(file)
    assert (db.rows(), [line for (line,) in db.rows("SELECT line FROM bad ORDER BY 1")]) == ([(1,)], lines)
    assert db.rows("SELECT element, left(msg, 14) FROM bad WHERE line = 4") == [('"2,3"', "in.csv, line 4")]


def test_beams_own_transforms_fit_in_between(db):
    write("in.csv", "id,zip\n1,01\n2,02\nx,03\n")
    file = job_file(
        step("CsvRead", patterns="in.csv"),
        step("ToRows", fields={"id": "integer", "zip": "string"}),
        step("Filter", language="python", keep="id > 1"),
        step("PostgresWrite", url=db.url, table="t", max_rejects=1),
    )
    assert (run(file)[0]["rejected"], db.rows()) == (1, [(2, "02")])


def test_bad_row_that_nothing_receives_fails_the_job():
    write("in.csv", "id\n1,2\n")
    with pytest.raises(LoadError, match=r"in\.csv, line 2.*error_handling"):
        run(job_file(step("CsvRead", patterns="in.csv")))


def test_source_that_names_another_sink_is_refused():
    sink = step("PostgresWrite", url="postgresql://", table="t", only_new_files=True)
    file = job_file(
        step("CsvRead", patterns="in.csv", sink=sink), step("PostgresWrite", url="postgresql://", table="u")
    )
    with pytest.raises(UsageError, match="the very sink that it feeds"):
        run(file)


def test_every_source_step_and_sink_is_provided():
    assert {"CsvRead", "JsonRead", "MakePoint", "FlattenRecords", "PostgresWrite"} < set(NAMES)
    assert all(hasattr(connectors, name) for name in SOURCES + SINKS)
    assert all(map(settings_of, [*SOURCES, *STEPS, *SINKS]))


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_template_has_only_the_loaders_options(name):
    template = Template.read(name)
    assert {"input", "output"} <= set(template.required)
    assert set(template.parameters) <= set(OPTIONS)


def test_template_in_the_docs_runs(db):
    ((_, text),) = examples(ROOT / "docs/templates.md", "yaml")
    write("orders.csv", "id\n1\n")
    for _ in range(2):
        run(write("job.yaml", text), "--input=orders.csv", f"--output={db.url}", "--shop=north", "--mode=replace")
    assert db.rows("TABLE shop_orders") == [(1, "north")]


@pytest.mark.parametrize("name", shipped_names())
def test_flex_metadata_has_the_templates_parameters(name):
    parameters = {each["name"]: each for each in flex.metadata(name)["parameters"]}
    assert set(parameters) == {*Template.read(name).parameters, "report"}
    assert (parameters["input"]["isOptional"], parameters["max_rejects"]["isOptional"]) == (False, True)
    assert all(each["label"] and each["helpText"] for each in parameters.values())


def test_kubernetes_examples_options_are_a_valid_job():
    _, nightly = yaml.safe_load_all((SHIPPED / "flink/kubernetes.yaml").read_text())
    (launcher,) = nightly["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    job = planned(*launcher["args"])
    assert [result.load.table for result in job.build(job.runner.pipeline())] == ["orders"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--runner=FlinkRunner", *WORKERS], "name a place that they all share"),
        (["--runner=FlinkRunner", *WORKERS, "--rejects=bad.csv"], "and not an input"),
        (["--runner=FlinkRunner", "--no_wait_until_finish"], "needs a standing cluster"),
        (["--output_executable_path=job.jar"], "cannot be saved or left running"),
    ],
)
def test_launch_that_could_lose_rejects_or_its_workers_is_refused(capsys, flags, message):
    arguments = ["csv_to_pg", "--input=*.csv", "--output=postgresql://", "--table=t", *flags]
    assert run_in_process(*arguments, module="run") == 2
    assert message in capsys.readouterr().err


def test_file_template_takes_the_format_from_the_name(stand_in):
    to_vertica = ["file_to_vertica", f"--output={stand_in.url}", f"--table={stand_in.schema}.t"]
    run(*to_vertica, "--input=" + write("a.csv", "id;at_x\n1;NA\n"), "--null=NA", "--types=at_x:int")
    run(*to_vertica, "--input=" + write("b.json", '{"all": [{"id": 2, "at": {"x": 3}}]}'), "--records=all")
    assert stand_in.query("SELECT * FROM t ORDER BY 1") == [[1, None], [2, 3]]
    with pytest.raises(UsageError, match="CsvRead has no setting records"):
        run(*to_vertica, "--input=a.csv", "--records=all")


def test_interrupt_does_not_claim_that_a_clusters_job_loaded_nothing(capsys, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "run", interrupted)
    arguments = ["csv_to_pg", "--input=a.csv", "--output=postgresql://", "--table=t", "--rejects=bad.jsonl"]
    assert run_in_process(*arguments, "--runner=FlinkRunner", *WORKERS, module="run") == 3
    assert "The job may be running on the cluster" in capsys.readouterr().err
