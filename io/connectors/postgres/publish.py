"""Bringing a load's staged rows into its target. All of it runs in one transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from connectors.postgres.alterations import Sequences, add_columns, comment_on, delete_all, widen_columns
from connectors.postgres.catalog import TableName, column_of_type
from connectors.postgres.connection import Connection
from connectors.postgres.move import Move
from connectors.postgres.new_table import create_table
from connectors.postgres.staging import Staging
from connectors.staged.destination import Publication
from connectors.staged.fitting import fit_existing, fit_new, new_key
from connectors.staged.policy import Policy
from connectors.staged.receipts import Receipt, Staged, by_shape
from connectors.staged.shapes import Column, Target
from connectors.summary import Summary
from transforms.column_types import Kind
from transforms.errors import quoted


class Publisher:
    def __init__(
        self, connection: Connection, staging: Staging, table: TableName, target: Target, policy: Policy
    ) -> None:
        self._connection = connection
        self._staging = staging
        self._table = table
        self._target = target
        self._policy = policy
        self._notes: list[str] = []

    def publish(self, publication: Publication, staged: Sequence[Receipt]) -> Summary:
        """The publication's other receipts are for rows that this transaction holds already."""
        parts = by_shape(staged)
        for part in parts:
            self._staging.lock(self._connection, part)
        existing = self._target.columns
        if existing is not None:
            columns, key = self._prepare_existing(parts), list(self._target.key)
        elif parts or not self._policy.only_new_files:
            columns = self._confirmed(fit_new(parts, self._target))
            key = new_key(parts, columns, self._policy)
            parts = create_table(self._connection, self._staging, self._table, parts, columns, key)
            comment_on(self._connection, self._table, columns.values())
        else:
            return publication.settle([])

        move = Move(self._connection, self._staging, self._table, columns, self._policy, key)
        moved = move.run([receipt for part in parts for receipt in part.receipts])
        summary = publication.settle(move.rejects())
        skipped = sum(part.rows for part in parts) - moved - move.refused
        written = summary["written"] + sum(receipt.rows for receipt in publication.receipts) - skipped - move.refused
        if existing is not None:
            self._policy.check_not_emptied(self._target.name, written)

        filled = {name for receipt in publication.receipts for name in receipt.shape.keys}
        sequences = Sequences(self._connection, self._table, filled)
        sequences.advance(self._connection)
        if skipped:
            self._notes.append(self._policy.why_skipped)
        return summary | {
            "table": self._target.name,
            "written": written,
            "skipped": summary["skipped"] + skipped,
            "created": {each.name: each.declared for each in columns.values()} if existing is None else None,
            "notes": summary["notes"] + self._notes + sequences.notes,
        }

    def _prepare_existing(self, parts: Sequence[Staged]) -> dict[str, Column]:
        fit = fit_existing(parts, self._target, self._policy)
        if self._policy.mode == "upsert":
            kept = [each.name for each in fit.filled.values() if each.fixed and each.name not in self._target.key]
            self._notes += [f"Rows that existed kept their {quoted(name)}, which is generated always." for name in kept]
        if self._policy.mode == "replace":
            delete_all(self._connection, self._table)
        new = self._confirmed(fit.added)
        self._notes += widen_columns(self._connection, self._table, [fit.filled[key] for key in fit.widened])
        self._notes += add_columns(self._connection, self._table, new.values())
        comment_on(self._connection, self._table, new.values())
        return fit.filled | new

    def _confirmed(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """A type that a batch stated is only text until the server has read it."""
        return {
            key: replace(column_of_type(self._connection, each.name, each.declared), source=each.source)
            if each.type.kind is Kind.OTHER
            else each
            for key, each in columns.items()
        }
