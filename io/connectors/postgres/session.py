"""PostgreSQL's side of the load protocol."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import psycopg

from connectors.monitor import monitor
from connectors.postgres.alterations import create_statement
from connectors.postgres.catalog import TableName, locate
from connectors.postgres.chunk_commit import ChunkCommitter
from connectors.postgres.connection import Connection, Server, explain, is_transient
from connectors.postgres.functions import FunctionRules, Functions
from connectors.postgres.geometry import NO_POSTGIS, lacks_postgis
from connectors.postgres.head_start import HeadStart, head_starts
from connectors.postgres.ledger import Chunks, Loads
from connectors.postgres.offsets import Offsets
from connectors.postgres.publish import Publisher
from connectors.postgres.staging import Staging, lock_name
from connectors.postgres.target import Place, check_privileges, describe, find_place
from connectors.retries import retrying
from connectors.running_limit import RunningLimit
from connectors.staged.chunk_commits import Committed
from connectors.staged.destination import Publication, Run
from connectors.staged.history import History, Record, check_still_new, repeated_summary
from connectors.staged.receipts import Receipt, RowNumbers, key_columns
from connectors.staged.shapes import Column, Piece, Target
from connectors.summary import Summary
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
    staging_schema: str | None
    functions: Functions = field(default_factory=Functions)
    may_start_early: bool = True

    @property
    def table(self) -> str:
        return str(self.name)

    def open(self, run: Run) -> "PostgresSession":
        return PostgresSession(self, run)


class PostgresSession:
    def __init__(self, table: PostgresTable, run: Run) -> None:
        self._table = table
        self._run = run
        self._connection: Connection | None = None
        self._commit_sent = False
        self._in_use = threading.RLock()  # Calls are worked out on one thread while another sends.

    def describe(self) -> Target:
        def attempt(connection: Connection) -> Target:
            target = self._describe(connection)
            check_privileges(connection, self._place, target, self._run.policy)
            return replace(target, rules=FunctionRules(self._table.functions, self._retried))

        return self._retried(attempt)

    def history(self) -> History:
        return self._retried(lambda connection: History(self._record(connection), self._loads.files(connection)))

    def stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        policy = self._run.policy
        appends = policy.mode == "append" and not policy.load_id and not piece.shape.for_new_table
        if appends and self._run.in_process and self._table.may_start_early:
            head_start, first = head_starts.setdefault(self._run.id, HeadStart()), numbers.take(piece.rows)
            if head_start.take(piece, first, self._retried(lambda _: self._place.table), self._new_connection):
                return Receipt.of(piece, first)
        return self._stage(piece, numbers)

    def commit(self, piece: Piece, limit: RunningLimit) -> Committed:
        return self._retried(lambda connection: self._committer.commit(connection, piece, limit))

    def publish(self, publication: Publication) -> Summary:
        try:
            if head_start := head_starts.get(self._run.id):
                return self._publish_with(head_start, publication)
            return self._retried(lambda connection: self._publish(connection, publication, publication.receipts))
        except LoadError as error:
            if not self._commit_sent:
                raise
            raise OutcomeUnknownError(
                f"{error} The load may have been published: it was if _beamload_loads has the run_id {self._run.id}."
            ) from None

    def discard(self) -> Summary | None:
        def attempt(connection: Connection) -> Summary | None:
            record = self._settled_record(connection)
            self._staging.drop(connection)
            return record.summary if record and record.run_id == self._run.id else None

        try:
            return self._retried(attempt, patient=False)
        finally:
            if head_start := head_starts.pop(self._run.id, None):
                head_start.close()

    def create_statement(self, columns: Mapping[str, Column]) -> str:
        return create_statement(
            self._place.table, columns.values(), key_columns(self._run.policy.key, columns)
        ).as_string()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @cached_property
    def _place(self) -> Place:
        return find_place(self._connect(), self._table.name, self._table.staging_schema)

    @cached_property
    def _staging(self) -> Staging:
        return Staging(self._place.home, self._run.id)

    @cached_property
    def _loads(self) -> Loads:
        return Loads(self._place.home, self._place.table)

    @cached_property
    def _committer(self) -> ChunkCommitter:
        connection = self._connect()
        return ChunkCommitter(connection, self._place.table, self._place.home, self._describe(connection), self._run)

    def _stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        def attempt(connection: Connection) -> Receipt:
            monitor.check()
            first = numbers.take(piece.rows)
            self._staging.fill(connection, piece, first)
            return Receipt.of(piece, first)

        return self._retried(attempt)

    def _publish_with(self, head_start: HeadStart, publication: Publication) -> Summary:
        early = [receipt for receipt in publication.receipts if head_start.holds(receipt)]
        staged = [receipt for receipt in publication.receipts if not head_start.holds(receipt)]
        if transaction := head_start.finish(early):
            with closing(transaction), suppress(psycopg.Error):
                self._retried(lambda _: self._place)
                summary = self._publish(transaction, publication, staged)
                transaction.commit()
                return summary
        if early and not (self._commit_sent and self._retried(self._settled_record)):
            numbers = RowNumbers()
            staged += [self._stage(head_start.piece(receipt), numbers) for receipt in early]
        return self._retried(
            lambda connection: self._publish(connection, replace(publication, receipts=staged), staged)
        )

    def _publish(self, connection: Connection, publication: Publication, staged: Sequence[Receipt]) -> Summary:
        # All receipts are in, so whatever still runs under this run's name is an abandoned attempt.
        connection.execute(_END_OTHER_SESSIONS)
        run, place = self._run, self._place
        with connection.transaction():
            connection.execute("SET LOCAL synchronous_commit TO DEFAULT; SET CONSTRAINTS ALL IMMEDIATE")
            lock_name(connection, run.id)
            # Two loads may create one table or bind one ID, so the lock comes before the look.
            lock_name(connection, place.table)
            if record := self._record(connection):
                return repeated_summary(record, run.id, publication.files, publication.so_far)
            self._commit_sent = False
            if run.policy.only_new_files:
                check_still_new(publication.files, self._loads.files(connection))
            Chunks(place.home, place.table).close(connection, run, publication.files)
            publisher = Publisher(connection, self._staging, place.table, self._describe(connection), run.policy)
            summary = publisher.publish(publication, staged)
            if publication.advances:
                # Rows that were staged have not been compared with the offsets, as those of a chunk have.
                expected = bool(publication.receipts) and run.policy.mode != "replace"
                Offsets(place.home, place.table).publish(connection, run.id, publication.advances, expected=expected)
            if locate(connection, place.table).oid and self._loads.ensure(connection):
                self._loads.add(connection, run, publication.files, summary)
            monitor.check()
            self._commit_sent = True
        return summary

    def _settled_record(self, connection: Connection) -> Record | None:
        """The load's record, once any publish of this run has ended."""
        connection.execute(_END_OTHER_SESSIONS)
        with connection.transaction():
            lock_name(connection, self._run.id)
            return self._record(connection)

    def _record(self, connection: Connection) -> Record | None:
        return self._loads.find(connection, self._run.load_id)

    def _describe(self, connection: Connection) -> Target:
        return describe(connection, locate(connection, self._place.table), self._table.types, self._run.policy)

    def _connect(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = self._new_connection()
        return self._connection

    def _new_connection(self) -> Connection:
        return self._table.server.connect(f"beamload {self._run.id}")

    def _retried(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        try:
            with self._in_use:
                return retrying(lambda error: patient and is_transient(error))(lambda: work(self._connect()))
        except psycopg.Error as error:
            raise LoadError(NO_POSTGIS) if lacks_postgis(error) else explain(error, self._table.table) from None
