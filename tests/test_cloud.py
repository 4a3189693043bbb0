"""Runs tests/cloud, which needs an environment of its own, where nothing but loopback can be reached."""

import os
import subprocess
import sys

import pytest

from in_process import run_in_process
from support import ROOT

CLOUD = ROOT / "tests/cloud/target"


@pytest.mark.skipif(not (CLOUD / "ready").exists() and "CI" not in os.environ, reason="run scripts/setup-cloud first")
def test_object_storage_and_dataflow():
    isolated = [sys.executable, ROOT / "scripts/isolated", CLOUD / "bin/python"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHONDONT"))}
    arguments = ["-m", "pytest", "-n0", "--tb=short", "-p", "no:cacheprovider", ROOT / "tests/cloud"]
    done = subprocess.run([*isolated, *arguments], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr


def test_missing_extra_is_named(capsys, monkeypatch):
    for module in ("boto3.exceptions", "google.api_core.exceptions"):
        monkeypatch.setitem(sys.modules, module, None)
    for place, extra in [("--input=s3://shop/a.csv", "s3"), ("--input=gs://shop/a.csv", "gcp")]:
        assert run_in_process(place, "--table=t") == 2
        assert f"pip install 'beamload[{extra}]'" in capsys.readouterr().err
