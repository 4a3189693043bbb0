"""The tables that remember published loads, and what is known of the columns that they created."""

import json
import time
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from connectors.sql.dialect import Dialect
from connectors.staged.destination import Run
from connectors.staged.history import Record
from connectors.staged.shapes import Column
from connectors.summary import Summary
from transforms.batch import FileVersion

_RESTART_SECONDS = 7 * 86_400  # So long, a restarted job can find that it has published.


class Ledger:
    def __init__(self, dialect: Dialect, schema: str | None, target: str) -> None:
        self._target = target
        metadata, options = sa.MetaData(schema), dict(dialect.table_options)
        if options:
            options["mysql_collate"] = "utf8mb4_bin"  # Names and IDs differ by case.
        self._loads = sa.Table(
            "_beamload_loads",
            metadata,
            sa.Column("target", sa.Unicode(128), primary_key=True),
            sa.Column("load_id", sa.Unicode(255), primary_key=True),
            sa.Column("run_id", sa.String(16), nullable=False),
            sa.Column("published_at", sa.Double, nullable=False),
            sa.Column("replaced", sa.Boolean, nullable=False),
            sa.Column("files", sa.Text().with_variant(sa.Text(1 << 30), "mysql")),
            sa.Column("summary", sa.Text().with_variant(sa.Text(1 << 30), "mysql"), nullable=False),
            **options,
        )
        self._columns = sa.Table(
            "_beamload_columns",
            metadata,
            sa.Column("target", sa.Unicode(128), primary_key=True),
            sa.Column("name", sa.Unicode(128), primary_key=True),
            sa.Column("type", sa.Unicode(128), nullable=False),
            sa.Column("inferred", sa.Boolean, nullable=False),
            sa.Column("source", sa.UnicodeText),
            **options,
        )

    def ensure(self, connection: sa.Connection) -> None:
        for table in (self._loads, self._columns):
            ensure(connection, table)

    def find(self, connection: sa.Connection, load_id: str) -> Record | None:
        for row in self._rows(connection, self._loads, self._loads.c.load_id == load_id):
            return Record(load_id, row.run_id, _versions(row.files), json.loads(row.summary))
        return None

    def files(self, connection: sa.Connection) -> dict[str, FileVersion]:
        """By path, the last version that was loaded since the table was last replaced."""
        rows = self._rows(connection, self._loads, ~self._loads.c.replaced, self._loads.c.files.is_not(None))
        ordered = sorted(rows, key=lambda row: row.published_at)
        return {version.path: version for row in ordered for version in _versions(row.files)}

    def add(self, connection: sa.Connection, run: Run, files: Collection[FileVersion], summary: Summary) -> None:
        """The rejected rows themselves stay out of the record."""
        loads, mine = self._loads, self._loads.c.target == self._target
        if run.policy.mode == "replace":
            connection.execute(loads.update().where(mine).values(replaced=True))
        # A feed that is polled each minute would otherwise fill the ledger faster than its table.
        nameless = loads.c.load_id.startswith(loads.c.run_id) & loads.c.files.is_(None)
        connection.execute(loads.delete().where(mine, nameless, loads.c.published_at < time.time() - _RESTART_SECONDS))
        record = {
            "target": self._target,
            "load_id": run.load_id,
            "run_id": run.id,
            "published_at": time.time(),
            "replaced": False,
            "files": json.dumps(list(map(asdict, files))) if files else None,
            "summary": json.dumps(summary | {"first_rejects": []}),
        }
        connection.execute(loads.insert(), record)

    def forget_loads(self, connection: sa.Connection, but: Run) -> None:
        if exists(connection, self._loads):
            loads = self._loads
            others = (loads.c.run_id != but.id) | (loads.c.load_id != but.load_id)
            connection.execute(loads.delete().where(loads.c.target == self._target, others))

    def columns(self, connection: sa.Connection) -> dict[str, tuple[str, bool, str | None]]:
        """By name, the standard type that each column was created for, whether that was inferred, and its source."""
        return {row.name: (row.type, row.inferred, row.source) for row in self._rows(connection, self._columns)}

    def note_columns(self, connection: sa.Connection, columns: Collection[Column], *, whole_table: bool) -> None:
        table = self._columns
        named = sa.true() if whole_table else table.c.name.in_([each.name for each in columns])
        connection.execute(table.delete().where(table.c.target == self._target, named))
        notes = [
            {"name": each.name, "type": each.type.name, "inferred": each.inferred, "source": each.source}
            for each in columns
        ]
        connection.execute(table.insert().values(target=self._target), notes)

    def _rows(self, connection: sa.Connection, table: sa.Table, *conditions: Any) -> list[Any]:
        query = table.select().where(table.c.target == self._target, *conditions)
        return list(connection.execute(query)) if exists(connection, table) else []


def exists(connection: sa.Connection, table: sa.Table) -> bool:
    return sa.inspect(connection).has_table(table.name, table.schema)


def ensure(connection: sa.Connection, table: sa.Table) -> None:
    """Another worker may be creating it too."""
    if not exists(connection, table):
        connection.execute(sa.schema.CreateTable(table, if_not_exists=connection.dialect.name in ("sqlite", "mysql")))


def _versions(files: str | None) -> list[FileVersion]:
    return [FileVersion(**file) for file in json.loads(files or "[]")]
