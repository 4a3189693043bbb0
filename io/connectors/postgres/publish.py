"""Bringing a load's staged rows into its target. All of it runs in one transaction."""

from collections.abc import Mapping, Sequence

import psycopg
from psycopg import sql

from connectors.postgres.alterations import Sequences, add_columns, create_statement, delete_all, primary_key
from connectors.postgres.catalog import TableName, column_of_type
from connectors.postgres.connection import Connection
from connectors.postgres.move import Move
from connectors.postgres.staging import ROW_NUMBER, Staging, column, receipted, staged_type
from connectors.staged.destination import Publication
from connectors.staged.policy import Policy
from connectors.staged.receipts import Receipt, Staged, by_shape, key_columns, new_columns
from connectors.staged.shapes import Column, Target
from connectors.staged.summary import Summary
from transforms.column_types import EMPTY, Kind, common_type
from transforms.errors import LoadError, quoted
from transforms.names import match_columns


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
        if self._target.columns is not None:
            columns, key = self._prepare_existing(parts, self._target.columns), list(self._target.key)
        elif parts or not self._policy.only_new_files:
            columns = self._new_columns(parts)
            key = key_columns(self._policy.key, columns)
            base = self._create(parts, columns, key)
            parts = [part for part in parts if part is not base]
        else:
            return publication.settle([])
        move = Move(self._connection, self._staging, self._table, columns, self._policy, key)
        skipped = (
            sum(part.rows for part in parts)
            - move.run([receipt for part in parts for receipt in part.receipts])
            - move.refused
        )
        summary = publication.settle(move.rejects())
        written = summary["written"] + sum(receipt.rows for receipt in publication.receipts) - skipped - move.refused
        if (
            self._policy.mode == "replace"
            and self._target.columns is not None
            and not written
            and not self._policy.allow_empty
        ):
            raise LoadError(
                f"The input has no rows to replace those of {self._target.name}. To empty it, give --allow_empty."
            )
        sequences = Sequences(
            self._connection, self._table, {key for each in publication.receipts for key in each.shape.keys}
        )
        sequences.advance(self._connection)
        if skipped:
            self._notes.append(skipped_note(self._policy))
        return summary | {
            "table": self._target.name,
            "written": written,
            "skipped": summary["skipped"] + skipped,
            "created": None
            if self._target.columns is not None
            else {each.name: each.declared for each in columns.values()},
            "notes": summary["notes"] + self._notes + sequences.notes,
        }

    def _prepare_existing(self, parts: Sequence[Staged], existing: Mapping[str, Column]) -> dict[str, Column]:
        """Writers saw the table earlier, or no table at all. What they staged must still fit it without loss."""
        columns, added = {}, []
        for part in parts:
            for (key, staged), name in zip(part.shape.types, match_columns(part.shape.keys, existing), strict=True):
                if name is None and self._policy.new_columns == "add":
                    added.append((key, staged))
                elif name is not None and (
                    staged == EMPTY or common_type(staged, existing[name].type) == existing[name].type
                ):
                    columns[key] = existing[name]
                else:
                    raise LoadError(
                        f"{self._target.name} was created or changed during the load, at {quoted(key)}. Run it again."
                    )
        if self._policy.mode == "upsert":
            kept = [each.name for each in columns.values() if each.fixed and each.name not in self._target.key]
            self._notes += [f"Rows that existed kept their {quoted(name)}, which is generated always." for name in kept]
        if self._policy.mode == "replace":
            delete_all(self._connection, self._table)
        new = self._confirmed(new_columns(added, self._target))
        self._notes += add_columns(self._connection, self._table, new.values())
        return columns | new

    def _new_columns(self, parts: Sequence[Staged]) -> dict[str, Column]:
        if not all(part.shape.for_new_table for part in parts):
            raise LoadError(f"{self._target.name} was dropped during the load. Run it again.")
        columns = new_columns((each for part in parts for each in part.shape.types), self._target)
        if not columns:
            raise LoadError(f"{self._target.name} does not exist, and the input has no columns to create it from.")
        return self._confirmed(columns)

    def _confirmed(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """A type that a batch stated is only text until the server has read it."""
        return {
            key: column_of_type(self._connection, each.name, each.declared) if each.type.kind is Kind.OTHER else each
            for key, each in columns.items()
        }

    def _create(self, parts: Sequence[Staged], columns: Mapping[str, Column], key: Sequence[str]) -> Staged | None:
        """The largest staging table that already has the final columns becomes the target, if there is one."""
        final = [(name, each.declared) for name, each in columns.items()]
        ready = [part for part in parts if [(name, staged_type(each)) for name, each in part.shape.types] == final]
        if ready and (not key or len(parts) == 1):
            base = max(ready, key=lambda part: part.rows)
            try:
                with self._connection.transaction():
                    self._rename(base, list(columns.values()), key)
                return base
            except psycopg.IntegrityError:
                pass  # A key repeats or is NULL. Moving the rows sorts those out.
        if absent := [
            (part, name)
            for part in parts
            for name in key
            if name not in {columns[each].name for each in part.shape.keys}
        ]:
            raise LoadError(
                f"{absent[0][0].receipts[0].source or 'The input'} lacks the key column {quoted(absent[0][1])}."
            )
        self._connection.execute(create_statement(self._table, columns.values(), key))
        return None

    def _rename(self, part: Staged, columns: Sequence[Column], key: Sequence[str]) -> None:
        staging = self._staging.table(part.shape)
        if self._staging.count(self._connection, part) > part.rows:
            self._connection.execute(sql.SQL("DELETE FROM {} WHERE NOT {}").format(staging.sql, receipted(part)))
        changes = [
            sql.SQL("DROP {}, RESET (autovacuum_enabled)").format(ROW_NUMBER),
            *(
                sql.SQL("RENAME {} TO {}").format(column(n), sql.Identifier(each.name))
                for n, each in enumerate(columns)
            ),
        ]
        statements = [sql.SQL("ALTER TABLE {} {}").format(staging.sql, change) for change in changes]
        statements.append(sql.SQL("COMMENT ON TABLE {} IS NULL").format(staging.sql))
        if staging.schema != self._table.schema:
            statements.append(
                sql.SQL("ALTER TABLE {} SET SCHEMA {}").format(staging.sql, sql.Identifier(self._table.schema or ""))
            )
        statements.append(
            sql.SQL("ALTER TABLE {} RENAME TO {}").format(
                self._table.beside(staging.name).sql, sql.Identifier(self._table.name)
            )
        )
        if key:
            statements.append(sql.SQL("ALTER TABLE {} ADD {}").format(self._table.sql, primary_key(key)))
        self._connection.execute(sql.SQL("; ").join(statements))


def skipped_note(policy: Policy) -> str:
    return {
        "upsert": "Rows were skipped because a later row had their key, or a trigger dropped them.",
        "skip_existing": "Rows were skipped because their key was there already, or a trigger dropped them.",
    }.get(policy.mode, "Rows were skipped because a trigger or rule of the table dropped them.")
