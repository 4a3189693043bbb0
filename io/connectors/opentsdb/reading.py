"""Reading a batch's points, as a mapper describes them."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from connectors.opentsdb import measures
from connectors.opentsdb.mapper import OpenTsdbMapper
from connectors.opentsdb.points import Points
from connectors.opentsdb.series import BadSeriesError, Catalog, Tag, read_pairs
from transforms import json_text
from transforms.arrow_values import standardize
from transforms.batch import origin_of, path_of, without_lines
from transforms.cast import Spelling
from transforms.errors import LoadError, quoted
from transforms.names import fold, match_columns
from transforms.rejects import Fault

_REMEMBERED_TAG_SETS = 100_000


class Fields:
    """One batch's columns, and the faults found in them."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.rows = len(batch)
        self._data, self._origin = without_lines(batch), origin_of(batch)
        self.faults: defaultdict[int, list[Fault]] = defaultdict(list)
        self.lacking: set[str] = set()
        self.notes: set[str] = set()

    def get(self, name: str, *, optional: bool = False) -> tuple[pa.Field, pa.Array]:
        """A field that sparse records lack is NULL."""
        names = self._data.schema.names
        if (match := match_columns([name], names)[0]) is not None:
            return self._data.schema.field(names.index(match)), self._data[names.index(match)]
        if not optional:
            if self._origin and self._origin.has_header:
                close = difflib.get_close_matches(fold(name), names, n=1)
                hint = f"Did you mean {quoted(close[0])}?" if close else "Give --timestamp, --metrics and --tags."
                raise LoadError(
                    f"{self._origin.source} has no column {quoted(name)}. {hint} It has: {', '.join(names)}."
                )
            self.lacking.add(name)
        return pa.field(name, pa.string()), pa.nulls(self.rows, pa.string())

    def members(self, name: str) -> list[tuple[str, str, pa.Array]]:
        """The key, column and values of each member, if the field is a struct or a flattened object."""
        found = []
        for field, values in zip(self._data.schema, self._data.columns, strict=True):
            if len(path := path_of(field)) == 2 and path[0] == name:
                found.append((path[1], field.name, values))
            elif field.name == name and pa.types.is_struct(field.type):
                found += [(key, name, member) for key, member in zip(field.type.names, values.flatten(), strict=True)]
        return found

    def blame(self, rows: Sequence[int], column: str | None, reason: str) -> None:
        fault = Fault(column=column, reason=reason)
        for row in rows:
            if fault not in self.faults[row]:
                self.faults[row].append(fault)


