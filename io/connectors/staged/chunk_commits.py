"""What the protocol needs for pieces that commit straight to the target."""

import threading
from dataclasses import dataclass, field

from connectors.staged.shapes import Piece
from transforms.rejects import Limit, Reject


@dataclass(frozen=True)
class Committed:
    """What became of one piece's rows."""

    written: int = 0
    skipped: int = 0
    held_back: int = 0  # Good rows that were not committed, because the reject limit was passed.
    refused: list[Reject] = field(default_factory=list)
    notes: frozenset[str] = frozenset()


class RunningLimit:
    """The reject limit, applied to the rows that this process has seen so far. Publish applies it to them all."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._by_piece: dict[object, tuple[int, int]] = {}
        self._read = self._rejected = 0
        self.passed = False

    def admits(self, piece: Piece, refused: int) -> bool:
        """Whether the piece may commit. A file's piece that is tried again counts once."""
        unread = piece.origin.rejected if piece.origin else 0
        read, rejected = piece.rows + piece.rejected + unread, piece.rejected + unread + refused
        with self._lock:
            read_before, rejected_before = self._by_piece.get((piece.origin, piece.first_line), (0, 0))
            if piece.origin:
                self._by_piece[piece.origin, piece.first_line] = read, rejected
            self._read += read - read_before
            self._rejected += rejected - rejected_before
            self.passed = self.passed or not self._limit.allows(self._rejected, self._read)
            return not self.passed


running_limits: dict[str, RunningLimit] = {}  # By run.
