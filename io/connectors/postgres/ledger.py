"""The tables that remember loads: those that were published, and the chunks of those that are unfinished.

Their rows belong to the target's identity, so a table that was dropped and made again has none.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from psycopg import sql
from psycopg.types.json import Json, Jsonb

from connectors.files import has_only_grown, is_growing
from connectors.postgres.catalog import TableName, value
from connectors.postgres.connection import Connection
from connectors.postgres.staging import lock_name
from connectors.staged.chunk_commits import pack_lines, unpack_lines
from connectors.staged.destination import Run
from connectors.staged.history import Record
from connectors.summary import Summary
from transforms.batch import FileVersion
from transforms.errors import LoadError

_LOADS = """
    number bigint GENERATED ALWAYS AS IDENTITY,
    target regclass NOT NULL,
    load_id text NOT NULL,
    run_id text NOT NULL,
    mode text NOT NULL,
    published_at timestamptz NOT NULL DEFAULT now(),
    files jsonb NOT NULL,
    summary json NOT NULL,
    PRIMARY KEY (target, load_id)
"""
_CHUNKS = """
    number bigint GENERATED ALWAYS AS IDENTITY,
    target regclass NOT NULL,
    path text NOT NULL,
    run_id text NOT NULL,
    file jsonb NOT NULL,
    first_line bigint NOT NULL,
    last_line bigint NOT NULL,
    lines bytea NOT NULL,
    skipped bigint NOT NULL,
    PRIMARY KEY (target, path, last_line, number)
"""
# Every role that loads into the schema needs these tables, whichever created them. Each sees its own targets' rows.
_CREATE = """
    CREATE TABLE {table} ({columns});
    COMMENT ON TABLE {table} IS 'Kept by Beamload, format 1';
    ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
    CREATE POLICY loaders ON {table} USING (has_any_column_privilege(target, 'INSERT'));
    GRANT SELECT, INSERT, DELETE ON {table} TO PUBLIC
"""
_SINCE_LAST_REPLACE = """
    FROM {table}, jsonb_array_elements(files) AS each (file) WHERE target = {target} AND number >= (
        SELECT coalesce(max(number), 0) FROM {table} WHERE target = {target} AND mode = 'replace'
    )
