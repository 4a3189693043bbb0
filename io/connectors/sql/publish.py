"""Bringing a load's staged pieces into its target. The rows go in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa
import sqlalchemy as sa

from connectors.sql.alterations import Alterations, holding
from connectors.sql.catalog import Name
from connectors.sql.dialect import Dialect
from connectors.sql.insertion import Insertion
from connectors.sql.ledger import Ledger
from connectors.sql.staging import Staging
from connectors.sql.values import converted
from connectors.staged.destination import Publication
from connectors.staged.fitting import fit_existing, fit_new, new_key
from connectors.staged.policy import Policy
from connectors.staged.receipts import Receipt, Staged, by_shape, in_input_order
from connectors.staged.shapes import Column, Target
from connectors.summary import Summary
from transforms.column_types import DECIMAL, TIMESTAMPTZ


@dataclass(frozen=True)
class Publisher:
    connection: sa.Connection
    dialect: Dialect
    table: Name
    target: Target
    policy: Policy
    staging: Staging
    ledger: Ledger
    alterations: Alterations

    def publish(self, publication: Publication) -> Summary:
        parts, receipts = by_shape(publication.receipts), in_input_order(publication.receipts)
        for part in parts:
            self.staging.check(self.connection, part)
        created = None
        if self.target.columns is not None:
            columns, notes = self._alter(parts)
            key: Sequence[str] = self.target.key
        elif parts or not self.policy.only_new_files:
            columns = self._sized(fit_new(parts, self.target), receipts)
            key = new_key(parts, columns, self.policy)
            created = self.alterations.create(self.connection, columns.values(), key)
            notes = self._remember(list(columns.values()), whole_table=True)
        else:
            return publication.settle([])

        if self.policy.mode == "replace" and created is None:
            self.alterations.delete_all(self.connection)
        with closing(Insertion(self.connection, self.dialect, self.table, columns, self.policy, key)) as insertion:
            summary = publication.settle(
                reject
                for receipt in receipts
                for reject in insertion.write(self.staging.piece(self.connection, receipt), receipt.source)
            )
        if created is None:
            self.policy.check_not_emptied(self.target.name, insertion.written)
        skipped = sum(part.rows for part in parts) - insertion.written - insertion.refused
        return summary | {
            "table": self.target.name,
            "written": summary["written"] + insertion.written,
            "skipped": summary["skipped"] + skipped,
            "created": created,
            "notes": summary["notes"] + notes + ([self.policy.why_skipped] if skipped else []),
        }

    def _alter(self, parts: Sequence[Staged]) -> tuple[dict[str, Column], list[str]]:
        fit = fit_existing(parts, self.target, self.policy)
        added = self._sized(fit.added, [receipt for part in parts for receipt in part.receipts])
        widened = [fit.filled[key] for key in fit.widened]
        notes = [self.alterations.add(self.connection, each) for each in added.values()]
        notes += [self.alterations.widen(self.connection, each) for each in widened]
        return fit.filled | added, notes + self._remember([*added.values(), *widened], whole_table=False)

    def _remember(self, columns: Sequence[Column], *, whole_table: bool) -> list[str]:
        if columns:
            self.ledger.note_columns(self.connection, columns, whole_table=whole_table)
            if self.dialect.commits_on_ddl:  # As the columns are, which a crash would leave.
                self.connection.commit()
        return [f"The column {each.name} holds its times in UTC." for each in columns if each.type == TIMESTAMPTZ]

    def _sized(self, columns: Mapping[str, Column], receipts: Sequence[Receipt]) -> dict[str, Column]:
        return {
            key: holding(each, self.dialect, self._decimals(key, receipts))
            if each.inferred and each.type == DECIMAL
            else each
            for key, each in columns.items()
        }

    def _decimals(self, key: str, receipts: Sequence[Receipt]) -> Iterator[pa.Array]:
        for receipt in receipts:
            if key in receipt.shape.keys:
                place = receipt.shape.keys.index(key)
                values = self.staging.piece(self.connection, receipt).columns[place]
                yield converted(values, receipt.shape.types[place][1], DECIMAL).values
