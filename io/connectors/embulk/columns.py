"""Giving a parser's output the columns and types that an Embulk file declares."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pyarrow as pa

from transforms.arrow_values import JSON, standardize, to_json
from transforms.batch import Series, path_of, series_of, stated_type, typed_field, with_series
from transforms.cast import Cast, Spelling, cast
from transforms.cast.ruby_pattern import RubyPattern, wall_clock
from transforms.column_types import TEXT, TIMESTAMP, TIMESTAMPTZ, ColumnType
from transforms.json.values import as_json, json_rows
from transforms.paths import Path
from transforms.rejects import Fault, Rejects, rejects_of
from transforms.step import Applied, Step
from transforms.value_types import convert


@dataclass(frozen=True)
class Declared:
    name: str
    path: Path  # In the parser's output. An empty one stands for the whole record.
    type: ColumnType
    pattern: RubyPattern
    shown_in: tzinfo | None = None  # A timestamp goes on as this zone's clock time, rather than as an instant.


class DeclaredColumns(Step):
    """It takes only batches, which is all that the parsers give."""

    def __init__(self, columns: Sequence[Declared], rejects: Rejects) -> None:
        super().__init__(rejects)
        self._columns = columns

    def apply(self, batch: pa.RecordBatch) -> Applied:
        given = {path_of(each.field): each for each in series_of(batch)}
        faults: defaultdict[int, list[Fault]] = defaultdict(list)
        series = []
        for column in self._columns:
            if not column.path:
                converted = Cast(pa.array(map(to_json, json_rows(batch)), pa.string()))
            elif column.path in given:
                converted = _converted(column, given[column.path])
            else:
                converted = Cast(pa.nulls(len(batch), column.type.storage))
            values, column_type = converted.values, column.type
            if column.shown_in and column_type == TIMESTAMPTZ:
                clock, column_type = wall_clock(values, column.shown_in), TIMESTAMP
                values, converted = clock.values, Cast(clock.values, converted.faults | clock.faults)
            series.append(Series(typed_field(column.name, values, column_type), values))
            for row, reason in converted.faults.items():
                faults[row].append(Fault(column=column.name, reason=reason))
        typed = with_series(batch, series)
        if not faults:
            return Applied(len(batch), typed)
        good = np.ones(len(batch), bool)
        good[list(faults)] = False
        return Applied(len(batch), typed.filter(good), list(rejects_of(batch, faults)))


def _converted(column: Declared, series: Series) -> Cast:
    values, natural = standardize(series.values, column.name)
    if column.type == JSON:
        return Cast(as_json(series) if (stated_type(series.field) or natural) == TEXT else values.cast(pa.string()))
    if column.type == TIMESTAMPTZ:
        return convert(column.name, values.cast(pa.string()), TEXT, TIMESTAMPTZ, column.pattern)
    return cast(values, column.type, Spelling())
