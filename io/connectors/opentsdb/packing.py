"""Cutting points into requests that the server takes, and delivering each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from connectors.direct import Outcome, Parcel
from connectors.opentsdb.points import Points
from connectors.opentsdb.server import Server, TooLargeError, Verdict
from transforms.rejects import Fault, rejects_of
from transforms.text_buffers import text_bytes

_POINTS_AT_A_TIME = 60_000  # As text.
_FILL = 0.96  # Of the limit, so that few requests have to be compressed twice.


@dataclass(frozen=True)
class _Request:
    text: memoryview
    bounds: NDArray[np.int64]  # Where each of its points starts in the text, and where the last ends.
    body: bytes

    def __len__(self) -> int:
        return len(self.bounds) - 1


class Packer:
    """A parcel holds whole rows, so that one outcome settles each. It is one request unless a row needs more."""

    def __init__(self, server: Server, batch_size: int) -> None:
        self._server = server
        self._batch_size = batch_size
        self._bytes_a_point = 10.0

    def parcels(self, batch: pa.RecordBatch, points: Points, openings: Sequence[str]) -> Iterator[Parcel]:
        start = 0
        while start < len(points):
            end = _row_end(points.row, start, start + max(_POINTS_AT_A_TIME, self._batch_size))
            rows, texts = points.row[start:end], points[start:end].json(openings)
            text, bounds = text_bytes(texts).data, np.cumsum(np.append(0, pc.binary_length(texts)))
            done = 0
            # What is too little to fill a request waits for the next points.
            while done < len(rows) and (end == len(points) or not done or len(rows) - done >= self._fitting()):
                request = self._next_request(rows, text, bounds, done)
                its_rows = rows[done : done + len(request)]
                count = 1 + np.count_nonzero(its_rows[1:] != its_rows[:-1])
                yield Parcel(int(count), partial(self._deliver, batch, its_rows, int(count), request))
                done += len(its_rows)
            start += done

    def _fitting(self) -> int:
        return max(1, min(self._batch_size, int(self._server.most_bytes * _FILL / self._bytes_a_point)))

    def _next_request(
        self, rows: NDArray[np.int64], text: memoryview, bounds: NDArray[np.int64], start: int
    ) -> _Request:
        count = self._fitting()
        while True:
            end = _row_end(rows, start, start + count)
            request = self._request(text, bounds[start : end + 1])
            fits = len(request.body) <= self._server.most_bytes
            if end < len(rows) or not fits:  # A short last request compresses worse than a full one.
                self._bytes_a_point = len(request.body) / (end - start)
            if fits or rows[start] == rows[end - 1]:
                return request
            count = min(self._fitting(), end - start - 1)

    def _request(self, text: memoryview, bounds: NDArray[np.int64]) -> _Request:
        return _Request(text, bounds, self._server.body(text[bounds[0] : bounds[-1]]))

    def _deliver(self, batch: pa.RecordBatch, rows: NDArray[np.int64], count: int, request: _Request) -> Outcome:
        verdict = self._put(request)
        faults: dict[int, list[Fault]] = {}
        for place, reason in verdict.refused.items():
            faults.setdefault(int(rows[place]), []).append(Fault(column=None, reason=reason))
        stored_in_part = set(np.delete(rows, list(verdict.refused)).tolist()) & set(faults) if faults else ()
        return Outcome(
            written=count - len(faults),
            rejects=list(rejects_of(batch, faults)) if faults else (),
            notes=[verdict.note] if verdict.note else (),
            in_doubt=len(stored_in_part),
            counts={"Points written": len(rows) - len(verdict.refused)},
        )

    def _put(self, request: _Request) -> Verdict:
        count = len(request)
        try:
            if count == 1 or (count <= self._batch_size and len(request.body) <= self._server.most_bytes):
                return self._server.put(request.body, count)
        except TooLargeError:
            if count == 1:
                raise
        half = count // 2
        halves = request.bounds[: half + 1], request.bounds[half:]
        first, second = (self._put(self._request(request.text, bounds)) for bounds in halves)
        refused = first.refused | {half + place: reason for place, reason in second.refused.items()}
        return Verdict(refused, first.note or second.note)


def _row_end(rows: NDArray[np.int64], start: int, wanted: int) -> int:
    """The last end of a row up to `wanted`, or else the end of the row at `start`."""
    if wanted >= len(rows):
        return len(rows)
    end = int(rows.searchsorted(rows[wanted]))
    return end if end > start else int(rows.searchsorted(rows[start], "right"))
