"""One face for each database that has a table sink. To join the shared suite, add a class and name it in KINDS."""

from contextlib import contextmanager

import apache_beam as beam
import pytest
from apache_beam.pvalue import TaggedOutput

from connectors import CsvRead, PostgresWrite
from connectors.monitor import monitor
from connectors.staged.publish import publish
from connectors.staged.writer import Write
from connectors.summary import raise_if_refused
from support import collect, pipeline, saved_rejects, write
from transforms import Rejects
from transforms.rejects import REJECTS

WITH_PROXY = ["postgresql", "vertica", pytest.param("mariadb", marks=pytest.mark.xdist_group("mariadb"))]
KINDS = [*WITH_PROXY, "sqlite"]


class TableDatabase:
    """A subclass has `run`, `query`, `tables` and `sink`, and works on an empty database."""

    port = None  # Of its server, if it has one.
    # What a proxy looks for: the end of a staged piece, and the step that publishes into a table or a new one.
    staging = publishing = creating = None

    def rows(self, columns="*", table="t"):
        found = map(tuple, self.query(f"SELECT {columns} FROM {table}"))
        return sorted(found, key=lambda row: [(value is None, value) for value in row])

    def job(self, given, limit=0, **options):
        return Job(self.sink(rejects=Rejects(limit, "rejects.jsonl"), **options), given)

    def load(self, given, **options):
        """Load a CSV text, or a list of rows or batches, with no runner. Gives the summary and rejects."""
        job = self.job(given, **options)
        return raise_if_refused(job.publish(job.stage())), saved_rejects()

    def load_rows(self, rows, limit=0, **options):
        with pipeline(workers=1) as p:
            sink = self.sink(rejects=Rejects(limit, "rejects.jsonl"), **options)
            summaries = collect((p | beam.Impulse() | beam.FlatMap(lambda _: rows) | sink).summary)
        return summaries[-1], saved_rejects()

    def load_by_pipeline(self, content, *flags, limit=0, **options):
        """Load `content` in many pieces, or else the files in*.csv."""
        if content is not None:
            write("in.csv", content)
        sink = self.sink(rejects=Rejects(limit, "rejects.jsonl"), **options)
        with pipeline(*flags) as p:
            summaries = collect((p | CsvRead("in*.csv", batched=True, sink=sink, chunk_bytes=4000) | sink).summary)
        return summaries[-1], saved_rejects()


class Job:
    """A load whose steps the test takes one at a time. A line of dashes in a CSV text starts another file."""

    def __init__(self, sink, given):
        self.load = sink.new_load(in_process=False)
        if isinstance(given, str):
            paths = [write(f"in{n or ''}.csv", text) for n, text in enumerate(given.split("--\n"))]
            given = [batch for batch, _ in CsvRead(paths).batches()]
        self._elements = given

    def stage(self):
        """One attempt at a bundle that holds everything. Returns what a runner would pass on to publish."""
        writer = Write(self.load, bounded=True)
        try:
            emitted = [each for element in self._elements for each in writer.process(element)]
            emitted += writer.finish_bundle()
        finally:
            writer.teardown()
        rejects, outputs = [], []
        for each in emitted:
            tag, value = (each.tag, each.value) if isinstance(each, TaggedOutput) else (None, each)
            (rejects if tag == REJECTS else outputs).append(getattr(value, "value", value))
        return outputs + self.load.reject_file.write_shard(rejects)

    def publish(self, outputs):
        return publish(self.load, outputs)


class Postgres(TableDatabase):
    staging = {"trigger": b"c\0\0\0\4", "skip": 1}  # noqa: RUF012
    publishing = creating = {"trigger": b"COMMIT", "after": b"(target, load_id, run_id"}  # noqa: RUF012

    def __init__(self, db):
        self._db, self.port, self.run, self.query, self.tables = db, db.port, db.run, db.rows, db.tables

    def sink(self, table="t", port=None, **options):
        return PostgresWrite(self._db.url_for("postgres", port), table, **options)


class Sql(TableDatabase):
    staging = {"trigger": b"COMMIT", "after": b"INSERT INTO _beamload_staging"}  # noqa: RUF012
    publishing = creating = {"trigger": b"COMMIT", "after": b"INSERT INTO _beamload_loads"}  # noqa: RUF012

    def __init__(self, sql):
        self._url, self.run, self.query, self.tables = sql.url, sql.run, sql.rows, sql.tables
        self.port = sql.engine.url.port
        if sql.kind == "mysql":  # The suite's own tables name no character set.
            sql.run("ALTER DATABASE CHARACTER SET utf8mb4")

    def sink(self, table="t", port=None, **options):
        from connectors import SqlWrite

        return SqlWrite(self._url.replace(f":{self.port}/", f":{port or self.port}/"), table, **options)


@contextmanager
def table_database(kind, request):
    if kind == "postgresql":
        yield Postgres(request.getfixturevalue("db"))
    elif kind == "vertica":
        yield request.getfixturevalue("vertica")
    else:
        from sql_databases import new_database

        with new_database(kind, request) as sql:
            yield Sql(sql)
    monitor.clean_up()
