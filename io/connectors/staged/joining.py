"""Joining the batches of small files, since a batch costs much the same to convert and send whatever its length.

The joined batch passes for the first file's, with the lines of the others counted on. `Seams` undo that in a reject.
"""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from transforms.batch import LINE, Origin, lines_of, origin_of
from transforms.rejects import Reject


@dataclass(frozen=True)
class Seams:
    sources: list[str]
    starts: list[int]  # Of each file, in the joined batch's lines.
    shifts: list[int]  # What was added to each file's lines.

    def located(self, reject: Reject) -> Reject:
        if reject["line"] is None:
            return reject
        place = bisect_right(self.starts, reject["line"]) - 1
        return reject | {"source": self.sources[place], "line": reject["line"] - self.shifts[place]}


Joined = tuple[pa.RecordBatch, Seams | None]


class Joiner:
    """It joins only neighbours in the input, so that the order of rows, which settles keys, is still known."""

    def __init__(self) -> None:
        self._held: list[tuple[pa.RecordBatch, Origin]] = []

    def add(self, batch: pa.RecordBatch) -> list[Joined]:
        origin = origin_of(batch)
        if origin is None or lines_of(batch).null_count:
            return [*self.flush(), (batch, None)]
        ready = [] if self._goes_on_with(batch, origin) else self.flush()
        self._held.append((batch, origin))
        return ready if origin.next_source else ready + self.flush()

    def flush(self) -> list[Joined]:
        held, self._held = self._held, []
        filled = [(batch, origin) for batch, origin in held if len(batch)] or held[:1]
        if len(filled) < 2:
            return [(batch, None) for batch, _ in filled]
        lines: list[NDArray[np.int64]] = []
        seams, following = Seams([], [], []), 0
        for batch, origin in filled:
            own = lines_of(batch).to_numpy()
            shift = following - int(own.min()) if lines else 0
            lines.append(own + shift)
            seams.sources.append(origin.source)
            seams.starts.append(following)
            seams.shifts.append(shift)
            following = int(own.max()) + shift + 1
        joined = pa.concat_batches([batch for batch, _ in filled])
        place = joined.schema.get_field_index(LINE)
        return [(joined.set_column(place, joined.field(place), pa.array(np.concatenate(lines))), seams)]

    def _goes_on_with(self, batch: pa.RecordBatch, origin: Origin) -> bool:
        if not self._held:
            return False
        last, its_origin = self._held[-1]
        alike = last.schema.remove_metadata().equals(batch.schema.remove_metadata(), check_metadata=True)
        return bool(alike and its_origin.next_source == origin.source)
