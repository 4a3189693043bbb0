"""Points as columns of numbers, and their JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms import json_text


@dataclass(frozen=True)
class Points:
    row: NDArray[np.int64]  # In its batch.
    series: NDArray[np.int64]
    millis: NDArray[np.int64]
    bits: NDArray[np.int64]  # An integer, or the bits of a float.
    is_integer: NDArray[np.bool_]

    @classmethod
    def by_row(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        joined = cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))
        return joined[np.argsort(joined.row, kind="stable")]

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Any) -> Self:
        return type(self)(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def without_rows(self, rows: Sequence[int]) -> Self:
        return self[~np.isin(self.row, rows)] if rows else self

    def json(self, openings: Sequence[str]) -> pa.Array:
        """Each point's object, followed by a comma. `openings` has the start of it for each series."""
        series, times = pa.array(self.series).dictionary_encode(), pa.array(self.millis).dictionary_encode()
        starts = pa.array([openings[number] for number in series.dictionary.to_pylist()], pa.string())
        # An instant has one spelling, whatever the input's unit. Seconds take the server half the space.
        millis = np.asarray(times.dictionary)
        spelled = pa.array(np.where(millis % 1000, millis, millis // 1000)).cast(pa.string())
        middles = json_text.concatenate(spelled, ',"value":')
        return json_text.concatenate(starts.take(series.indices), middles.take(times.indices), self._values(), "},")

    def _values(self) -> pa.Array:
        if self.is_integer.all():
            return pa.array(self.bits).cast(pa.string())
        if not self.is_integer.any():
            return json_text.floats(pa.array(self.bits.view(np.float64)))
        floats = json_text.floats(pa.array(self.bits.view(np.float64), mask=self.is_integer))
        return pc.coalesce(floats, pa.array(self.bits, mask=~self.is_integer).cast(pa.string()))
