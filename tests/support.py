"""What the tests share: `connectors.testing`, shorthands for the table `t`, and ways to run a load."""

import json
import re
import shlex
import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import apache_beam as beam

from connectors import CsvRead, PostgresWrite, testing
from connectors.staged.conform import Conformer
from connectors.staged.publish import publish
from connectors.staged.receipts import RowNumbers
from connectors.testing import collect
from transforms import Rejects
from transforms.tally import Tally

ROOT = Path(__file__).parent.parent
TWICE = "--direct_runner_bundle_repeat=1"
pipeline, free_port, start_server = testing.TestPipeline, testing.free_port, testing.start_server


class Database(testing.Database):
    def rows(self, query="SELECT * FROM t ORDER BY 1", *parameters):
        return super().rows(query, *parameters)

    def texts(self, column, order="1"):
        return [row[0] for row in self.rows(f"SELECT {column}::text FROM t ORDER BY {order}")]

    def types(self, table="t"):
        return super().types(table)

    def new_role(self, grants):
        role = f"role_{uuid.uuid4().hex[:8]}"
        self.run(f"CREATE ROLE {role} LOGIN; " + "; ".join(f"GRANT {grant} TO {role}" for grant in grants))
        return role


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def load_csv(db, content=None, *flags, limit=0, read=None, table="t", url=None, workers=2, **options):
    """Load `content`, or else the files in*.csv. Returns the summary and the saved rejects."""
    if content is not None:
        write("in.csv", content)
    rejects = Rejects(limit, "rejects.jsonl")
    with pipeline(*flags, workers=workers) as p:
        sink = PostgresWrite(url or db.url, table, rejects=rejects, **options)
        summaries = collect((p | CsvRead("in*.csv", batched=True, sink=sink, **(read or {})) | sink).summary)
    return summaries[-1], saved_rejects()


def load_rows(db, rows, *flags, limit=0, table="t", **options):
    with pipeline(*flags) as p:
        elements = p | beam.Create(range(len(rows))) | beam.Map(lambda position: rows[position])
        sink = PostgresWrite(db.url, table, rejects=Rejects(limit, "rejects.jsonl"), **options)
        summaries = collect((elements | sink).summary)
    return summaries[-1], saved_rejects()


def saved_rejects(path="rejects.jsonl"):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()] if Path(path).exists() else []


def counts(summary):
    return tuple(summary[count] for count in ("read", "written", "rejected", "skipped"))


def command(*arguments, module="csv_to_pg"):
    return [sys.executable, "-m", f"pipelines.{module}", *arguments]


def run_command(*arguments, module="csv_to_pg", quiet=True, **options):
    done = subprocess.run(command(*arguments, module=module), capture_output=True, text=True, timeout=200, **options)
    done.output = done.stdout + done.stderr
    assert "Traceback" not in done.output, done.output
    assert not quiet or "WARNING" not in done.output, done.output
    return done


def examples(page, language="python|sh"):
    return re.findall(rf"```({language})\n(.*?)```", page.read_text(), re.DOTALL)


def run_example(language, code, addresses=None):
    """Run a block of the docs, with the test's addresses for the made-up ones. Of a shell block, only our commands."""
    for made_up, real in (addresses or {}).items():
        code = code.replace(made_up, real)
    if language == "python":
        subprocess.run([sys.executable, write("example.py", code)], check=True)
        return
    for module, line in re.findall(r"python -m pipelines\.(\w+)(.*)", code.replace("\\\n", "")):
        done = run_command(*shlex.split(line, comments=True), module=module)
        assert done.returncode == 0, done.output


def run_page(name, addresses):
    for language, code in examples(ROOT / "docs" / name):
        run_example(language, code, addresses)


def numbered_csv(rows, start=0):
    """About 110 bytes a row."""
    return "id,note\n" + "".join(f"{n},{'x' * 100}\n" for n in range(start, start + rows))


class ByHand:
    """A load whose steps the test takes one at a time."""

    def __init__(self, url, content, sink=PostgresWrite, **options):
        self.load = sink(url, "t", **options).new_load()
        self._batches = [batch for batch, _ in CsvRead(write("in.csv", content), chunk_bytes=1).batches()]

    def stage(self):
        with closing(self.load.open()) as session:
            conformer, numbers = Conformer(session.describe(), self.load.run.policy, self.load.spelling), RowNumbers()
            return [session.stage(conformer.conform(batch)[0], numbers) for batch in self._batches]

    def publish(self, receipts):
        rows = sum(receipt.rows for receipt in receipts)
        return publish(self.load, [*receipts, Tally("write", rows, rows, is_sink=True)])
