"""What a `pyarrow.RecordBatch` carries besides its values: its origin, its lines, and what is known of its columns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from transforms.column_types import ColumnType

LINE = "_beamload_line"
ABSENT = "_beamload_absent"  # In sparse records: for each column, where a record lacks it rather than has NULL.
_ORIGIN = b"beamload.origin"
_TYPE = b"beamload.type"
_PATH = b"beamload.path"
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


def file_batch(names: Sequence[str], text: Sequence[pa.Array], origin: Origin, lines: pa.Array) -> pa.RecordBatch:
    """A batch of text as a file holds it. Its types are left to whoever has seen the table."""
    fields = map(undecided_field, names)
    schema = pa.schema([*fields, pa.field(LINE, pa.int64())], {_ORIGIN: json.dumps(asdict(origin))})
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


def with_path(field: pa.Field, path: Sequence[str] | None) -> pa.Field:
    """A flattened field remembers where it was, since two paths can flatten to one name."""
    others = {key: value for key, value in (field.metadata or {}).items() if key != _PATH}
    return field.with_metadata(others | ({_PATH: json.dumps(path)} if path else {}))


def path_of(field: pa.Field) -> tuple[str, ...]:
    stated = (field.metadata or {}).get(_PATH)
    return tuple(json.loads(stated)) if stated else (field.name,)


def with_origin(batch: pa.RecordBatch, origin: Origin | None) -> pa.RecordBatch:
    return batch.replace_schema_metadata({_ORIGIN: json.dumps(asdict(origin))} if origin else None)


def with_more_rejected(batch: pa.RecordBatch, count: int) -> pa.RecordBatch:
    origin = origin_of(batch) if count else None
    return with_origin(batch, replace(origin, rejected=origin.rejected + count)) if origin else batch


def origin_of(batch: pa.RecordBatch) -> Origin | None:
    stated = json.loads((batch.schema.metadata or {}).get(_ORIGIN, "null"))
    return Origin(**stated | {"file": stated["file"] and FileVersion(**stated["file"])}) if stated else None


def lines_of(batch: pa.RecordBatch) -> pa.Array:
    return batch.column(LINE) if LINE in batch.schema.names else pa.nulls(len(batch), pa.int64())


def without_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Only the user's columns."""
    reserved = [name for name in (LINE, ABSENT) if batch.schema.get_field_index(name) >= 0]
    return batch.drop_columns(reserved) if reserved else batch


def absent_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    if batch.schema.get_field_index(ABSENT) < 0:
        return {}
    masks = batch.column(ABSENT)
    return dict(zip(masks.type.names, masks.flatten(), strict=True))


def with_columns(
    batch: pa.RecordBatch, columns: Sequence[tuple[pa.Field, pa.Array]], absent: Mapping[str, pa.Array]
) -> pa.RecordBatch:
    """The same rows, with other columns."""
    result = batch.select([LINE] if LINE in batch.schema.names else [])
    if masks := {field.name: absent[field.name] for field, _ in columns if field.name in absent}:
        result = result.append_column(ABSENT, pa.StructArray.from_arrays(list(masks.values()), list(masks)))
    if not columns:
        return result
    schema = pa.schema([*(field for field, _ in columns), *result.schema], batch.schema.metadata)
    return pa.RecordBatch.from_arrays([*(values for _, values in columns), *result.columns], schema=schema)
