"""What a system supplies to a polled read."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from connectors.positions import Advance, Position
from transforms.step import Applied

PositionsOf = Callable[[Sequence[str]], list[Position | None]]


@dataclass(frozen=True)
class Plan:
    parts: Sequence[Any]  # Each is read by one worker, in order.
    advances: Sequence[Advance] = ()
    notes: Collection[str] = ()
    has_more: bool = False


class Reader(Protocol):
    """One worker's connection. It raises `LoadError`."""

    def plan(self, positions_of: PositionsOf, *, following: bool) -> Plan:
        """Fix what lies between each stream's position and its present end. A follower may leave some for later."""

    def read(self, part: Any) -> Iterator[Applied]: ...

    def rows(self, batch: pa.RecordBatch) -> Iterable[Mapping[str, Any]]: ...

    def close(self) -> None: ...


class Source(Protocol):
    """An address with its settings. It travels in the pipeline, so it holds no connection."""

    def open(self) -> Reader: ...
