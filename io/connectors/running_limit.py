"""The reject limit for rows that are stored as they come."""

import threading
from collections.abc import Iterable
from typing import NoReturn, Protocol

from connectors.reject_files import RejectFile
from transforms.batch import Origin
from transforms.errors import LoadError
from transforms.rejects import Limit, Reject

_MOST_REMEMBERED = 20_000


class Counted(Protocol):
    """Some rows on their way to a destination."""

    @property
    def rows(self) -> int: ...

    @property
    def rejected(self) -> int:
        """Those that were taken out of them."""

    @property
    def origin(self) -> Origin | None: ...

    @property
    def first_line(self) -> int | None: ...


class RunningLimit:
    """The reject limit, applied to the rows that this process has seen so far. The last step applies it to them all."""

    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._by_piece: dict[object, tuple[int, int]] = {}
        self._read = self._rejected = 0
        self.passed = False

    def admits(self, piece: Counted, refused: int) -> bool:
        """Whether the piece may commit. A file's piece that is tried again counts once."""
        unread = piece.origin.rejected if piece.origin else 0
        read, rejected = piece.rows + piece.rejected + unread, piece.rejected + unread + refused
        with self._lock:
            read_before, rejected_before = self._by_piece.get((piece.origin, piece.first_line), (0, 0))
            if piece.origin:
                self._by_piece[piece.origin, piece.first_line] = read, rejected
            if len(self._by_piece) > _MOST_REMEMBERED:  # An input that never ends would fill the memory.
                del self._by_piece[next(iter(self._by_piece))]
            self._read += read - read_before
            self._rejected += rejected - rejected_before
            self.passed = self.passed or not self._limit.allows(self._rejected, self._read)
            return not self.passed


def passed_partway(limit: Limit) -> str:
    return f"The rejects passed the limit of {limit.text} partway. Raise --max_rejects to go on."


def fail_bundle(limit: Limit, file: RejectFile, rejects: Iterable[Reject]) -> NoReturn:
    """On a stream no last step comes to report the limit. The bundle must fail, or its rows would count as done."""
    places = "".join(f" The last are in {shard.path}" for shard in file.write_shard(rejects))
    raise LoadError(f"The rejects passed the limit of {limit.text}.{places}")


running_limits: dict[str, RunningLimit] = {}  # By run.
