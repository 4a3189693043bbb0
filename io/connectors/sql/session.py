"""The load protocol, on a database that SQLAlchemy reaches."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from connectors.monitor import monitor
from connectors.running_limit import RunningLimit
from connectors.sql.alterations import Alterations
from connectors.sql.catalog import Name, describe, is_empty, locate
from connectors.sql.database import Address, Database
from connectors.sql.insertion import Insertion
from connectors.sql.ledger import Ledger
from connectors.sql.publish import Publisher
from connectors.sql.staging import Staging
from connectors.staged.chunk_commits import Committed
from connectors.staged.destination import Publication, Run
from connectors.staged.history import History, Record, check_still_new, repeated_summary
from connectors.staged.receipts import Receipt, RowNumbers, key_columns
from connectors.staged.shapes import Column, Piece, Target
from connectors.summary import Summary
from transforms.errors import LoadError, OutcomeUnknownError

_AT_LEAST_ONCE = "Chunks go into this database at least once: a retry or a rerun can repeat rows that have no key."


@dataclass(frozen=True)
class SqlTable:
    address: Address
    name: Name
    types: Mapping[str, str]

    @property
    def table(self) -> str:
        return str(self.name)

    def open(self, run: Run) -> "SqlSession":
        return SqlSession(self, run)


class SqlSession:
    def __init__(self, table: SqlTable, run: Run) -> None:
        self._table = table
        self._run = run
        self._database = Database(table.address, run.id)
        self._dialect = self._database.dialect
        self._staging = Staging(self._dialect, table.name.schema, run.id)
        self._commit_sent = False

    def describe(self) -> Target:
        return self._database.look(self._describe)

    def history(self) -> History:
        def attempt(connection: sa.Connection) -> History:
            if is_empty(connection, self._name):
                return History(None, {})
            return History(self._record(connection), self._ledger.files(connection))

        return self._database.look(attempt)

    def stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        def attempt(connection: sa.Connection) -> Receipt:
            monitor.check()
            first = numbers.take(piece.rows)
            self._staging.fill(connection, piece, first)
            return Receipt.of(piece, first)

        return self._database.run(attempt)

    def commit(self, piece: Piece, limit: RunningLimit) -> Committed:
        return self._database.run(lambda connection: self._commit(connection, piece, limit))

    def publish(self, publication: Publication) -> Summary:
        try:
            return self._database.run(lambda connection: self._publish(connection, publication))
        except LoadError as error:
            if not self._commit_sent:
                raise
            raise OutcomeUnknownError(
                f"{error} The load may have been published: it was if _beamload_loads has the run_id {self._run.id}."
            ) from None

    def discard(self) -> Summary | None:
        def attempt(connection: sa.Connection) -> Summary | None:
            with self._dialect.lock(connection, str(self._name)):  # Waits for a publish that is under way.
                record = self._record(connection)
                self._staging.drop(connection)
            return record.summary if record and record.run_id == self._run.id else None

        return self._database.run(attempt, patient=False)

    def create_statement(self, columns: Mapping[str, Column]) -> str:
        def attempt(connection: sa.Connection) -> str:
            table = self._alterations.definition(columns.values(), key_columns(self._run.policy.key, columns))
            return str(sa.schema.CreateTable(table).compile(connection)).strip().expandtabs(4).replace(" \n", "\n")

        return self._database.look(attempt)

    def close(self) -> None:
        self._database.close()

    @cached_property
    def _name(self) -> Name:
        return self._database.look(lambda connection: locate(connection, self._table.name))

    @cached_property
    def _ledger(self) -> Ledger:
        return Ledger(self._dialect, self._name.schema, self._name.name)

    @cached_property
    def _alterations(self) -> Alterations:
        return Alterations(self._dialect, self._name)

    @cached_property
    def _target(self) -> Target:
        return self.describe()

    def _describe(self, connection: sa.Connection) -> Target:
        return describe(connection, self._dialect, self._name, self._table.types, self._run.policy)

    def _record(self, connection: sa.Connection) -> Record | None:
        return self._ledger.find(connection, self._run.load_id)

    def _forget_if_emptied(self, connection: sa.Connection) -> None:
        """These databases give a table no identity, so one that was made again is known by being empty."""
        if is_empty(connection, self._name):
            self._ledger.forget_loads(connection, but=self._run)

    def _publish(self, connection: sa.Connection, publication: Publication) -> Summary:
        run, ledger, alterations = self._run, self._ledger, self._alterations
        with self._dialect.lock(connection, str(self._name)):
            ledger.ensure(connection)
            self._forget_if_emptied(connection)
            if record := self._record(connection):
                return repeated_summary(record, run.id, publication.files, publication.so_far)
            self._commit_sent = False
            if run.policy.only_new_files:
                check_still_new(publication.files, ledger.files(connection))
            target = self._describe(connection)
            try:
                summary = Publisher(
                    connection, self._dialect, self._name, target, run.policy, self._staging, ledger, alterations
                ).publish(publication)
                ledger.add(connection, run, publication.files, summary)
                monitor.check()
            except Exception:
                with suppress(SQLAlchemyError):  # The first error matters more.
                    connection.rollback()
                    alterations.undo(connection)
                raise
            try:
                connection.commit()
            except DBAPIError as error:
                self._commit_sent = error.connection_invalidated
                raise
        return summary

    def _commit(self, connection: sa.Connection, piece: Piece, limit: RunningLimit) -> Committed:
        target, policy = self._target, self._run.policy
        insertion = Insertion(connection, self._dialect, self._name, target.columns or {}, policy, target.key)
        with closing(insertion), self._dialect.lock(connection, str(self._name)):
            self._forget_if_emptied(connection)
            if self._record(connection):
                return Committed(skipped=piece.rows)  # Publish will report the recorded load.
            refused = insertion.write(piece, piece.source)
            if not limit.admits(piece, len(refused)):
                return Committed(held_back=piece.rows - len(refused), refused=refused)
            monitor.check()
            monitor.chunks_committed = True
            connection.commit()
        skipped = piece.rows - insertion.written - len(refused)
        notes = ([policy.why_skipped] if skipped else []) + ([] if policy.keyed else [_AT_LEAST_ONCE])
        return Committed(insertion.written, skipped, refused=refused, notes=frozenset(notes))
