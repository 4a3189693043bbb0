"""The load protocol on a real, embedded Flink. It runs in a network namespace, and reaches PostgreSQL by its socket."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import counts, numbered_csv, saved_rejects, write

HERE = Path(__file__).parent / "flink"
JAR = HERE / "target/job-server.jar"
FLINK = ["--runner=FlinkRunner", "--parallelism=2", "--flink_version=1.20", f"--flink_job_server_jar={JAR}"]
RESTARTS = "restart-strategy.type: fixed-delay\nrestart-strategy.fixed-delay.attempts: 2\n"

pytestmark = pytest.mark.skipif(not JAR.exists() and "CI" not in os.environ, reason="run scripts/setup-flink first")


@pytest.fixture
def url(db, server):
    return server.url.replace("/postgres?", f"/{db.name}?")


def on_flink(*arguments):
    command = [sys.executable, HERE.parent.parent / "scripts/isolated", sys.executable, *arguments, *FLINK]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=200, env=os.environ | {"NO_GCE_CHECK": "true"}
    )


def report():
    return counts(json.loads(Path("report.json").read_text()))


def assert_each_row_once(db, rows):
    assert (db.rows("SELECT count(*), count(DISTINCT id) FROM t"), db.tables()) == ([(rows, rows)], ["t"])


def test_command_gives_the_right_counts_rejects_and_exit_status(db, url):
    db.run("CREATE TABLE t (id int PRIMARY KEY, note text)")
    write("t.csv", numbered_csv(100_000) + "x,bad\nragged\n7,again\n")
    load = [
        "-m",
        "pipelines.csv_to_pg",
        "--input=t.csv",
        f"--output={url}",
        "--report=report.json",
        "--rejects=rejects.jsonl",
    ]
    for options, status, written in [([], 1, 0), (["--max_rejects=3"], 0, 100_000)]:
        done = on_flink(*load, *options)
        assert (done.returncode, report()) == (status, (100_003, written, 3, 0)), done.stderr
        assert [reject["line"] for reject in saved_rejects()] == [100_002, 100_003, 100_004]
        assert "Traceback" not in done.stderr
        assert_each_row_once(db, written)


def test_workers_mistake_reaches_the_user_as_one_message(db, url):
    db.run("CREATE TABLE t (a int)")
    done = on_flink("-m", "pipelines.csv_to_pg", f"--input={write('t.csv', 'b')}", f"--output={url}")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert 't.csv has columns that public.t lacks: "b"' in done.stderr


@pytest.mark.parametrize("moment", ["mid-load", "after the commit"])
@pytest.mark.parametrize(("existing", "style"), [(False, "atomic"), (True, "atomic"), (True, "chunk")])
def test_restart_leaves_exactly_the_inputs_rows(db, url, moment, existing, style):
    if existing:
        db.run("CREATE TABLE t (id int, note text)")
    write("t.csv", numbered_csv(20_000) + "ragged\n")
    write("conf/config.yaml", RESTARTS)
    done = on_flink(HERE / "failing_job.py", moment, url, style, f"--flink_conf_dir={Path('conf').absolute()}")
    assert (done.returncode, Path("failed").exists()) == (0, True), done.stderr[-3000:]
    assert (report(), len(saved_rejects())) == ((20_001, 20_000, 1, 0), 1)
    assert_each_row_once(db, 20_000)
