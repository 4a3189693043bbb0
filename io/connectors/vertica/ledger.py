"""The table that remembers published loads.

A record belongs to its target's ID. So a table that was dropped and made again has none, and the record of a new table,
which is committed while that table has a private name, counts from the moment of its renaming.
"""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime

from vertica_python import errors

from connectors.staged.destination import Run
from connectors.staged.history import Record
from connectors.summary import Summary
from connectors.vertica.catalog import table_id
from connectors.vertica.connection import Connection
from connectors.vertica.copy import copy_own_rows
from connectors.vertica.names import TableName, literal
from transforms.batch import FileVersion

_COLUMNS = """
    target_id INT NOT NULL,
    load_number INT NOT NULL,
    load_id VARCHAR(4096) NOT NULL,
    run_id VARCHAR(80) NOT NULL,
    load_mode VARCHAR(80) NOT NULL,
    published_at TIMESTAMPTZ NOT NULL,
    files LONG VARCHAR(16000000) NOT NULL,
    summary LONG VARCHAR(4000000) NOT NULL
"""
_SINCE_LAST_REPLACE = """
    SELECT files FROM {table} WHERE target_id = {target} AND load_number >= (
        SELECT COALESCE(MAX(load_number), 0) FROM {table} WHERE target_id = {target} AND load_mode = 'replace'
    ) ORDER BY load_number
"""


class Ledger:
    def __init__(self, home: TableName) -> None:
        self._table = home.beside("_beamload_loads")

    def ensure(self, connection: Connection) -> None:
        if not self._exists(connection):
            with suppress(errors.DuplicateObject):
                connection.run(f"CREATE TABLE IF NOT EXISTS {self._table.sql} ({_COLUMNS}) ORDER BY target_id")

    def find(self, connection: Connection, target: int | None, load_id: str) -> Record | None:
        if target is None or not self._exists(connection):
            return None
        query = f"SELECT run_id, files, summary FROM {self._table.sql} WHERE target_id = {target} AND load_id = "
        for run_id, files, summary in connection.run(query + literal(load_id)):
            return Record(load_id, run_id, _versions(files), json.loads(summary))
        return None

    def files(self, connection: Connection, target: int | None) -> dict[str, FileVersion]:
        """By path, the last version that was loaded."""
        if target is None or not self._exists(connection):
            return {}
        loads = connection.run(_SINCE_LAST_REPLACE.format(table=self._table.sql, target=target))
        return {version.path: version for (files,) in loads for version in _versions(files)}

    def add(
        self, connection: Connection, target: int, run: Run, files: Collection[FileVersion], summary: Summary
    ) -> None:
        """The caller holds the target's lock. The rejected rows themselves stay out of the record."""
        last = connection.value(f"SELECT MAX(load_number) FROM {self._table.sql} WHERE target_id = {target}") or 0
        described = [json.dumps(list(map(asdict, files))), json.dumps(summary | {"first_rejects": []})]
        record = [target, last + 1, run.load_id, run.id, run.policy.mode, datetime.now(UTC), *described]
        copy_own_rows(connection, self._table, [record])

    def _exists(self, connection: Connection) -> bool:
        return table_id(connection, self._table) is not None


def _versions(files: str) -> list[FileVersion]:
    return [FileVersion(**file) for file in json.loads(files)]
