"""Vertica's side of the load protocol."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import TypeVar

from connectors.monitor import monitor
from connectors.retries import retrying
from connectors.running_limit import RunningLimit
from connectors.staged.chunk_commits import Committed
from connectors.staged.destination import Publication, Run
from connectors.staged.history import History
from connectors.staged.receipts import Receipt, RowNumbers, key_columns
from connectors.staged.shapes import Column, Piece, Target
from connectors.summary import Summary
from connectors.vertica.catalog import Described, check_schema, describe, table_id
from connectors.vertica.connection import Connection, Error, explain, is_lock_timeout, is_transient
from connectors.vertica.ledger import Ledger
from connectors.vertica.names import TableName
from connectors.vertica.new_columns import create_statement, sized
from connectors.vertica.publish import OvertakenError, Publisher
from connectors.vertica.server import Server
from connectors.vertica.settings import Settings
from connectors.vertica.staging import Staging
from transforms.errors import LoadError, OutcomeUnknownError, UsageError

T = TypeVar("T")

ATOMIC_ONLY = 'A load into Vertica commits once, at its end. It has no commit="chunk", so its input must end.'
_ENDING_SECONDS = 30
_pools: dict[str, threading.Semaphore] = {}  # By run.


@dataclass(frozen=True)
class VerticaTable:
    server: Server
    name: TableName
    settings: Settings

    @property
    def table(self) -> str:
        return str(self.name)

    def open(self, run: Run) -> "VerticaSession":
        return VerticaSession(self, run)


class VerticaSession:
    def __init__(self, table: VerticaTable, run: Run) -> None:
        self._table = table
        self._run = run
        self._staging = Staging(table.name, run.id, table.settings)
        self._ledger = Ledger(self._staging.table(""))
        self._connection: Connection | None = None
        self._in_doubt = False

    def describe(self) -> Target:
        return self._described.target

    def history(self) -> History:
        def attempt(connection: Connection) -> History:
            found = table_id(connection, self._table.name)
            return History(
                self._ledger.find(connection, found, self._run.load_id), self._ledger.files(connection, found)
            )

        return self._retried(attempt)

    def stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        rules, pool = self._described.rules, self._table.settings.pool

        def attempt(connection: Connection) -> Receipt:
            monitor.check()
            return self._staging.fill(connection, piece, numbers.take(piece.rows), rules)

        with _pools.setdefault(self._run.id, threading.Semaphore(pool)) if pool else nullcontext():
            return self._retried(attempt)

    def commit(self, piece: Piece, limit: RunningLimit) -> Committed:
        raise UsageError(ATOMIC_ONLY)

    def publish(self, publication: Publication) -> Summary:
        def at_last_step() -> None:
            monitor.check()
            self._in_doubt = True

        def attempt(connection: Connection) -> Summary:
            # All receipts are in, so whatever still runs under this run's name is an abandoned attempt.
            connection.end_others()
            table, settings, was_in_doubt = self._table.name, self._table.settings, self._in_doubt
            try:
                return Publisher(
                    connection, table, settings, self._run, self._staging, publication, at_last_step
                ).publish()
            except (Error, OvertakenError) as error:  # A last step that the server refused has not happened.
                self._in_doubt = self._in_doubt and (was_in_doubt or is_transient(error))
                raise

        try:
            return self._retried(attempt)
        except LoadError as error:
            if not self._in_doubt:
                raise
            raise OutcomeUnknownError(
                f"{error} The load may have been published: it was if _beamload_loads has the run_id {self._run.id} "
                f"with the table_id of {self._table.name}."
            ) from None

    def discard(self) -> Summary | None:
        def attempt(connection: Connection) -> Summary | None:
            deadline = time.monotonic() + _ENDING_SECONDS
            while connection.end_others():  # One of them may be about to commit.
                if time.monotonic() > deadline:
                    raise LoadError("Vertica has not ended the load's other sessions.")
                time.sleep(0.02)
            record = self._ledger.find(connection, table_id(connection, self._table.name), self._run.load_id)
            self._staging.drop(connection)
            return record.summary if record and record.run_id == self._run.id else None

        _pools.pop(self._run.id, None)
        return self._retried(attempt, patient=False)

    def create_statement(self, columns: Mapping[str, Column]) -> str:
        fitted = sized(columns, self._described.rules.sizes)
        return create_statement(self._table.name, fitted.values(), key_columns(self._run.policy.key, columns))

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    @cached_property
    def _described(self) -> Described:
        def attempt(connection: Connection) -> Described:
            for schema in {self._table.name.schema, self._staging.table("").schema}:
                check_schema(connection, schema)
            return describe(connection, self._table.name, self._table.settings, self._run.policy)

        return self._retried(attempt)

    def _retried(self, work: Callable[[Connection], T], *, patient: bool = True) -> T:
        table, lock_timeouts = self._table, count()

        def attempt() -> T:
            try:
                self._connection = self._connection or Connection(
                    table.server, f"beamload {self._run.id}", table.settings.resource_pool
                )
                return work(self._connection)
            except BaseException:
                self.close()  # Which rolls back, and lets the next attempt choose a node that is up.
                raise

        def is_worth_retrying(error: BaseException) -> bool:
            # The server has waited for a lock for minutes by then, so that gets only one more try.
            once_more = is_lock_timeout(error) and not next(lock_timeouts)
            return patient and (once_more or is_transient(error) or isinstance(error, OvertakenError))

        try:
            return retrying(is_worth_retrying)(attempt)
        except Error as error:
            raise explain(error, table.table) from None
        except OvertakenError:
            raise LoadError(f"Other loads keep changing {table.name}. Run this one again.") from None
