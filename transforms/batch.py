"""What a `pyarrow.RecordBatch` carries besides its values: its source, its lines and the standing of its text."""

from collections.abc import Sequence

import pyarrow as pa

from transforms.column_types import ColumnType

LINE = "_beamload_line"
_SOURCE = b"beamload.source"
_TYPE = b"beamload.type"
_UNDECIDED = b"?"


def file_batch(names: Sequence[str], text: Sequence[pa.Array], source: str, lines: pa.Array) -> pa.RecordBatch:
    """A batch of text as a file holds it. Its types are left to whoever has seen the table."""
    fields = [pa.field(name, pa.string(), metadata={_TYPE: _UNDECIDED}) for name in names]
    schema = pa.schema([*fields, pa.field(LINE, pa.int64())], {_SOURCE: source.encode(errors="replace")})
    return pa.RecordBatch.from_arrays([*text, lines], schema=schema)


def typed_field(name: str, values: pa.Array, column_type: ColumnType) -> pa.Field:
    """A field that states its type, for values such as decimals and UUIDs that travel as text."""
    return pa.field(name, values.type, metadata={_TYPE: column_type.name.encode()})


def is_undecided(field: pa.Field) -> bool:
    return bool(field.type == pa.string() and (field.metadata or {}).get(_TYPE) == _UNDECIDED)


def stated_type(field: pa.Field) -> ColumnType | None:
    name = (field.metadata or {}).get(_TYPE, _UNDECIDED)
    return None if name == _UNDECIDED else ColumnType.named(name.decode())


def source_of(batch: pa.RecordBatch) -> str | None:
    return (batch.schema.metadata or {}).get(_SOURCE, b"").decode() or None


def lines_of(batch: pa.RecordBatch) -> pa.Array:
    return batch.column(LINE) if LINE in batch.schema.names else pa.nulls(len(batch), pa.int64())


def without_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.drop_columns([LINE]) if LINE in batch.schema.names else batch
