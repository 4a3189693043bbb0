"""Following files as they grow and arrive."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from support import command, counts, write
from test_punch import bolt, node, spout


@contextmanager
def following(*arguments, module="load"):
    arguments = command(*arguments, "--follow", "--poll_seconds=0.1", "--report=report.json", module=module)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            yield job
        finally:
            job.kill()


def wait_for(db, job, ids):
    deadline = time.monotonic() + 60
    while (found := [row[0] for row in db.rows()]) != list(ids):
        assert job.poll() is None, job.stdout.read()
        assert time.monotonic() < deadline, found
        time.sleep(0.05)


def append(path, *ids, end="\n"):
    with open(path, "a") as file:
        file.write("\n".join(json.dumps({"id": n}) for n in ids) + end)


def test_appended_lines_load_once_through_restarts_and_rotation(db):
    db.run("CREATE TABLE t (id int)")
    arguments = ["--input=in.jsonl", f"--output={db.url}", "--table=t"]
    with following(*arguments) as job:
        append("in.jsonl", 0, 1, end='\n{"id"')
        wait_for(db, job, range(2))
        append("in.jsonl", end=": 2}")
        wait_for(db, job, range(3))
    append("in.jsonl")
    append("in.jsonl", 3)
    with following(*arguments) as job:
        wait_for(db, job, range(4))
        job.send_signal(signal.SIGSTOP)
        append("in.jsonl", 4)
        os.rename("in.jsonl", "in.jsonl.1")
        append("in.jsonl", 5, 6)
        job.send_signal(signal.SIGCONT)
        wait_for(db, job, range(7))
        job.terminate()
        assert job.wait() == 0, job.stdout.read()
    assert counts(json.loads(Path("report.json").read_text())) == (7, 7, 0, 0)

    write("in.jsonl", '{"id": 5}\n{"id": 7}\n')
    with following(*arguments) as job:
        assert (job.wait(), "has changed since" in job.stdout.read()) == (1, True)


def test_new_csv_files_load_as_they_arrive(db):
    db.run("CREATE TABLE t (id int)")
    write("in/a.csv", "id\n0\n")
    with following("--input=in/*.csv", f"--output={db.url}", "--table=t") as job:
        wait_for(db, job, range(1))
        write("in/b.csv", "id\n1\n2\n")
        wait_for(db, job, range(3))


def test_spout_that_does_not_read_from_the_start(db):
    db.run("CREATE TABLE t (id int)")
    step = node("punchlet_node", "convert", {"flatten": {"root": "log"}}, "in")
    nodes = [spout('{"id": -1}\n', read_file_from_start=False), step, bolt(db, "convert", ["id:cast"])]
    with following(write("topology.json", json.dumps({"dag": nodes})), module="run") as job:
        while not db.rows():
            assert job.poll() is None, job.stdout.read()
            append("a.csv", 1)
            time.sleep(0.2)
    assert set(db.rows()) == {(1,)}
