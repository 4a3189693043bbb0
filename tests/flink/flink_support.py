import json
import os
from pathlib import Path

import pytest

from flink_cluster import INSTALLED

ON_FLINK = [
    pytest.mark.skipif(not INSTALLED and "CI" not in os.environ, reason="run scripts/setup-flink first"),
    pytest.mark.xdist_group("flink"),
]
PLACES = ["--rejects=rejects.jsonl", "--report=report.json"]


def launch(flink, module, *arguments, status=0):
    """The output of a command of the installed package."""
    done = flink.run(flink.python, "-m", f"pipelines.{module}", *arguments)
    assert (done.returncode, "Traceback" in done.stdout) == (status, False), done.stdout[-5000:]
    return done.stdout


def report():
    return json.loads(Path("report.json").read_text())


def assert_each_row_once(db, rows, table="t"):
    assert db.rows(f"SELECT count(*), count(DISTINCT id) FROM {table}") == [(rows, rows)]
    assert not any(name.startswith("_beamload_staging") for name in db.tables())