"""


class Book:
    def __init__(self, table: TableName, columns: str, target: TableName) -> None:
        self.table = table
        self._columns = columns
        self._target = target

    def exists(self, connection: Connection) -> bool:
        query = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = %s AND tablename = %s)"
        return bool(value(connection, query, self.table.schema, self.table.name))

    def ensure(self, connection: Connection) -> bool:
        """Whether the table exists now. It may not if this role cannot create it."""
        if self.exists(connection):
            return True
        if not value(connection, "SELECT has_schema_privilege(%s, 'CREATE')", self.table.schema):
            return False
        with connection.transaction():
            lock_name(connection, self.table)
            if not self.exists(connection):
                connection.execute(sql.SQL(_CREATE).format(table=self.table.sql, columns=sql.SQL(self._columns)))
        return True

    def _query(self, text: str, *values: object) -> sql.Composed:
        target = sql.SQL("to_regclass({})").format(self._target.sql.as_string())
        return sql.SQL(text).format(*values, table=self.table.sql, target=target)


class Loads(Book):
    def __init__(self, home: TableName, target: TableName) -> None:
        super().__init__(home.beside("_beamload_loads"), _LOADS, target)

    def find(self, connection: Connection, load_id: str) -> Record | None:
        query = self._query(
            "SELECT run_id, files, summary FROM {table} WHERE target = {target} AND load_id = {0}", load_id
        )
        found = connection.execute(query).fetchone() if self.exists(connection) else None
        return Record(load_id, found[0], [FileVersion(**file) for file in found[1]], found[2]) if found else None

    def files(self, connection: Connection, path: str | None = None) -> dict[str, FileVersion]:
        """By path, the last version that was loaded."""
        query = self._query(
            f"SELECT file {_SINCE_LAST_REPLACE} AND files @> {{0}} ORDER BY number",
            Jsonb([{"path": path}] if path else []),
        )
        return (
            {file["path"]: FileVersion(**file) for (file,) in connection.execute(query)}
            if self.exists(connection)
            else {}
        )

    def add(self, connection: Connection, run: Run, files: Collection[FileVersion], summary: Summary) -> None:
        """The rejected rows themselves stay out of the record."""
        values = [
            run.load_id,
            run.id,
            run.policy.mode,
            Jsonb(list(map(asdict, files))),
            Json(summary | {"first_rejects": []}),
        ]
        statement = "INSERT INTO {table} (target, load_id, run_id, mode, files, summary) VALUES ({target}, {0})"
        connection.execute(self._query(statement, sql.SQL(", ").join(map(sql.Literal, values))))


@dataclass(frozen=True)
class ChunkRecord:
    number: int
    run_id: str
    lines: NDArray[np.int64]  # Of the rows that were written or skipped. Rejected rows are tried again.
    skipped: int


@lru_cache(maxsize=1024)
def _has_only_grown(version: FileVersion, run_id: str) -> bool:
    """Once for each run."""
    return has_only_grown(version)


class Chunks(Book):
    def __init__(self, home: TableName, target: TableName, run_id: str = "") -> None:
        super().__init__(home.beside("_beamload_chunks"), _CHUNKS, target)
        self._run_id = run_id

    def around(self, connection: Connection, file: FileVersion, lines: NDArray[np.int64]) -> list[ChunkRecord]:
        if not self._is_as_before(connection, file):
            raise self._unfinished(file.path, "and it has changed since. Restore it")
        query = self._query(
            "SELECT number, run_id, lines, skipped FROM {table} "
            "WHERE target = {target} AND path = {0} AND last_line >= {1} AND first_line <= {2} ORDER BY number",
            file.path,
            int(lines.min()),
            int(lines.max()),
        )
        return [
            ChunkRecord(number, run_id, unpack_lines(packed), skipped)
            for number, run_id, packed, skipped in connection.execute(query)
        ]

    def add(
        self, connection: Connection, run_id: str, file: FileVersion, lines: NDArray[np.int64], skipped: int
    ) -> None:
        packed = pack_lines(lines)
        values = [file.path, run_id, Jsonb(asdict(file)), int(lines.min()), int(lines.max()), packed, skipped]
        statement = "INSERT INTO {table} (target, path, run_id, file, first_line, last_line, lines, skipped)"
        statement += " VALUES ({target}, {0})"
        connection.execute(self._query(statement, sql.SQL(", ").join(map(sql.Literal, values))))

    def forget_if_emptied(self, connection: Connection, run: Run) -> None:
        """Whoever empties the table after a failed load means to start over. Resuming would leave rows out."""
        query = "SELECT has_table_privilege({target}, 'SELECT') AND NOT row_security_active({target})"
        if value(connection, self._query(query)):
            statement = "DELETE FROM {table} WHERE target = {target} AND run_id <> {0} AND NOT EXISTS (SELECT FROM {1})"
            connection.execute(self._query(statement, run.id, self._target.sql))

    def close(self, connection: Connection, run: Run, files: Collection[FileVersion]) -> None:
        """Forget the chunks that this load completes or replaces. An atomic append would load their rows again."""
        if not self.exists(connection):
            return
        self.forget_if_emptied(connection, run)
        mine = "target = {target} AND ({0} OR run_id = {1} OR path = ANY({2}::text[]))"
        statement = self._query(
            "DELETE FROM {table} WHERE " + mine + " RETURNING path",
            run.policy.mode == "replace",
            run.id,
            [file.path for file in files],
        )
        closed = connection.execute(statement).fetchone()
        if closed and run.policy.commit == "atomic" and run.policy.mode == "append":
            raise self._unfinished(closed[0], "so an atomic load would repeat rows. Finish it with --commit=chunk")

    def _is_as_before(self, connection: Connection, file: FileVersion) -> bool:
        # Of a file that grows, the last version vouches for all before it, and this run checks its own as it reads.
        which = "AND run_id <> {1} ORDER BY last_line DESC" if is_growing(file) else ""
        query = f"SELECT file FROM {{table}} WHERE target = {{target}} AND path = {{0}} {which} LIMIT 1"
        if (found := connection.execute(self._query(query, file.path, self._run_id)).fetchone()) is None:
            return True
        earlier = FileVersion(**found[0])
        return _has_only_grown(earlier, self._run_id) if is_growing(file) else file.matches(earlier)

    def _unfinished(self, path: str, advice: str) -> LoadError:
        return LoadError(
            f"Part of {path} is in the table from a chunk load that did not finish, {advice}, "
            f"or remove its rows from both the table and {self.table}."
        )
