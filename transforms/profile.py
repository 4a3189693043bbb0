"""Types for a whole input, for when its text must become Python values before any table is in sight."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import pyarrow as pa

from transforms.cast import Spelling
from transforms.column_types import DECIMAL, EMPTY, TEXT, ColumnType, common_type
from transforms.respell import infer_field

Profile = Mapping[str, ColumnType]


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
    names, columns = batch.schema.names, []
    for field, text in zip(batch.schema, batch.columns, strict=True):
        column, _ = infer_field(field, text, types.get(field.name, TEXT), spelling)
        values = column.values.to_pylist()
        columns.append([value and Decimal(value) for value in values] if column.type == DECIMAL else values)
    return (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
