"""A user's function on each record, without losing the records' lines."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from transforms.batch import LINE, Mark, lines_of, origin_of, series_of, with_origin, with_series
from transforms.json.values import json_rows
from transforms.rejects import Fault, Reject, Rejects, reject_of
from transforms.rows import Row, as_mapping, to_batch
from transforms.step import Applied, AppliedToRows, Step


class MapRecords(Step):
    """Calls a function with each record as a dict. It returns a record, a list of them, or None to skip it.

    An exception rejects the record.
    """

    def __init__(self, function: Callable[[dict[str, Any]], Any], *, rejects: Rejects | None = None) -> None:
        super().__init__(rejects)
        self._function = function

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        return AppliedToRows(list(map(self._outcome, rows)))

    def apply(self, batch: pa.RecordBatch) -> Applied:
        origin = origin_of(batch)
        rows: list[Row] = []
        lines, rejects, skipped = [], [], 0
        for line, outcome in zip(lines_of(batch).to_pylist(), map(self._outcome, json_rows(batch)), strict=True):
            if isinstance(outcome, list):
                rows += outcome
                lines += [line] * len(outcome)
                skipped += not outcome
            else:
                rejects.append(outcome | {"source": origin.source if origin else None, "line": line})
        made = len(rows) + len(rejects) + skipped - len(batch)
        series = [
            replace(each, marks=np.array([Mark.ABSENT * (each.field.name not in row) for row in rows], np.int8))
            if each.values.null_count
            else each
            for each in series_of(to_batch(rows))
        ]
        origin = origin and replace(origin, has_header=False, distinct_lines=origin.distinct_lines and not made)
        numbered = with_origin(pa.record_batch({LINE: pa.array(lines, pa.int64())}), origin)
        return Applied(len(batch), with_series(numbered, series), rejects, skipped, made)

    def _outcome(self, row: Row) -> list[Row] | Reject:
        try:
            result = self._function(dict(row))
        except Exception as error:
            reason = f"{getattr(self._function, '__name__', 'The function')} raised {error!r}."
            return reject_of(dict(row), [Fault(column=None, reason=reason)])
        return list(map(as_mapping, [] if result is None else result if isinstance(result, list) else [result]))
