"""Transforms that choose, rename and add columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any

import pyarrow as pa
from apache_beam.options.pipeline_options import GoogleCloudOptions, PortableOptions
from apache_beam.pvalue import PCollection

from transforms.batch import Series, as_clock, series_of, stated_type, with_path, with_series
from transforms.column_types import EMPTY, TIMESTAMPTZ, ColumnType, Kind
from transforms.derive import Derive, Derived, check_header, find_keys, find_names
from transforms.errors import LoadError, UsageError, quoted
from transforms.rejects import Rejects
from transforms.rows import Row, to_batch
from transforms.step import Applied, AppliedToRows, Step


class Select(Step):
    """Keeps the named columns, in the order given. A record that lacks one goes on without it.

    Args:
        columns: Their names, or their paths from before flattening.
        rejects: The load's `Rejects`. With it, a name that no record has stops the load.
    """

    def __init__(self, columns: str | Sequence[str], *, rejects: Rejects | None = None) -> None:
        super().__init__(rejects)
        self.wanted = self._columns = [columns] if isinstance(columns, str) else list(columns)

    def apply(self, batch: pa.RecordBatch) -> Applied:
        series = series_of(batch)
        places = find_names(self._columns, series)
        check_header(self, places, batch)
        chosen = dict.fromkeys(places[name] for name in self._columns if name in places)
        return Applied(len(batch), with_series(batch, [series[place] for place in chosen]), found=set(places))

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        keys = {names: find_keys(self._columns, names) for names in set(map(tuple, rows))}
        outcomes: list[list[Row]] = [[{key: row[key] for key in keys[tuple(row)].values()}] for row in rows]
        return AppliedToRows(outcomes, set().union(*keys.values()))


class Rename(Step):
    """Renames columns.

    Args:
        names: The new name, by the old name or path.
        rejects: The load's `Rejects`. With it, a name that no record has stops the load.
    """

    def __init__(self, names: Mapping[str, str], *, rejects: Rejects | None = None) -> None:
        super().__init__(rejects)
        self._names = dict(names)
        self.wanted = list(names)

    def apply(self, batch: pa.RecordBatch) -> Applied:
        series = series_of(batch)
        places = find_names(self.wanted, series)
        check_header(self, places, batch)
        for name, place in places.items():
            field = with_path(series[place].field.with_name(self._names[name]), None)
            series[place] = replace(series[place], field=field)
        _check_distinct([each.field.name for each in series])
        return Applied(len(batch), with_series(batch, series), found=set(places))

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        renamed, found = {}, set[str]()
        for names in set(map(tuple, rows)):
            keys = find_keys(self.wanted, names)
            new = {key: self._names[name] for name, key in keys.items()}
            renamed[names] = [new.get(key, key) for key in names]
            _check_distinct(renamed[names])
            found |= set(keys)
        return AppliedToRows([[dict(zip(renamed[tuple(row)], row.values(), strict=True))] for row in rows], found)


def _check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise LoadError(f"Renaming would give two columns the name {quoted(twice)}. Rename the other one too.")


class AddConstant(Derive):
    """Adds a column that has one value in every row.

    Args:
        name: The column.
        value: Anything that a row can hold.
        rejects: The load's `Rejects`.
    """

    def __init__(self, name: str, value: Any, *, rejects: Rejects | None = None) -> None:
        super().__init__(rejects)
        self._name = name
        self._value = value
        try:
            self.derive({}, 1)
        except LoadError as error:
            raise UsageError(str(error)) from None

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        one = to_batch([{self._name: self._value}])
        return {self._name: Derived(pa.repeat(one[0][0], rows), stated_type(one.schema[0]) or EMPTY)}

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        return AppliedToRows([[{**row, self._name: self._value}] for row in rows])


class AddLoadTime(Derive):
    """Adds a column with the time at which the load began.

    An input that never ends and a saved job have no such moment. There it is the time at which a row passes.

    Args:
        name: The column.
        rejects: The load's `Rejects`.
    """

    def __init__(self, name: str = "loaded_at", *, rejects: Rejects | None = None) -> None:
        super().__init__(rejects)
        self._name = name
        self._began: datetime | None = datetime.now(UTC)

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        options = elements.pipeline.options
        saved = (
            options.view_as(PortableOptions).output_executable_path
            or options.view_as(GoogleCloudOptions).template_location
        )
        if saved or not elements.is_bounded:
            self._began = None
        return super().expand(elements)

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        moment = pa.scalar(self._began or datetime.now(UTC), TIMESTAMPTZ.storage)
        return {self._name: Derived(pa.repeat(moment, rows), TIMESTAMPTZ)}

    def apply(self, batch: pa.RecordBatch) -> Applied:
        applied = super().apply(batch)
        series = series_of(applied.batch)
        place = find_names([self._name], series)[self._name]
        series[place] = replace(series[place], field=as_clock(series[place].field))
        return replace(applied, batch=with_series(applied.batch, series))


def clock_for(target: ColumnType, moments: pa.Array, zone: tzinfo | None) -> pa.Array:
    """The present time as a column with no zone, no time of day or fewer digits takes it."""
    if target.kind not in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ) or not len(moments):
        return moments
    now: datetime = moments[0].as_py().astimezone(zone or UTC)
    now = now.replace(
        microsecond=now.microsecond
        - now.microsecond % 10 ** (6 - (6 if target.precision is None else target.precision))
    )
    value = {Kind.DATE: now.date(), Kind.TIMESTAMP: now.replace(tzinfo=None)}.get(target.kind, now)
    return pa.repeat(pa.scalar(value, target.storage), len(moments))
