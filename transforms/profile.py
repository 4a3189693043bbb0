"""Types for a whole input, for when its text must become Python values before any table is in sight."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from transforms.cast import Spelling
from transforms.column_types import EMPTY, TEXT, ColumnType, common_type
from transforms.respell import infer_field
from transforms.rows import python_values, to_rows

Profile = Mapping[str, ColumnType]
_VALUES_AT_A_TIME = 25_000  # Their objects stay within the cache.


def profile(batch: pa.RecordBatch, spelling: Spelling) -> Profile:
    return {field.name: infer_field(field, batch[field.name], EMPTY, spelling)[0].type for field in batch.schema}


def merge_profiles(profiles: Iterable[Any]) -> Any:
    merged: dict[str, ColumnType] = {}
    for each in profiles:
        for name, column_type in each.items():
            merged[name] = common_type(merged.get(name, EMPTY), column_type)
    return merged


def typed_rows(batch: pa.RecordBatch, types: Profile, spelling: Spelling) -> Iterator[dict[str, Any]]:
    """The batch as dicts. A column that `types` does not name stays text."""
    columns = [
        infer_field(field, text, types.get(field.name, TEXT), spelling)[0]
        for field, text in zip(batch.schema, batch.columns, strict=True)
    ]
    step = max(1, _VALUES_AT_A_TIME // max(1, len(columns)))
    for start in range(0, len(batch), step):
        values = [python_values(column.values.slice(start, step), column.type) for column in columns]
        yield from to_rows(batch.schema.names, values, min(step, len(batch) - start))
