"""Making a load's staged rows visible, once, in a database that commits at each statement that defines a table.

Rows for a table that exists go in by one transaction, with the load's record. All definitions come before it. A new
table is filled and recorded under a private name, and one atomic rename then publishes both rows and record.
"""

import secrets
from collections.abc import Callable
from typing import cast

from vertica_python import errors

from connectors.staged.destination import Publication, Run
from connectors.staged.fitting import fit_existing, fit_new, new_key
from connectors.staged.history import check_still_new, repeated_summary
from connectors.staged.receipts import by_shape, in_input_order
from connectors.summary import Summary
from connectors.vertica.catalog import Described, describe, table_id
from connectors.vertica.connection import Connection
from connectors.vertica.ledger import Ledger
from connectors.vertica.move import Move
from connectors.vertica.names import TableName, identifier
from connectors.vertica.new_columns import create_statement, sized, staged_sizes
from connectors.vertica.settings import Settings
from connectors.vertica.staging import Staging, VerticaReceipt
from transforms.errors import quoted
from transforms.names import match_columns

_SKIPPED = {"upsert": "a later row had their key", "skip_existing": "their key was there already"}


class OvertakenError(Exception):
    """Another load created or changed the table meanwhile, so the publish must start over."""


class Publisher:
    """One attempt. It calls `at_last_step` just before the statement that makes the load visible."""

    def __init__(
        self,
        connection: Connection,
        table: TableName,
        settings: Settings,
        run: Run,
        staging: Staging,
        publication: Publication,
        at_last_step: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._table = table
        self._settings = settings
        self._run = run
        self._publication = publication
        self._at_last_step = at_last_step
        self._ledger = Ledger(staging.table(""))
        self._receipts = cast(list[VerticaReceipt], in_input_order(publication.receipts))
        self._parts = by_shape(self._receipts)
        attempt = secrets.token_hex(4)
        self._new, self._old = (table.beside(f"{staging.prefix}{attempt}_{each}") for each in ("new", "old"))
        self._move = Move(connection, self._receipts, staging.table(f"{attempt}_receipts"), settings.hint)
        self._notes: list[str] = []

    def publish(self) -> Summary:
        described = self._describe()
        if repeated := self._repeated(described):
            return repeated
        settled = self._publication.settle([])
        if described.table_id is not None:
            self._run.policy.check_not_emptied(str(self._table), self._move.rows)
        elif not self._parts and self._run.policy.only_new_files:
            return settled
        self._ledger.ensure(self._connection)
        self._move.prepare()
        return self._create(described, settled) if described.target.columns is None else self._fill(described, settled)

    def _fill(self, before: Described, settled: Summary) -> Summary:
        connection, policy = self._connection, self._run.policy
        fit = fit_existing(self._parts, before.target, policy)
        added = sized(fit.added, staged_sizes(self._receipts))
        for each in added.values():
            connection.run(f"ALTER TABLE {self._table.sql} ADD COLUMN {identifier(each.name)} {each.declared}")
            self._notes.append(f"Added the column {each.name} {each.declared}.")
        # Two loads may bind one ID, or a retry may race the first commit, so the lock comes before the look.
        lock = "INSERT VALIDATE" if policy.mode == "append" else "EXCLUSIVE"
        connection.run(f"LOCK TABLE {self._table.sql} IN {lock} MODE")
        described = self._describe()
        now = described.target.columns or {}
        if described.table_id != before.table_id or any(now.get(each.name) != each for each in fit.filled.values()):
            raise OvertakenError
        if repeated := self._repeated(described):
            connection.run("ROLLBACK")
            return repeated
        if policy.only_new_files:
            check_still_new(self._publication.files, self._ledger.files(connection, described.table_id))
        if policy.mode == "replace":
            # Not a swap of tables, which would leave grants, access policies and foreign keys with the old one.
            connection.run(f"DELETE{self._settings.hint} FROM {self._table.sql}")
        summary = self._summary(settled, self._move.run(self._table, fit.filled | added, policy, described.target.key))
        self._record(self._table, summary)
        self._at_last_step()
        connection.run("COMMIT")
        return summary

    def _create(self, described: Described, settled: Summary) -> Summary:
        connection, policy = self._connection, self._run.policy
        columns = sized(fit_new(self._parts, described.target), staged_sizes(self._receipts))
        key = new_key(self._parts, columns, self._run.policy)
        connection.run(create_statement(self._new, columns.values(), key))
        summary = self._summary(settled, self._move.run(self._new, columns, policy, key))
        summary["created"] = {each.name: each.declared for each in columns.values()}
        self._record(self._new, summary)
        connection.run("COMMIT")
        renamed = {self._new: self._table}
        if described.table_id is not None:
            renamed = {self._table: self._old} | renamed
        if table_id(connection, self._table) != described.table_id:
            raise OvertakenError
        self._at_last_step()
        try:
            old_names, new_names = [each.sql for each in renamed], [identifier(each.name) for each in renamed.values()]
            connection.run(f"ALTER TABLE {', '.join(old_names)} RENAME TO {', '.join(new_names)}")
        except errors.DuplicateObject:
            if table_id(connection, self._table) is None:  # A view has the name, or a table that this user cannot see.
                raise
            raise OvertakenError from None
        return summary

    def _summary(self, settled: Summary, written: int) -> Summary:
        notes, skipped = list(self._notes), self._move.rows - written
        if skipped:
            notes.append(f"Rows were skipped because {_SKIPPED[self._run.policy.mode]}.")
        named, keys = list(self._settings.columns), {key for part in self._parts for key in part.shape.keys}
        unused = [name for name, match in zip(named, match_columns(named, keys), strict=True) if keys and not match]
        notes += [f"column_options names {quoted(name)}, which the input lacks." for name in unused]
        return settled | {
            "written": written,
            "skipped": settled["skipped"] + skipped,
            "notes": settled["notes"] + notes,
        }

    def _record(self, table: TableName, summary: Summary) -> None:
        found = table_id(self._connection, table)
        assert found is not None
        self._ledger.add(self._connection, found, self._run, self._publication.files, summary)

    def _repeated(self, described: Described) -> Summary | None:
        record = self._ledger.find(self._connection, described.table_id, self._run.load_id)
        if record is None:
            return None
        return repeated_summary(record, self._run.id, self._publication.files, self._publication.so_far)

    def _describe(self) -> Described:
        return describe(self._connection, self._table, self._settings, self._run.policy)
