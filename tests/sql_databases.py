"""SQLite files and a real MariaDB, for the tests of SqlWrite and of what is built on it."""

import getpass
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

from connectors import CsvRead, SqlWrite
from connectors.monitor import monitor
from connectors.summary import raise_if_refused
from support import collect, free_port, pipeline, saved_rejects, write
from table_sinks import Job
from transforms import Rejects


def program(name, script):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if found is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"run scripts/{script} first")
    return found


@contextmanager
def serving(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None, command
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            process.kill()


@contextmanager
def running_mariadb():
    """Gives its port. Like many users' servers it speaks latin1 by default, and is not strict."""
    daemon, port = program("mariadbd", "setup-mariadb"), free_port()
    with tempfile.TemporaryDirectory(prefix="beamload-") as folder:
        common = [
            "--no-defaults",
            f"--user={getpass.getuser()}",
            f"--datadir={folder}/data",
            "--innodb-log-file-size=16M",
        ]
        install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        settings = [f"--socket={folder}/socket", "--bind-address=127.0.0.1", f"--port={port}", "--sql-mode="]
        with serving([daemon, *common, *settings, "--innodb-flush-log-at-trx-commit=0"], port):
            yield port


class SqlDatabase:
    def __init__(self, url):
        self.url, self.kind = url, url.partition(":")[0]
        url = url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg:")
        self.engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")

    def run(self, *statements):
        with self.engine.connect() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def rows(self, query="SELECT * FROM t ORDER BY 1"):
        with self.engine.connect() as connection:
            return list(map(tuple, connection.exec_driver_sql(query)))

    def records(self, table="t"):
        """As SQLAlchemy reads them, which is how dbfetch's users do."""
        with self.engine.connect() as connection:
            found = sa.Table(table, sa.MetaData(), autoload_with=connection)
            return [row._asdict() for row in connection.execute(found.select().order_by(*found.primary_key))]

    def types(self, table="t"):
        columns = sa.inspect(self.engine).get_columns(table)
        return {each["name"]: str(each["type"]).partition(" COLLATE")[0] for each in columns}

    def tables(self):
        """All but the ledger."""
        return sorted(set(sa.inspect(self.engine).get_table_names()) - {"_beamload_loads", "_beamload_columns"})

    def load(self, given, *flags, limit=0, table="t", url=None, **options):
        """Load a CSV text or a list of rows. Returns the summary and the saved rejects."""
        sink = SqlWrite(url or self.url, table, rejects=Rejects(limit, "rejects.jsonl"), **options)
        if not flags and "only_new_files" not in options:  # With no runner, which takes most of a small load's time.
            job = Job(sink, given)
            return raise_if_refused(job.publish(job.stage())), saved_rejects()
        with pipeline(*flags) as p:
            rows = p | CsvRead(write("in.csv", given), batched=True, sink=sink)
            summaries = collect((rows | sink).summary)
        return summaries[-1], saved_rejects()


@contextmanager
def new_database(kind, request):
    """An empty one, of the kind sqlite, mariadb or postgresql."""
    if kind == "sqlite":
        yield SqlDatabase(f"sqlite:///{Path('test.db').absolute()}")
    elif kind == "postgresql":
        yield SqlDatabase(request.getfixturevalue("db").url)
    else:
        server, name = f"mysql://root@127.0.0.1:{request.getfixturevalue('mariadb_port')}/", f"t{secrets.token_hex(4)}"
        SqlDatabase(server).run(f"CREATE DATABASE {name}")
        yield SqlDatabase(server + name)
    monitor.clean_up()


MARIADB = pytest.param("mariadb", marks=pytest.mark.xdist_group("mariadb"))
