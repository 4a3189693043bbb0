"""The base of transforms that compute columns from others."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from transforms.batch import Mark, Series, origin_of, path_of, series_of, typed_field, with_path, with_series
from transforms.column_types import ColumnType
from transforms.errors import LoadError, quoted
from transforms.names import match_columns
from transforms.paths import dotted
from transforms.rejects import Fault, Reject, reject_of, rejects_of
from transforms.rows import Row, python_values, to_batch
from transforms.step import Applied, AppliedToRows, Step


@dataclass(frozen=True)
class Derived:
    values: pa.Array  # In the type's storage.
    type: ColumnType
    faults: Mapping[int, str] = field(default_factory=dict)  # By row.
    blame: Mapping[int, str] = field(default_factory=dict)  # By row, the input at fault, if not the column itself.


class Derive(Step):
    """A column that has a new one's name is replaced."""

    reads: Sequence[str] = ()

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        """By name, the new columns. `inputs` has each name of `reads`, with NULL where a record lacks it."""
        raise NotImplementedError

    def apply(self, batch: pa.RecordBatch) -> Applied:
        series = series_of(batch)
        places = find_names(self.reads, series)
        check_header(self, places, batch)
        nothing = Series(pa.field("", pa.null()), pa.nulls(len(batch)))
        derived = self.derive(
            {name: series[places[name]] if name in places else nothing for name in self.reads}, len(batch)
        )
        places |= find_names([name for name in derived if name not in self.reads], series)
        for name, column in derived.items():
            if name in places:
                old = series[places[name]]
                new = typed_field(old.field.name, column.values, column.type)
                marks = old.marks & np.int8(Mark.ABSENT) if old.marks is not None and name in self.reads else None
                series[places[name]] = Series(with_path(new, path_of(old.field)), column.values, marks)
            elif name not in self.reads:
                series.append(Series(typed_field(name, column.values, column.type), column.values))
        result, faults = with_series(batch, series), _faults(derived)
        if not faults:
            return Applied(len(batch), result, found=set(places))
        good = np.ones(len(batch), bool)
        good[list(faults)] = False
        return Applied(len(batch), result.filter(good), list(rejects_of(batch, faults)), found=set(places))

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        keys_by_names = {names: find_keys(self.reads, names) for names in set(map(tuple, rows))}
        keys = [keys_by_names[tuple(row)] for row in rows]
        read = [
            {name: row[its[name]] if name in its else None for name in self.reads}
            for row, its in zip(rows, keys, strict=True)
        ]
        derived = self.derive({each.field.name: each for each in series_of(to_batch(read))}, len(rows))
        results = [dict(row) for row in rows]
        for name, column in derived.items():
            for result, its, value in zip(results, keys, python_values(column.values, column.type), strict=True):
                if name in its or name not in self.reads:
                    result[its.get(name, name)] = value
        outcomes: list[list[Row] | Reject] = [[result] for result in results]
        for row, faults in _faults(derived).items():
            outcomes[row] = reject_of(dict(rows[row]), faults)
        return AppliedToRows(outcomes, {name for its in keys_by_names.values() for name in its})


def find_names(wanted: Sequence[str], series: Sequence[Series]) -> dict[str, int]:
    """The place of each name that is there: by the column's name or dotted path, or else by how they fold."""
    paths = {dotted(path_of(each.field)): place for place, each in enumerate(series)}
    places = {each.field.name: place for place, each in enumerate(series)}
    by_name = {name: places[key] for name, key in find_keys(wanted, list(places)).items()}
    return by_name | {name: paths[name] for name in wanted if name in paths and name not in places}


def find_keys(wanted: Sequence[str], keys: Sequence[str]) -> dict[str, str]:
    matches = {name: name if name in keys else match_columns([name], list(map(str, keys)))[0] for name in wanted}
    return {name: key for name, key in matches.items() if key is not None}


def check_header(step: Step, found: Mapping[str, object], batch: pa.RecordBatch) -> None:
    """A header names all of a file's columns, so a name that it lacks is a mistake."""
    origin = origin_of(batch)
    if origin and origin.has_header and (missing := [name for name in step.wanted if name not in found]):
        names = ", ".join(each.field.name for each in series_of(batch))
        raise LoadError(f"{origin.source} has no column {quoted(missing[0])} for {step.label}. It has: {names}.")


def _faults(derived: Mapping[str, Derived]) -> dict[int, list[Fault]]:
    faults: defaultdict[int, list[Fault]] = defaultdict(list)
    for name, column in derived.items():
        for row, reason in column.faults.items():
            faults[row].append(Fault(column=column.blame.get(row, name), reason=reason))
    return faults
