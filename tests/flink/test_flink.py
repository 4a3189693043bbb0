"""Jobs on a real Flink: one standing cluster, whose workers have only the installed package."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from flink_support import ON_FLINK, PLACES, assert_each_row_once, launch, report

from connectors.postgres.local import LocalServer
from flink_cluster import EMBEDDED, HOME, STANDING, WORKERS, wait_for
from support import ROOT, counts, numbered_csv, saved_rejects, write

pytestmark = ON_FLINK


def test_readmes_command_runs_a_template_on_an_embedded_flink(server_folder):
    assert re.search(r"^scripts/flink +#", (ROOT / "README.md").read_text(), re.MULTILINE)
    # All is set up already, and must not be installed again under the other tests.
    shutil.copytree(ROOT / "scripts", "scripts")
    for script in ("setup", "setup-flink"):
        write(f"scripts/{script}", "#!/bin/sh\n")
    for name in (".venv", "pipelines", "tests"):
        Path(name).symlink_to(ROOT / name)
    home = server_folder / "flink"
    try:
        environment = os.environ | {"BEAMLOAD_HOME": str(home)}
        done = subprocess.run(["scripts/flink"], capture_output=True, text=True, env=environment, timeout=200)
        assert (done.returncode, done.stderr) == (0, "")
        assert ("Loaded 5 rows into public.example_orders" in done.stdout, "Café table" in done.stdout) == (True, True)
    finally:
        if (home / "server/postmaster.pid").exists():
            LocalServer(home / "server").stop("immediate")


def test_refused_load_has_its_counts_rejects_and_exit_status(flink, db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, note text)")
    write("t.csv", numbered_csv(100_000) + "x,bad\n1,2,3\n7,again\n")
    capped = ["--max_connections=1", "--max_rejects=2"]
    output = launch(flink, "csv_to_pg", "--input=t.csv", f"--output={db.url}", *capped, *PLACES, *STANDING, status=1)
    assert "3 of 100,003 rows were rejected" in output
    assert counts(report()) == (100_003, 0, 3, 0)
    assert [reject["line"] for reject in saved_rejects()] == [100_002, 100_003, 100_004]
    assert flink.rest(f"jobs/{flink.jobs()[-1]['jid']}/exceptions")["exceptionHistory"]["entries"] == []
    assert_each_row_once(db, 0)


def test_workers_mistake_reaches_the_user_as_one_message(flink, db):
    db.run("CREATE TABLE t (a int)")
    arguments = ["--input=" + write("t.csv", "b"), f"--output={db.url}", f"--temp_location={Path.cwd()}/shared"]
    output = launch(flink, "csv_to_pg", *arguments, *STANDING, "--flink_submit_uber_jar", status=1)
    assert re.fullmatch(r'Error: \S+t.csv has columns that public.t lacks: "b".*\nNothing was loaded.\n', output)
    assert [path for path in Path("shared").rglob("*") if path.is_file()] == []


def test_killed_worker_leaves_exactly_the_inputs_rows(flink, db):
    db.run("CREATE TABLE t (id int, note text)")
    write("t.csv", numbered_csv(1_000_000) + "1,2,3\n")
    arguments = ["csv_to_pg", "--input=t.csv", f"--output={db.url}", "--table=t", "--max_rejects=1", *PLACES]
    job = flink.popen(flink.python, "-m", "pipelines.run", *arguments, *STANDING, stdout=subprocess.PIPE, text=True)
    staged = "SELECT count(*) FROM pg_class WHERE relname ^@ '_beamload_staging' AND pg_relation_size(oid) > 5e6"
    wait_for(lambda: db.value(staged))
    for worker in flink.worker_pids():
        os.kill(worker, signal.SIGKILL)
    assert ("Loaded 1,000,000 rows" in job.communicate(timeout=200)[0], job.returncode) == (True, 0)
    assert flink.rest(f"jobs/{flink.jobs()[-1]['jid']}/exceptions")["exceptionHistory"]["entries"]
    assert (counts(report()), len(saved_rejects())) == ((1_000_001, 1_000_000, 1, 0), 1)
    assert_each_row_once(db, 1_000_000)


def test_restarts_in_mid_load_and_after_the_commit_leave_exactly_the_inputs_rows(flink, db):
    db.run("CREATE TABLE existing (id int, note text); CREATE TABLE chunked (LIKE existing)")
    write("t.csv", numbered_csv(20_000) + "1,2,3\n")
    done = flink.run(flink.python, ROOT / "tests/flink/failing_job.py", db.url, *STANDING)
    assert (done.returncode, Path("mid-load").exists(), Path("after the commit").exists()) == (0, True, True), (
        done.stdout
    )
    assert list(map(counts, report())) == [(20_001, 20_000, 1, 0)] * 3
    for table in ("new", "existing", "chunked"):
        assert_each_row_once(db, 20_000, table)
        assert len(saved_rejects(f"{table}.jsonl")) == 1


def test_job_jar_loads_each_file_of_a_growing_folder_once(flink, db):
    arguments = ["csv_to_pg", "--input=in/*.csv", f"--output={db.url}", "--table=t", "--only_new_files", *PLACES]
    jar = Path("job.jar").absolute()
    output = launch(flink, "run", *arguments, *EMBEDDED, *WORKERS, f"--output_executable_path={jar}")
    assert (output, Path("report.json").exists(), db.tables()) == (
        f"Saved the job as {jar}. It has not run.\n",
        False,
        [],
    )
    for name, rows, start in [("a", 30, 0), ("b", 20, 30)]:
        write(f"in/{name}.csv", numbered_csv(rows, start))
        done = flink.run(HOME / "bin/flink", "run", jar)
        assert (done.returncode, counts(report())) == (0, (rows, rows, 0, 0)), done.stdout
        assert_each_row_once(db, start + rows)
