"""PostgreSQL's side of the load protocol."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import psycopg

from connectors.postgres.catalog import Located, TableName, column_of_type, locate, table_columns
from connectors.postgres.connection import Connection, Server, explain, is_transient
from connectors.postgres.publish import Publisher, create_statement
from connectors.postgres.records import add_record, find_record
from connectors.postgres.staging import Staging, lock_name
from connectors.retries import retrying
from connectors.staged.receipts import Receipt, RowNumbers, Staged
from connectors.staged.shapes import Column, Piece, Target
from connectors.staged.summary import Summary
from transforms.errors import LoadError, OutcomeUnknownError

T = TypeVar("T")

_END_OTHER_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = current_setting('application_name') AND pid <> pg_backend_pid() AND state <> 'idle'
"""


@dataclass(frozen=True)
class PostgresTable:
    server: Server
    name: TableName
    types: Mapping[str, str]

    @property
    def table(self) -> str:
        return str(self.name)

    def open(self, load_id: str) -> "PostgresSession":
        return PostgresSession(self, load_id)


class PostgresSession:
    def __init__(self, table: PostgresTable, load_id: str) -> None:
        self._table = table
        self._load_id = load_id
        self._connection: Connection | None = None
        self._commit_sent = False

    def describe(self) -> Target:
        return self._run(lambda connection: self._describe(connection, locate(connection, self._table.name)))

    def stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        def attempt(connection: Connection) -> Receipt:
            first = numbers.take(piece.rows)
            self._staging.fill(connection, piece, first)
            return Receipt(piece.shape, first, piece.rows, piece.source, piece.first_line, tuple(piece.spellings))

        return self._run(attempt)

    def publish(self, staged: Sequence[Staged], so_far: Summary) -> Summary:
        try:
            return self._run(lambda connection: self._publish(connection, staged, so_far))
        except LoadError as error:
            if not self._commit_sent:
                raise
            raise OutcomeUnknownError(
                f"{error} The load may have been published: it was if _beamload_loads has the ID {self._load_id}."
            ) from None

    def discard(self) -> Summary | None:
        def attempt(connection: Connection) -> Summary | None:
            connection.execute(_END_OTHER_SESSIONS)
            # A publish in progress holds the staging tables, so once they are gone its outcome is settled.
            self._staging.drop(connection)
            return find_record(connection, locate(connection, self._table.name).name, self._load_id)

        return self._run(attempt, patient=False)

    def create_statement(self, columns: Mapping[str, Column]) -> str:
        return create_statement(self._name, columns).as_string()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @cached_property
    def _name(self) -> TableName:
        return locate(self._connect(), self._table.name).name

    @cached_property
    def _staging(self) -> Staging:
        return Staging(self._name, self._load_id)

    def _publish(self, connection: Connection, staged: Sequence[Staged], so_far: Summary) -> Summary:
        # All receipts are in, so whatever still runs under this load's name is an abandoned attempt.
        connection.execute(_END_OTHER_SESSIONS)
        with connection.transaction():
            connection.execute("SET LOCAL synchronous_commit TO DEFAULT; SET CONSTRAINTS ALL IMMEDIATE")
            # A retry may race the first commit, and two loads may create one table: lock before looking.
            lock_name(connection, self._name)
            located = locate(connection, self._table.name)
            if recorded := find_record(connection, located.name, self._load_id):
                recorded["first_rejects"] = so_far["first_rejects"]
                return recorded
            self._commit_sent = False
            published = Publisher(connection, self._staging, located.name).publish(
                staged, self._describe(connection, located), so_far
            )
            add_record(connection, located.name, self._load_id, published)
            self._commit_sent = True
        return published

    def _describe(self, connection: Connection, located: Located) -> Target:
        zone = connection.info.parameter_status("TimeZone") or "UTC"
        if located.oid is not None:
            return Target(str(located.name), table_columns(connection, located.oid), {}, zone)
        stated = {name: column_of_type(connection, name, type_name) for name, type_name in self._table.types.items()}
        return Target(str(located.name), None, stated, zone)

    def _connect(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = self._table.server.connect(f"beamload {self._load_id}")
        return self._connection

    def _run(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        try:
            return retrying(lambda error: patient and is_transient(error))(lambda: work(self._connect()))
        except psycopg.Error as error:
            raise explain(error, self._table.table) from None
