"""What a database supplies to the load protocol."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from connectors.positions import Advance
from connectors.running_limit import RunningLimit
from connectors.staged.chunk_commits import Committed
from connectors.staged.history import History
from connectors.staged.policy import Policy
from connectors.staged.receipts import Receipt, RowNumbers
from connectors.staged.shapes import Column, Piece, Target
from connectors.summary import Summary
from transforms.batch import FileVersion
from transforms.rejects import Reject


@dataclass(frozen=True)
class Run:
    id: str  # Made when the graph is built, so that a restarted job publishes once.
    policy: Policy
    in_process: bool  # Whether all workers are threads of one process, with which the job ends.
    saved: bool = False  # The graph is run many times, so `id` cannot name a load.
    saved_load_id: str | None = None  # What names it instead. Only publish knows it.

    @property
    def load_id(self) -> str:
        return self.policy.load_id or self.saved_load_id or self.id


@dataclass(frozen=True)
class Publication:
    receipts: Sequence[Receipt]
    files: Collection[FileVersion]
    so_far: Summary
    # Called before the commit with the rows that the server refused. It saves all rejects, and raises past the limit.
    settle: Callable[[Iterable[Reject]], Summary]
    advances: Sequence[Advance] = ()  # Of the offsets in the sink's own `offset_ledger`.


class Session(Protocol):
    """One worker's connection, for one run. It retries temporary failures, and raises `LoadError` for the rest."""

    def describe(self) -> Target: ...

    def history(self) -> History: ...

    def stage(self, piece: Piece, numbers: RowNumbers) -> Receipt:
        """Commit the rows to the staging table of their shape. Each attempt takes fresh numbers."""

    def commit(self, piece: Piece, limit: RunningLimit) -> Committed:
        """Commit the rows to the existing target, except lines of a file that an earlier attempt committed."""

    def publish(self, publication: Publication) -> Summary:
        """Move the receipted rows and record the load, in one transaction. A recorded load is only reported."""

    def discard(self) -> Summary | None:
        """End the run's other sessions and drop its staging. Returns its summary, if it was published."""

    def create_statement(self, columns: Mapping[str, Column]) -> str: ...

    def close(self) -> None: ...


class Destination(Protocol):
    """A table's address. It travels in the pipeline, so it holds no connection."""

    @property
    def table(self) -> str: ...

    def open(self, run: Run) -> Session: ...
