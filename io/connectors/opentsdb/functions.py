"""Mappers that are Python functions. They see each row as the user made it, before it joins a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from connectors.direct.writer import CappedBatcher
from transforms.batch import without_lines
from transforms.rows import Row, as_mapping, to_batch

MapperFunction = Callable[[Any], Any]

_POINTS = "_beamload_points"
_ERROR = "_beamload_error"
_FIELDS = ("metric", "timestamp", "value", "tags")


class CallingBatcher(CappedBatcher):
    """Adds two columns to each batch: the points that the functions gave for a row, or the error that one raised."""

    def __init__(self, functions: Sequence[MapperFunction], most_rows: int) -> None:
        super().__init__(most_rows)
        self._functions = functions
        self._results: list[list[Row] | str] = []

    def add(self, element: Any) -> Sequence[pa.RecordBatch]:
        if isinstance(element, pa.RecordBatch | pa.Table):
            batches = super().add(element)
            return [_with(batch, list(map(self._call, without_lines(batch).to_pylist()))) for batch in batches]
        self._results.append(self._call(element))
        return super().add(element)

    def flush(self) -> list[pa.RecordBatch]:
        results, self._results = self._results, []
        return [_with(batch, results) for batch in super().flush() if results]

    def _call(self, row: Any) -> list[Row] | str:
        try:
            return [point for function in self._functions for point in _points(function(row))]
        except Exception as error:
            return f"The mapper raised {type(error).__name__}: {error}"


def take_points(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.RecordBatch, pa.Array, dict[int, str]]:
    """The batch as it was, the functions' points, the row of each, and the errors by row."""
    points, errors = batch[_POINTS], batch[_ERROR]
    failed = {row: error for row, error in enumerate(errors.to_pylist()) if error}
    made = pa.RecordBatch.from_struct_array(points.flatten())
    return batch.drop_columns([_POINTS, _ERROR]), made, points.value_parent_indices(), failed


def _points(result: Any) -> list[Row]:
    is_one = isinstance(result, Mapping) or hasattr(result, "_asdict") or not isinstance(result, Iterable)
    points = [] if result is None else map(as_mapping, [result] if is_one else result)
    return [{name: point[name] for name in _FIELDS} for point in points]


def _with(batch: pa.RecordBatch, results: Sequence[list[Row] | str]) -> pa.RecordBatch:
    points: list[Row] = []
    ends = [0]
    for result in results:
        points += [] if isinstance(result, str) else result
        ends.append(len(points))
    errors = pa.array([result if isinstance(result, str) else None for result in results], pa.string())
    lists = pa.ListArray.from_arrays(ends, to_batch(points).to_struct_array())
    return batch.append_column(_POINTS, lists).append_column(_ERROR, errors)
