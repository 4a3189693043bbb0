"""Dataflow's side of a launch, up to the point where the job would be sent."""

import json
import runpy
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
from google.cloud import secretmanager

from connectors import secrets
from in_process import run_in_process
from pipelines import command
from pipelines.beam_yaml.parameters import SHIPPED, shipped_names
from support import ROOT, write
from template_jobs import JOBS
from transforms import LoadError

SECRET = "gcp:projects/shop/secrets/db/versions/latest"
# With a legal bucket and these flags, Beam looks for no credentials and calls no service.
DATAFLOW = ["--runner=DataflowRunner", "--project=shop", "--region=europe-west1", "--temp_location=gs://shop-temp/t"]
DATAFLOW += ["--no_auth", "--dry_run=true"]
TO_POSTGRES = ["--output=postgresql://loader@db/shop", "--table=t", f"--password={SECRET}"]


@pytest.fixture
def translated(monkeypatch, gs):
    """The jobs that Dataflow's runner has made. The report of one that fails goes to the stand-in."""
    jobs, translate = [], DataflowRunner.run_pipeline

    def noting(runner, *arguments):
        jobs.append((result := translate(runner, *arguments)).job)
        return result

    monkeypatch.setattr(DataflowRunner, "run_pipeline", noting)
    return jobs


def steps_of(job):
    return " ".join(each.unique_name for each in job.proto_pipeline.components.transforms.values())


def test_each_template_has_a_job_here():
    assert sorted(JOBS) == shipped_names()


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("module", ["run", "load"])
def test_each_pipeline_translates(translated, capsys, name, module):
    arguments = [*([name] if module == "run" else []), *JOBS[name], "--report=gs://shop/report.json"]
    assert run_in_process(*arguments, *DATAFLOW, module=module) == 0
    assert capsys.readouterr().out == "The job translates for Dataflow. It was not submitted.\n"
    (job,) = translated
    assert "Report/" in steps_of(job)
    assert "Cap connections" not in steps_of(job)  # The source keeps the cap, so no rows are shuffled.
    assert job.options.get_all_options()["streaming"] == ("--follow" in arguments)


def test_source_package_for_the_workers_holds_all_three_packages(translated, monkeypatch):
    shutil.copytree(ROOT, "source", symlinks=True, ignore=shutil.ignore_patterns(".*", "*.egg-info", "tests", "build"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    setup = f"--setup_file={Path('source/setup.py').absolute()}"
    assert run_in_process("--input=gs://shop/*.csv", *TO_POSTGRES, setup, *DATAFLOW) == 0
    environments = translated[0].proto_pipeline.components.environments.values()
    staged = [each for environment in environments for each in environment.dependencies]
    (package,) = {each.type_payload for each in staged if b"workflow.tar.gz" in each.role_payload}
    with tarfile.open(package[package.index(b"/") :].decode()) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    expected = {"pipelines/run.py", "transforms/rows.py", "io/connectors/sink.py", "pipelines/templates/csv_to_pg.yaml"}
    assert names >= expected | {"requirements.txt"}


def test_flex_launcher_makes_an_appending_job(translated, monkeypatch):
    script = ROOT / "templates/dataflow/main.py"
    monkeypatch.setenv("FLEX_TEMPLATE_PYTHON_PY_FILE", str(script))
    monkeypatch.setenv("BEAMLOAD_TEMPLATE", "csv_to_pg")
    given = ["--input=gs://shop/*.csv", "--allow_empty=true", "--only_new_files=false", *TO_POSTGRES, *DATAFLOW]
    monkeypatch.setattr(sys, "argv", [str(script), *given, "--template_location=gs://shop-temp/launches/job_object"])
    monkeypatch.setattr(command, "run_command", lambda _: sys.exit(run_in_process(*sys.argv[1:], module="run")))
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(script))
    graph = translated[0].proto_pipeline.SerializeToString()
    assert (b'"allow_empty": true' in graph, b"only_new_files" in graph) == (True, False)


def test_secret_manager_reference_is_resolved_by_its_name(monkeypatch):
    def access(request):
        if request != {"name": SECRET.removeprefix("gcp:")}:
            raise PermissionError("denied")
        return secretmanager.AccessSecretVersionResponse(payload={"data": b"hunter2\n"})

    client = SimpleNamespace(access_secret_version=access)
    monkeypatch.setattr(secretmanager, "SecretManagerServiceClient", lambda: client)
    assert secrets.resolve(SECRET) == "hunter2"
    with pytest.raises(LoadError, match=r"secrets/other.*denied.*service account"):
        secrets.resolve(SECRET.replace("/db/", "/other/"))


def test_beams_own_launcher_runs_a_shipped_template(db):
    variables = {"input": write("in.csv", "id\n1\n2,3\n"), "output": db.url, "table": "t"}
    variables |= {"PostgresWrite": {"max_rejects": 1, "only_new_files": True}}
    arguments = [f"--yaml_pipeline_file={SHIPPED}/csv_to_pg.yaml", f"--jinja_variables={json.dumps(variables)}"]
    launcher = [sys.executable, "-m", "apache_beam.yaml.main", "--runner=FnApiRunner"]
    done = subprocess.run([*launcher, *arguments], capture_output=True, text=True)
    assert (done.returncode, db.tables()) == (0, ["t"]), done.stderr
    assert db.rows() == [(1,)]
