"""What a database supplies to the load protocol."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from connectors.staged.receipts import Receipt, RowNumbers
from connectors.staged.shapes import Column, Piece, Target
from connectors.staged.summary import Summary


class Session(Protocol):
    """One worker's connection, for one load. It retries temporary failures, and raises `LoadError` for the rest."""

    def describe(self) -> Target: ...

    def stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        """Commit the rows to the staging table of their shape. Each attempt takes fresh numbers."""

    def publish(self, receipts: Sequence[Receipt], so_far: Summary) -> Summary:
        """Move the receipted rows and record the load, in one transaction. A recorded load is only reported."""

    def discard(self) -> Summary | None:
        """End the load's other sessions and drop its staging. Returns its record, if it was published."""

    def create_statement(self, columns: Mapping[str, Column]) -> str: ...

    def close(self) -> None: ...


class Destination(Protocol):
    """A table's address. It travels in the pipeline, so it holds no connection."""

    @property
    def table(self) -> str: ...

    def open(self, load_id: str, *, in_process: bool) -> Session:
        """`in_process` says that all of the load's workers are threads of this process."""
