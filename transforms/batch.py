"""What a `pyarrow.RecordBatch` carries besides its values: its origin, its lines, and what is known of its columns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from transforms.column_types import ColumnType

LINE = "_beamload_line"
MARKS = "_beamload_marks"  # A struct, with the `Mark`s of the columns that have any.
_ORIGIN = b"beamload.origin"
_TYPE = b"beamload.type"
_PATH = b"beamload.path"
_CLOCK = b"beamload.clock"
_UNDECIDED = b"?"


@dataclass(frozen=True)
class FileVersion:
    path: str  # Absolute.
    size: int
    modified: float
    digest: str | None = None

    def matches(self, other: "FileVersion | None") -> bool:
        """Whether the two hold the same bytes, as far as can be told."""
        if other is None or self.size != other.size:
            return False
        return self.digest == other.digest if self.digest and other.digest else self.modified == other.modified


@dataclass(frozen=True)
class Origin:
    source: str  # As messages show it.
    file: FileVersion | None  # None for a source that is not a file, such as a feed.
    first_line: int
    rejected: int  # Records among the batch's lines that were rejected on the way.
    has_header: bool = True  # Otherwise the source's next batch may bring other columns.
    distinct_lines: bool = True  # Whether a line tells a row from all others of its source.
    # Set on a small file's only batch: the file that is next in the input's order, and whose only batch follows.
    next_source: str | None = None


class Mark(IntEnum):
    """What JSON says of a value, and its column cannot."""

    ABSENT = 1  # The record lacks the key, rather than has null there.
    STRING = 2  # The text stood in quotes.
    BARE = 4  # The text is JSON of another kind, in a column of several kinds.


@dataclass(frozen=True)
class Series:
    """One of a batch's columns, with all that is known of it."""

    field: pa.Field
    values: pa.Array
    marks: NDArray[np.int8] | None = None


def file_batch(names: Sequence[str], text: Sequence[pa.Array], origin: Origin, lines: pa.Array) -> pa.RecordBatch:
    """A batch of text as a file holds it. Its types are left to whoever has seen the table."""
    fields = map(undecided_field, names)
    schema = pa.schema([*fields, pa.field(LINE, pa.int64())], _stated(origin))
    return pa.RecordBatch.from_arrays([*text, lines], schema=schema)


def undecided_field(name: str) -> pa.Field:
    return pa.field(name, pa.string(), metadata={_TYPE: _UNDECIDED})


def typed_field(name: str, values: pa.Array, column_type: ColumnType) -> pa.Field:
    """A field that states its type, for values such as decimals and UUIDs that travel as text."""
    return pa.field(name, values.type, metadata={_TYPE: column_type.name.encode()})


def is_undecided(field: pa.Field) -> bool:
    return bool(field.type == pa.string() and (field.metadata or {}).get(_TYPE) == _UNDECIDED)


def stated_type(field: pa.Field) -> ColumnType | None:
    name = (field.metadata or {}).get(_TYPE, _UNDECIDED)
    return None if name == _UNDECIDED else ColumnType.named(name.decode())


def as_clock(field: pa.Field) -> pa.Field:
    """Its values are the present time, which any column of dates or times can hold in its own way."""
    return field.with_metadata({**field.metadata, _CLOCK: b""})


def is_clock(field: pa.Field) -> bool:
    return _CLOCK in (field.metadata or {})


def with_path(field: pa.Field, path: Sequence[str] | None) -> pa.Field:
    """A flattened field remembers where it was, since two paths can flatten to one name."""
    others = {key: value for key, value in (field.metadata or {}).items() if key != _PATH}
    return field.with_metadata(others | ({_PATH: json.dumps(path)} if path else {}))


def path_of(field: pa.Field) -> tuple[str, ...]:
    stated = (field.metadata or {}).get(_PATH)
    return tuple(json.loads(stated)) if stated else (field.name,)


def with_origin(batch: pa.RecordBatch, origin: Origin | None) -> pa.RecordBatch:
    return batch.replace_schema_metadata(_stated(origin) if origin else None)


def _stated(origin: Origin) -> dict[bytes, str]:
    return {_ORIGIN: json.dumps(origin, default=vars)}


def with_more_rejected(batch: pa.RecordBatch, count: int) -> pa.RecordBatch:
    origin = origin_of(batch) if count else None
    return with_origin(batch, replace(origin, rejected=origin.rejected + count)) if origin else batch


def origin_of(batch: pa.RecordBatch) -> Origin | None:
    stated = json.loads((batch.schema.metadata or {}).get(_ORIGIN, "null"))
    return Origin(**stated | {"file": stated["file"] and FileVersion(**stated["file"])}) if stated else None


def lines_of(batch: pa.RecordBatch) -> pa.Array:
    return batch.column(LINE) if batch.schema.get_field_index(LINE) >= 0 else pa.nulls(len(batch), pa.int64())


def without_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Only the user's columns."""
    reserved = [name for name in (LINE, MARKS) if batch.schema.get_field_index(name) >= 0]
    return batch.drop_columns(reserved) if reserved else batch


def series_of(batch: pa.RecordBatch) -> list[Series]:
    data, marks = without_lines(batch), {}
    if batch.schema.get_field_index(MARKS) >= 0:
        struct = batch.column(MARKS)
        marks = {name: each.to_numpy() for name, each in zip(struct.type.names, struct.flatten(), strict=True)}
    return [
        Series(field, values, marks.get(field.name)) for field, values in zip(data.schema, data.columns, strict=True)
    ]


def with_series(batch: pa.RecordBatch, series: Sequence[Series]) -> pa.RecordBatch:
    """The same rows, with other columns."""
    fields, columns = [each.field for each in series], [each.values for each in series]
    reserved = {LINE: batch.column(LINE)} if batch.schema.get_field_index(LINE) >= 0 else {}
    if marks := {each.field.name: pa.array(each.marks) for each in series if each.marks is not None}:
        reserved[MARKS] = pa.StructArray.from_arrays(list(marks.values()), list(marks))
    if not fields and not reserved:
        return batch.select([])
    schema = pa.schema([*fields, *((name, each.type) for name, each in reserved.items())], batch.schema.metadata)
    return pa.RecordBatch.from_arrays([*columns, *reserved.values()], schema=schema)