class Reader:
    def __init__(self, mapper: OpenTsdbMapper, catalog: Catalog, spelling: Spelling, *, truncate: bool) -> None:
        self._mapper = mapper
        self._catalog = catalog
        self._spelling = spelling
        self._truncate = truncate
        self._fixed = {key: str(value) for key, value in mapper.fixed_tags.items()}
        self._tag_sets: dict[tuple[object, ...], str] = {}

    def check_names(self) -> None:
        """Those that the user gave, before every row is rejected for one of them."""
        mapper = self._mapper
        named = [("metric name", mapper.metric_prefix + name) for name in mapper.metric_names.values()]
        named += [("tag key", key) for key in [*mapper.tag_keys.values(), *self._fixed]]
        try:
            for what, name in [*named, *(("tag value", value) for value in self._fixed.values())]:
                self._catalog.check(what, name, None)
        except BadSeriesError as error:
            raise LoadError(
                f"{error.reason} Name it otherwise, as in --metrics=COLUMN:NAME or --tags=COLUMN:KEY."
            ) from None

    def read(self, fields: Fields) -> Iterator[Points]:
        """Points of rows that have faults are among them, and mean nothing."""
        mapper, catalog = self._mapper, self._catalog
        time_field, times = fields.get(mapper.timestamp)
        name_field, names = (None, None) if mapper.metrics else fields.get(mapper.metric)
        tag_columns, pairs = self._tag_columns(fields)
        texts = [_text(values) for *_, values in [*tag_columns, *pairs]]
        kinds, examples = _distinct([*texts, *([] if names is None else [_text(names)])], fields.rows)
        problems: dict[int, BadSeriesError] = {}
        header = tuple(column[:2] for column in [*tag_columns, *pairs])
        tag_sets = [""] * len(examples)
        for kind, example in enumerate(examples):
            try:
                tag_sets[kind] = self._tag_set(header, example[: len(header)])
            except BadSeriesError as error:
                problems[kind] = error
        has_point = np.zeros(fields.rows, bool)
        millis = measures.milliseconds(time_field, times, self._spelling, truncate=self._truncate)
        for column, name in (mapper.metric_names or {mapper.value: ""}).items():
            metrics = [mapper.metric_prefix + own if (own := name or each[-1]) else "" for each in examples]
            series = np.zeros(len(examples), np.int64)
            for kind, (metric, tags) in enumerate(zip(metrics, tag_sets, strict=True)):
                try:
                    series[kind] = catalog.number(metric, tags, name_field and name_field.name) if tags else 0
                except BadSeriesError as error:
                    problems[kind] = error
            is_integer = np.array([catalog.is_integer(metric) for metric in metrics], bool)[kinds]
            field, values = fields.get(column)
            measured = measures.numbers(field, values, is_integer, self._spelling)
            for row, reason in measured.faults.items():
                fields.blame([row], field.name, reason)
            if not mapper.metrics:
                absent = set(np.flatnonzero(~measured.present).tolist()) - set(measured.faults)
                fields.blame(sorted(absent), field.name, "The value is missing.")
            fields.notes.update(filter(None, [millis.note, measured.note]))
            has_point |= measured.present
            points = Points(np.arange(fields.rows), series[kinds], millis.bits, measured.bits, is_integer)
            yield points if measured.present.all() else points[measured.present]
        # A row with no values is skipped, whatever else it holds.
        for row, reason in millis.faults.items():
            fields.blame([row] * bool(has_point[row]), time_field.name, reason)
        fields.blame(np.flatnonzero(has_point & ~millis.present).tolist(), time_field.name, "The time is missing.")
        for row in np.flatnonzero(has_point & np.isin(kinds, list(problems))).tolist() if problems else ():
            fields.blame([row], problems[kinds[row]].column, problems[kinds[row]].reason)

    def _tag_columns(self, fields: Fields) -> tuple[list[tuple[str, str, pa.Array]], list[tuple[None, str, pa.Array]]]:
        """The columns that hold one tag each, by its key, and any that holds many."""
        found = [(key, *fields.get(column)) for column, key in self._mapper.tag_keys.items()]
        single = [(key, field.name, values) for key, field, values in found]
        if (name := self._mapper.pairs_field) is None:
            return single, []
        members = fields.members(name)
        field, values = fields.get(name, optional=bool(members or (self._fixed and not self._mapper.tag_pairs)))
        return single + members, [] if pa.types.is_struct(field.type) else [(None, field.name, values)]

    def _tag_set(self, header: tuple[tuple[str | None, str], ...], values: tuple[str | None, ...]) -> str:
        if (known := self._tag_sets.get((header, values))) is None:
            tags: list[Tag] = []
            for (key, column), value in zip(header, values, strict=True):
                if value:
                    tags += read_pairs(value, column) if key is None else [Tag(key, value, column)]
            if len(self._tag_sets) >= _REMEMBERED_TAG_SETS:
                self._tag_sets.clear()
            known = self._tag_sets[header, values] = self._catalog.tags_json(tags, self._fixed)
        return known


def _text(values: pa.Array) -> pa.Array:
    if pa.types.is_map(values.type):
        keys, items = (json_text.strings(_text(part).fill_null("")) for part in (values.keys, values.items))
        members = pa.ListArray.from_arrays(values.offsets, json_text.concatenate(keys, ":", items))
        return json_text.concatenate("{", pc.binary_join(members, ","), "}")
    return standardize(values, "a tag")[0].cast(pa.string())


def _distinct(columns: Sequence[pa.Array], rows: int) -> tuple[NDArray[np.int64], list[tuple[str | None, ...]]]:
    """Numbers the combinations of values. Returns each row's number, and each number's values."""
    kinds = np.zeros(rows, np.int64)
    for position, column in enumerate(columns):
        encoded = column.dictionary_encode(null_encoding="encode")
        kinds = kinds * len(encoded.dictionary) + np.asarray(encoded.indices)
        if position:
            kinds = np.asarray(pa.array(kinds).dictionary_encode().indices, np.int64)
    examples = np.zeros(kinds.max(initial=-1) + 1, np.int64)
    examples[kinds] = np.arange(rows)
    values = [column.take(examples).to_pylist() for column in columns]
    return kinds, list(zip(*values, strict=True)) if columns else [()]
