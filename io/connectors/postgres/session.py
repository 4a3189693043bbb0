"""PostgreSQL's side of the load protocol."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import psycopg

from connectors.monitor import monitor
from connectors.postgres.catalog import Located, TableName, column_of_type, locate, table_columns
from connectors.postgres.connection import Connection, Server, explain, is_transient
from connectors.postgres.head_start import HeadStart, head_starts
from connectors.postgres.publish import Publisher, create_statement
from connectors.postgres.records import add_record, find_record
from connectors.postgres.staging import Staging, lock_name
from connectors.retries import retrying
from connectors.staged.receipts import Receipt, RowNumbers, by_shape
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

    def open(self, load_id: str, *, in_process: bool) -> "PostgresSession":
        return PostgresSession(self, load_id, in_process)


class PostgresSession:
    def __init__(self, table: PostgresTable, load_id: str, in_process: bool) -> None:
        self._table = table
        self._load_id = load_id
        self._in_process = in_process
        self._connection: Connection | None = None
        self._commit_sent = False

    def describe(self) -> Target:
        return self._run(lambda connection: self._describe(connection, locate(connection, self._table.name)))

    def stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        if self._in_process and not piece.shape.for_new_table:
            head_start, first = head_starts.setdefault(self._load_id, HeadStart()), numbers.take(piece.rows)
            if head_start.take(piece, first, self._run(lambda _: self._name), self._new_connection):
                return Receipt.of(piece, first)
        return self._stage(piece, numbers)

    def publish(self, receipts: Sequence[Receipt], so_far: Summary) -> Summary:
        try:
            if head_start := head_starts.get(self._load_id):
                return self._publish_with(head_start, receipts, so_far)
            return self._run(lambda connection: self._publish(connection, receipts, so_far))
        except LoadError as error:
            if not self._commit_sent:
                raise
            raise OutcomeUnknownError(
                f"{error} The load may have been published: it was if _beamload_loads has the ID {self._load_id}."
            ) from None

    def discard(self) -> Summary | None:
        def attempt(connection: Connection) -> Summary | None:
            record = self._settled_record(connection)
            self._staging.drop(connection)
            return record

        try:
            return self._run(attempt, patient=False)
        finally:
            if head_start := head_starts.pop(self._load_id, None):
                head_start.close()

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

    def _stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        def attempt(connection: Connection) -> Receipt:
            monitor.check()
            first = numbers.take(piece.rows)
            self._staging.fill(connection, piece, first)
            return Receipt.of(piece, first)

        return self._run(attempt)

    def _publish_with(self, head_start: HeadStart, receipts: Sequence[Receipt], so_far: Summary) -> Summary:
        early = [receipt for receipt in receipts if head_start.holds(receipt)]
        staged = [receipt for receipt in receipts if not head_start.holds(receipt)]
        if transaction := head_start.finish(early):
            with closing(transaction), suppress(psycopg.Error):
                summary = self._publish(transaction, staged, so_far | {"written": sum(each.rows for each in early)})
                transaction.commit()
                return summary
        if early and not (self._commit_sent and self._run(self._settled_record)):
            numbers = RowNumbers()
            staged += [self._stage(head_start.piece(receipt), numbers) for receipt in early]
        return self._run(lambda connection: self._publish(connection, staged, so_far))

    def _publish(self, connection: Connection, receipts: Sequence[Receipt], so_far: Summary) -> Summary:
        # All receipts are in, so whatever still runs under this load's name is an abandoned attempt.
        connection.execute(_END_OTHER_SESSIONS)
        with connection.transaction():
            connection.execute("SET LOCAL synchronous_commit TO DEFAULT; SET CONSTRAINTS ALL IMMEDIATE")
            lock_name(connection, self._load_id)
            # Two loads may create one table, so the lock comes before the look at the catalog.
            lock_name(connection, self._name)
            located = locate(connection, self._table.name)
            if recorded := find_record(connection, located.name, self._load_id):
                recorded["first_rejects"] = so_far["first_rejects"]
                return recorded
            self._commit_sent = False
            publisher = Publisher(connection, self._staging, located.name)
            summary = publisher.publish(by_shape(receipts), self._describe(connection, located), so_far)
            add_record(connection, located.name, self._load_id, summary)
            monitor.check()
            self._commit_sent = True
        return summary

    def _settled_record(self, connection: Connection) -> Summary | None:
        """The load's record, once any publish in progress has ended."""
        connection.execute(_END_OTHER_SESSIONS)
        with connection.transaction():
            lock_name(connection, self._load_id)
            return find_record(connection, self._name, self._load_id)

    def _describe(self, connection: Connection, located: Located) -> Target:
        zone = connection.info.parameter_status("TimeZone") or "UTC"
        if located.oid is not None:
            return Target(str(located.name), table_columns(connection, located.oid), {}, zone)
        stated = {name: column_of_type(connection, name, type_name) for name, type_name in self._table.types.items()}
        return Target(str(located.name), None, stated, zone)

    def _connect(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = self._new_connection()
        return self._connection

    def _new_connection(self) -> Connection:
        return self._table.server.connect(f"beamload {self._load_id}")

    def _run(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        try:
            return retrying(lambda error: patient and is_transient(error))(lambda: work(self._connect()))
        except psycopg.Error as error:
            raise explain(error, self._table.table) from None
