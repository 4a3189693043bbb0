"""What the protocol needs for pieces that commit straight to the target."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from transforms.errors import LoadError
from transforms.rejects import Reject


class Lines(NamedTuple):
    """The lines of a file by which a ledger knows a piece's rows."""

    path: str
    first: int
    packed: bytes

    @classmethod
    def of(cls, path: str, lines: NDArray[np.int64]) -> Self:
        return cls(path, int(lines.min()), pack_lines(lines))


@dataclass(frozen=True)
class Committed:
    """What became of one piece's rows."""

    written: int = 0
    skipped: int = 0
    held_back: int = 0  # Good rows that were not committed, because the reject limit was passed.
    refused: list[Reject] = field(default_factory=list)
    notes: frozenset[str] = frozenset()
    lines: Lines | None = None


def check_each_line_once(chunks: Iterable[Committed]) -> None:
    """A ledger takes a line's second piece for a retry. Among the attempts that succeeded, none is one."""
    for path, pieces in groupby(sorted(filter(None, (chunk.lines for chunk in chunks))), lambda each: each.path):
        seen = np.empty(0, np.int64)
        for piece in pieces:
            seen, lines = seen[seen >= piece.first], unpack_lines(piece.packed)
            if len(seen) and (again := np.intersect1d(seen, lines)).size:
                raise LoadError(
                    f"{path}, line {again[0]} reached the sink in two batches. Chunk commits know a row by its line, "
                    "so only one of them was written. Remove its file's rows, and load it atomically."
                )
            seen = np.concatenate([seen, lines])


def pack_lines(lines: NDArray[np.int64]) -> bytes:
    return zlib.compress(np.diff(lines, prepend=0).astype("<i8").tobytes(), 1)


def unpack_lines(packed: bytes) -> NDArray[np.int64]:
    return np.cumsum(np.frombuffer(zlib.decompress(packed), "<i8"))
