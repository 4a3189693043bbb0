"""The command line, as the person at the terminal meets it."""

import fcntl
import json
import os
import pty
import re
import shlex
import signal
import struct
import subprocess
import termios
import time
from contextlib import suppress
from pathlib import Path

import pytest

from connectors.postgres.local import LocalServer, find_programs
from support import command, counts, numbered_csv, run_command, saved_rejects, write


def report():
    return json.loads(Path("report.json").read_text())


def wait_for(db, query):
    deadline = time.monotonic() + 60
    while not db.value(query):
        assert time.monotonic() < deadline
        db.run("SELECT pg_stat_clear_snapshot(), pg_sleep(0.005)")


def test_load_with_a_summary_and_a_report(db):
    write("orders1.csv", "id;day;zip\n1;31/12/2024;NA\n")
    write("orders2.csv", "zip,id\n12345,2\nragged\n")
    options = ["--null=NA", "--types=zip:text,id:numeric(3,1)", "--date_format=%d/%m/%Y", "--max_rejects=50%"]
    done = run_command("--input=orders*.csv", f"--output={db.url}", "--report=report.json", *options)
    assert (done.returncode, done.stderr) == (0, "")
    assert "3 read, 2 written, 1 rejected, 0 skipped" in done.stdout
    assert "semicolons" in done.stdout
    assert saved_rejects(re.search("rejected rows are in (.*)", done.stdout)[1])[0]["record"] == "ragged"
    assert db.rows("SELECT orders::text FROM orders ORDER BY id") == [("(1.0,2024-12-31,)",), ("(2.0,,12345)",)]
    assert (counts(report()), report()["seconds"] > 0) == ((3, 2, 1, 0), True)


def test_bad_row_loads_nothing_and_says_where(db):
    db.run("CREATE TABLE t (a int)")
    write("t.csv", "a\n1\nx\n")
    done = run_command("--input=t.csv", f"--output={db.url}", "--report=report.json", "--rejects=out/bad.jsonl")
    assert (done.returncode, db.rows(), counts(report())) == (1, [], (2, 0, 1, 0))
    assert 't.csv, line 3, column "a": "x" is not an integer.' in done.stderr
    assert os.listdir("out") == ["bad.jsonl"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--input=missing.csv"], 1, "No file matches missing.csv"),
        (["--input=empty.csv"], 1, "empty.csv is empty"),
        (["--input=t.csv"], 1, 'lacks: "b"'),
        (["--input=t.csv", "--table=nowhere.t"], 1, "no schema"),
        (["--input=t.csv", "--rejects=t.csv/bad.jsonl"], 1, "Cannot write t.csv/bad.jsonl"),
        (["--input=t.csv", "--tabel=t"], 2, "Did you mean --table?"),
        (["--input=t.csv", "--max_rejects=some"], 2, "reject limit"),
        (["--input=t.csv", "--runner=Fast"], 2, "no runner 'Fast'"),
        (["--input=t.csv", "--direct_num_workers=many"], 2, "--direct_num_workers"),
        ([], 2, "--input"),
    ],
)
def test_ordinary_mistake_gets_one_clear_message(db, arguments, status, message):
    db.run("CREATE TABLE t (a int)")
    write("t.csv", "a,b\n1,2\n")
    write("empty.csv", "")
    done = run_command(f"--output={db.url}", "--report=report.json", *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines()) <= 2) == (status, "", True), done.output
    assert message in done.stderr
    assert message in report()["error"]
    assert "while running" not in done.stderr


def test_input_is_never_written_over(db):
    done = run_command(f"--input={write('t.csv', 'a')}", f"--output={db.url}", "--report=./t.csv")
    assert (done.returncode, Path("t.csv").read_text()) == (2, "a")


def test_help_shows_our_options_only():
    text = run_command("--help").stdout
    assert "--max_rejects" in text
    assert "examples:" in text
    assert not re.search("Vertica|--records|--streaming", text)
    assert len(text.splitlines()) < 125


def test_preview_changes_nothing(db):
    write("t.csv", "Id,Price\n1,2\nragged\n" + "2,3\n" * 100 + "3,0.5\n")
    done = run_command("--input=t.csv", f"--output={db.url}", "--preview")
    assert 'CREATE TABLE "public"."t" (\n    "id" bigint,\n    "price" numeric\n);' in done.stdout
    assert re.search(r"^1 +\| 2$", done.stdout, re.MULTILINE)
    assert "t.csv, line 3: The row has 1 field" in done.stdout
    assert (done.returncode, db.rows("SELECT FROM pg_tables WHERE schemaname = 'public'")) == (0, [])


def test_without_an_output_libpq_finds_the_server(db):
    environment = {"PGHOST": "127.0.0.1", "PGPORT": str(db.port), "PGUSER": "postgres", "PGDATABASE": db.name}
    write("t.csv", "a\n1\n")
    assert (run_command("--input=t.csv", env=os.environ | environment).returncode, db.rows()) == (0, [(1,)])


def test_example_and_own_file_go_to_a_private_server(server_folder):
    home = server_folder / "my home"
    environment = os.environ | {"BEAMLOAD_HOME": str(home), "PATH": f"{find_programs()}:{os.environ['PATH']}"}
    try:
        for _ in range(2):
            example = run_command(env=environment)
        assert "Café table" in example.stdout
        query, stop = example.stdout.splitlines()[-2:]
        assert "(5 rows)" in subprocess.check_output(shlex.split(query), text=True)
        write("Mine.csv", "word\nhello\n")
        assert (
            "Loaded 1 row into public.mine" in run_command("--input=Mine.csv", "--output=local", env=environment).stdout
        )
        subprocess.run(shlex.split(stop), check=True, cwd="/")
    finally:
        if (home / "server/postmaster.pid").exists():
            LocalServer(home / "server").stop("immediate")


def test_terminal_gets_a_progress_bar(db):
    write("t.csv", numbered_csv(400_000))
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    job = subprocess.Popen(command("--input=t.csv", f"--output={db.url}"), stderr=terminal, stdout=subprocess.DEVNULL)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while data := os.read(screen, 4096):
            shown += data
    os.close(screen)
    assert job.wait() == 0
    assert re.search(rb"\d+%\|.*rows/s", shown)


@pytest.mark.parametrize("existing", [False, True])
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_changes_nothing_and_leaves_nothing(db, existing, interrupt):
    if existing:
        db.run("CREATE TABLE t (id bigint, note text)")
    write("t.csv", numbered_csv(1_500_000))
    job = subprocess.Popen(
        command("--input=t.csv", f"--output={db.url}"),
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts its background jobs with SIGINT ignored, and the tests may be one.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(db, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'COPY%' AND datname = current_database()")
    job.send_signal(interrupt)
    assert (job.communicate(timeout=20)[1], job.returncode) == ("Error: Stopped.\nNothing was loaded.\n", 1)
    assert (db.tables(), db.rows()) == (["t"], []) if existing else db.tables() == []


def test_failure_of_one_worker_stops_the_other(db):
    write("t.csv", numbered_csv(1_500_000))
    write("a.csv", b"id,note\n1,caf\xe9\n")
    done = run_command("--input=*.csv", "--table=t", f"--output={db.url}", "--report=report.json")
    assert (done.returncode, db.tables()) == (1, [])
    assert "a.csv, line 2: the text is not UTF-8" in done.stderr
    assert report()["read"] < 1_500_000
