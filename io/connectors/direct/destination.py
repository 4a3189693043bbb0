"""What a system supplies to a direct write."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa

from transforms.rejects import Reject

REPLACED = "Rows were skipped because another row of the input had their key, and replaced them."


@dataclass(frozen=True)
class Outcome:
    """What became of a parcel's rows. Unless there is an error, each is written, rejected or skipped."""

    written: int = 0  # Confirmed by the server.
    rejects: Sequence[Reject] = ()
    skipped: int = 0
    notes: Collection[str] = ()
    error: str | None = None  # Why the load cannot go on.
    in_doubt: int = 0  # Rows that do not count as written, yet may be stored in whole or in part.
    keys: bytes = b""  # Eight bytes for the key of each written row, if a row replaces the one that has its key.
    counts: Mapping[str, int] = field(default_factory=dict)  # Of other things than rows, added up for the notes.


@dataclass(frozen=True)
class Parcel:
    rows: int
    # Runs on another thread, retries temporary failures, and returns once the server has answered for every row.
    # If it raises `LoadError`, all of the rows are in doubt.
    deliver: Callable[[], Outcome]


@dataclass(frozen=True)
class Prepared:
    """A batch that has been checked. Each of its rows is in one parcel, rejected or skipped."""

    parcels: Iterable[Parcel]  # Not looked at once the reject limit is passed.
    rejects: Sequence[Reject] = ()
    skipped: int = 0
    notes: Collection[str] = ()
    lacking: Collection[str] = ()  # Fields that the user named and the batch lacks. Some batch must have each.


class Sender(Protocol):
    """One worker's connection."""

    def start_bundle(self) -> None:
        """Forget the rows seen so far. A bundle that failed may bring them again."""

    def prepare(self, batch: pa.RecordBatch) -> Prepared:
        """Check and encode rows, while earlier parcels are on their way. It stores none of them."""

    def close(self) -> None: ...


class Destination(Protocol):
    """An address with its settings. It travels in the pipeline, so it holds no connection."""

    @property
    def table(self) -> str:
        """Its name in the summary."""

    def open(self) -> Sender:
        """Raises `LoadError` if the server cannot be reached."""
