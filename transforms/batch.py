"""What a `pyarrow.RecordBatch` carries besides its values: its origin, its lines and the standing of its text."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pyarrow as pa

from transforms.column_types import ColumnType

LINE = "_beamload_line"
_ORIGIN = b"beamload.origin"
_TYPE = b"beamload.type"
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
    file: FileVersion
    first_line: int
    rejected: int  # Records among the batch's lines that could not be read.


def file_batch(names: Sequence[str], text: Sequence[pa.Array], origin: Origin, lines: pa.Array) -> pa.RecordBatch:
    """A batch of text as a file holds it. Its types are left to whoever has seen the table."""
    fields = [pa.field(name, pa.string(), metadata={_TYPE: _UNDECIDED}) for name in names]
    schema = pa.schema([*fields, pa.field(LINE, pa.int64())], {_ORIGIN: json.dumps(asdict(origin))})
    return pa.RecordBatch.from_arrays([*text, lines], schema=schema)


def typed_field(name: str, values: pa.Array, column_type: ColumnType) -> pa.Field:
    """A field that states its type, for values such as decimals and UUIDs that travel as text."""
    return pa.field(name, values.type, metadata={_TYPE: column_type.name.encode()})


def is_undecided(field: pa.Field) -> bool:
    return bool(field.type == pa.string() and (field.metadata or {}).get(_TYPE) == _UNDECIDED)


def stated_type(field: pa.Field) -> ColumnType | None:
    name = (field.metadata or {}).get(_TYPE, _UNDECIDED)
    return None if name == _UNDECIDED else ColumnType.named(name.decode())


def origin_of(batch: pa.RecordBatch) -> Origin | None:
    stated = json.loads((batch.schema.metadata or {}).get(_ORIGIN, "null"))
    return Origin(**stated | {"file": FileVersion(**stated["file"])}) if stated else None


def lines_of(batch: pa.RecordBatch) -> pa.Array:
    return batch.column(LINE) if LINE in batch.schema.names else pa.nulls(len(batch), pa.int64())


def without_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.drop_columns([LINE]) if LINE in batch.schema.names else batch
