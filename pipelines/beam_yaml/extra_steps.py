"""Steps that only YAML needs."""

from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PCollection, Row
from apache_beam.typehints.row_type import RowTypeConstraint

from pipelines.job import through
from pipelines.options import GEOMETRY, JSON, SHAPING, Options
from pipelines.steps import steps
from transforms import Cast, Rejects, UsageError

SHARED_WITH_SINKS = ["date_format", "timezone"]
SHAPE_OPTIONS = [name for name in Options.in_groups(JSON, SHAPING, GEOMETRY) if name != "records"] + SHARED_WITH_SINKS
_FIELD_TYPES = {
    "string": ("text", str),
    "integer": ("bigint", int),
    "number": ("double precision", float),
    "boolean": ("boolean", bool),
}


class Shape(beam.PTransform[PCollection[Any], PCollection[Any]]):
    """The steps that the loader's options for changing rows stand for, in the loader's order."""

    def __init__(self, *, rejects: Rejects, **settings: Any) -> None:
        super().__init__()
        options = Options(**as_pairs(settings))
        options.pick(*SHARED_WITH_SINKS)
        self.steps = list(steps(options, rejects))
        if unpicked := options.unpicked():
            raise UsageError(f"--{unpicked[0]} has no effect without the option that it refines. Leave it out.")

    def expand(self, elements: PCollection[Any]) -> Any:
        return through(elements, self.steps)


class ToRows(beam.PTransform[PCollection[Any], PCollection[Any]]):
    """Gives the rows with a schema that Beam's own transforms need. A value that does not convert rejects its row.

    Args:
        fields: By column, `string`, `integer`, `number` or `boolean`. Other columns are left out.
    """

    def __init__(self, fields: Mapping[str, str], *, rejects: Rejects) -> None:
        super().__init__()
        if wrong := [kind for kind in fields.values() if kind not in _FIELD_TYPES]:
            raise UsageError(f"A field of ToRows is one of {', '.join(_FIELD_TYPES)}, not {wrong[0]!r}.")
        self._cast = Cast({name: _FIELD_TYPES[kind][0] for name, kind in fields.items()}, rejects=rejects)
        self._fields: dict[str, Any] = {name: _FIELD_TYPES[kind][1] | None for name, kind in fields.items()}

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        schema = RowTypeConstraint.from_fields(list(self._fields.items()))
        rows: PCollection[Any] = (
            elements | self._cast | beam.FlatMap(_rows, list(self._fields)).with_output_types(schema)
        )
        return rows


def as_pairs(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: list(value.items()) if isinstance(value, dict) else value for name, value in settings.items()}


def _rows(element: Any, names: list[str]) -> Iterator[Any]:
    if isinstance(element, pa.RecordBatch):
        records = element.select([name for name in names if name in element.schema.names]).to_pylist()
    else:
        records = [element]
    return (Row(**{name: record.get(name) for name in names}) for record in records)
