"""Pieces kept on the local disk, in case they have to be sent again."""

import pickle
import shutil
import tempfile
import threading
from functools import cached_property
from typing import IO

import platformdirs

from connectors.staged.shapes import Piece

_BYTES_LEFT_FREE = 2 << 30


class Spool:
    """Pieces by their first row number. The file has no name, so it goes with the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._offsets: dict[int, int] = {}

    def add(self, first: int, piece: Piece) -> None:
        """Raises OSError rather than fill the disk."""
        if shutil.disk_usage(self._folder).free < _BYTES_LEFT_FREE:
            raise OSError(f"{self._folder} is nearly full.")
        with self._lock:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            offset = self._file.seek(0, 2)
            pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
            self._offsets[first] = offset

    @cached_property
    def _folder(self) -> str:
        return platformdirs.user_cache_dir("beamload", ensure_exists=True)  # The temporary one is often memory.

    def __len__(self) -> int:
        return len(self._offsets)

    def __contains__(self, first: int) -> bool:
        return first in self._offsets

    def __getitem__(self, first: int) -> Piece:
        with self._lock:
            assert self._file is not None
            self._file.seek(self._offsets[first])
            piece: Piece = pickle.load(self._file)
        return piece

    def close(self) -> None:
        if self._file:
            self._file.close()
