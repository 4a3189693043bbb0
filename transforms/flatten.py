"""The FlattenRecords transform."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from transforms.arrow_values import JSON, standardize
from transforms.batch import Mark, Series, path_of, series_of, stated_type
from transforms.column_types import TEXT
from transforms.flatten_rows import RowFlattener
from transforms.json.records import Leaves, named
from transforms.json.values import as_json, has_bare_json
from transforms.paths import Flattening, Path, dotted, is_within
from transforms.rejects import Fault, Rejects, rejects_of
from transforms.rows import Row
from transforms.step import Applied, AppliedToRows, Step


class FlattenRecords(Step):
    """Turns nested objects into columns: `{"a": {"b": 1}}` becomes `{"a_b": 1}`.

    It opens JSON columns, Arrow structs and nested dicts. Arrays stay whole, and a table stores them as JSON. When two
    paths give one name, the longer path gets the suffix `_2`. Paths are written with dots, such as `logs.log`.

    Args:
        separator: What joins the keys of a path.
        max_depth: How many levels of objects to open. Deeper ones stay whole. By default all are opened.
        root: The path of the record proper. What is outside it is left out. An array there gives a row for each object.
        fields: The only paths to keep, with all that is below them.
        explode: Paths of arrays that become a row for each element. An empty or missing array gives one row.
        keep: Paths of objects that stay whole.
        rejects: Where records go that lack the root.
    """

    def __init__(
        self,
        separator: str = "_",
        *,
        max_depth: int | None = None,
        root: str | None = None,
        fields: str | Sequence[str] = (),
        explode: str | Sequence[str] = (),
        keep: str | Sequence[str] = (),
        rejects: Rejects | None = None,
    ) -> None:
        super().__init__(rejects)
        self.flattening = how = Flattening.checked(separator, max_depth, root, fields, explode, keep)
        self.wanted = [dotted(path[len(how.root) :]) for path in how.fields + how.explode]

    def apply(self, batch: pa.RecordBatch) -> Applied:
        how = self.flattening
        has_root = np.full(len(batch), not how.root)
        columns = {
            path: series
            for each in series_of(batch)
            for path, series in self._unnest(path_of(each.field), each, has_root)
        }
        texts = {path: self._json_texts(path, series) for path, series in columns.items()}
        leaves = Leaves({path: each for path, each in texts.items() if each is not None}, len(batch), how)
        leaves.paths |= {path[:length] for path in columns for length in range(len(path) + 1)}
        leaves.settle(has_root)
        opened = leaves.series()
        flat: dict[Path, Series] = {}
        for path, series in columns.items():
            below = path[len(how.root) :]
            if texts[path] is not None:
                flat |= {inner: each for inner, each in opened.items() if is_within(inner, below)}
            elif how.keeps(path) and below:
                marks = None if series.marks is None else series.marks[leaves.records]
                flat[below] = Series(series.field, series.values.take(leaves.records), marks)
        faults = {row: [Fault(column=None, reason=reason)] for row, reason in leaves.faults.items()}
        return leaves.applied(batch, named(flat, how), list(rejects_of(batch, faults)) if faults else [])

    def _unnest(self, path: Path, series: Series, has_root: Any) -> Iterator[tuple[Path, Series]]:
        if not (pa.types.is_struct(series.values.type) and self.flattening.opens(path)):
            yield path, series
            return
        if path == self.flattening.root:
            has_root |= series.values.is_valid().to_numpy(zero_copy_only=False)
        for field, values in zip(series.values.type, series.values.flatten(), strict=True):
            yield from self._unnest((*path, field.name), Series(field, values), has_root)

    def _json_texts(self, path: Path, series: Series) -> pa.Array | None:
        """None for a column that holds nothing to open."""
        how = self.flattening
        if pa.types.is_nested(series.values.type):
            return standardize(series.values, dotted(path))[0] if path in (how.root, *how.explode) else None
        if stated_type(series.field) not in (JSON, TEXT if has_bare_json(series) else JSON) or not (
            how.opens(path) or path in how.explode
        ):
            return None
        # In a column, NULL stands for both null and a missing key.
        texts = as_json(series).fill_null("null")
        return (
            texts
            if series.marks is None
            else texts.take(pa.array(np.arange(len(texts)), mask=series.marks == Mark.ABSENT))
        )

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        flattener = RowFlattener(self.flattening)
        return AppliedToRows(list(map(flattener.flatten, rows)), flattener.found)
