"""Finding a second value for one series and instant, which would make the server refuse whole queries."""

import tempfile
from dataclasses import dataclass
from typing import IO

import numpy as np
import platformdirs
from numpy.typing import NDArray

from connectors.opentsdb.points import Points
from connectors.opentsdb.series import MOST_SERIES

_RUN_POINTS = 1 << 19


@dataclass(frozen=True)
class _Run:
    """Points in the order of their keys: a row of keys and a row of values, in memory or at an offset of the file."""

    first: int
    last: int
    size: int
    place: NDArray[np.uint64] | int


class Seen:
    """The points of one bundle. All but the latest are on disk, and input in time order never reads them again."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._file: IO[bytes] | None = None

    def admit(self, points: Points) -> list[int]:
        """Remember the points, except those of rows that contradict earlier ones. Returns the contradicting points."""
        if not len(points):
            return []
        keys = points.millis.astype(np.uint64) * np.uint64(MOST_SERIES) + points.series.astype(np.uint64)
        order = np.argsort(keys, kind="stable")
        pairs = np.stack([keys[order], points.bits.view(np.uint64)[order]])
        against_earlier = np.sort(order[self._contradicted(pairs)])
        repeats = (pairs[0, 1:] == pairs[0, :-1]) & (pairs[1, 1:] != pairs[1, :-1])
        refused = {int(points.row[point]): point for point in against_earlier[::-1].tolist()}
        if repeats.any():
            _refuse_repeats(points, keys, np.flatnonzero(np.isin(keys, pairs[0, 1:][repeats])).tolist(), refused)
        self._add(pairs[:, ~np.isin(points.row[order], list(refused))] if refused else pairs)
        return sorted(refused.values())

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _contradicted(self, pairs: NDArray[np.uint64]) -> NDArray[np.bool_]:
        keys, values = pairs
        found = np.zeros(len(keys), bool)
        for run in self._runs:
            near = slice(keys.searchsorted(np.uint64(run.first)), keys.searchsorted(np.uint64(run.last), "right"))
            if near.start < near.stop:
                its_keys, its_values = self._load(run)
                at = its_keys.searchsorted(keys[near])
                found[near] |= (its_keys[at] == keys[near]) & (its_values[at] != values[near])
        return found

    def _load(self, run: _Run) -> NDArray[np.uint64]:
        if not isinstance(run.place, int):
            return run.place
        assert self._file is not None
        return np.memmap(self._file, np.uint64, "r", run.place, (2, run.size))

    def _add(self, pairs: NDArray[np.uint64]) -> None:
        # Merging runs of like size keeps them few.
        while self._runs and not isinstance(last := self._runs[-1].place, int) and last.size <= 2 * pairs.size:
            self._runs.pop()
            pairs = np.concatenate([last, pairs], axis=1)
            if pairs[0, last.shape[1] - 1] > pairs[0, last.shape[1]]:
                pairs = pairs.take(np.argsort(pairs[0], kind="stable"), axis=1)
        if size := pairs.shape[1]:
            place = self._save(pairs) if size >= _RUN_POINTS else pairs
            self._runs.append(_Run(int(pairs[0, 0]), int(pairs[0, -1]), size, place))
            self._runs.sort(key=lambda run: not isinstance(run.place, int))

    def _save(self, pairs: NDArray[np.uint64]) -> int:
        folder = platformdirs.user_cache_dir("beamload", ensure_exists=True)  # The temporary one is often memory.
        self._file = self._file or tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        offset = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(pairs).data)
        self._file.flush()
        return offset


def _refuse_repeats(points: Points, keys: NDArray[np.uint64], disputed: list[int], refused: dict[int, int]) -> None:
    """The first row wins. A row that loses sends none of its points, so they contradict nothing."""
    by_row: dict[int, list[int]] = {}
    for point in disputed:
        by_row.setdefault(int(points.row[point]), []).append(point)
    settled: dict[int, int] = {}
    for row, its_points in by_row.items():
        own: dict[int, int] = {}
        for point in its_points:
            key, value = int(keys[point]), int(points.bits[point])
            if own.setdefault(key, settled.get(key, value)) != value:
                refused.setdefault(row, point)
        if row not in refused:
            settled |= own
