"""Fitting a feed's records to one of dbfetch's models."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.arrow_values import standardize
from transforms.batch import Mark, Series, path_of, series_of, typed_field, with_series
from transforms.cast import Cast, Spelling, cast
from transforms.cast.parser import keep
from transforms.column_types import FLOAT, INTEGER, TIMESTAMP, TIMESTAMPTZ, ColumnType
from transforms.conversions import since_1970
from transforms.errors import quoted
from transforms.flatten import FlattenRecords
from transforms.paths import Flattening, Path, is_within
from transforms.rejects import Fault, Rejects, rejects_of
from transforms.step import Applied, Step

LOCATION = "_beamload_location"  # The source's column, which becomes the field `location`.
_IN_UTC = Spelling(zone=UTC)
# A count of 12 digits would be seconds past the year 5000, or milliseconds since 1973.
_COUNTS = {"s": r"^-?\d{1,11}(\.\d+)?$", "ms": r"^-?\d{12,}(\.\d+)?$"}


@dataclass(frozen=True)
class _ListedFlattening(Flattening):
    listed: frozenset[str] = frozenset()

    def below(self, outer: Path) -> "_ListedFlattening":
        return replace(self, root=outer + self.root)

    def opens(self, path: Path) -> bool:
        return is_within(self.root, path) or (self.keeps(path) and "_".join(path[len(self.root) :]) in self.listed)


def flatten_listed(keys: Collection[str]) -> FlattenRecords:
    """Opens only the objects at these keys. A key below another is named as it is once flattened."""
    step = FlattenRecords()
    step.flattening = _ListedFlattening(listed=frozenset(keys))
    return step


class ApplyModel(Step):
    """Gives each record exactly the model's fields, in their types. It takes flattened batches.

    Args:
        fields: The type of each.
        key: The fields of the primary key. A datetime among them that a record lacks is the time of the fetch.
        dates: Keys to read as times, besides the datetime fields.
        truncated: Keys whose fraction is cut off.
        undefined: For values of other keys: `fail` rejects their record, `ignore` drops them, `add` passes them on.
        null: Words that mean NULL.
    """

    def __init__(
        self,
        fields: Mapping[str, ColumnType],
        key: Sequence[str],
        *,
        dates: Collection[str] = (),
        truncated: Collection[str] = (),
        undefined: str = "fail",
        null: Sequence[str] = (),
        rejects: Rejects | None = None,
    ) -> None:
        super().__init__(rejects)
        self._fields, self._key = dict(fields), key
        self._dates, self._truncated = dates, truncated
        self._undefined, self._null = undefined, list(null)
        self._fetched = datetime.now(UTC).replace(tzinfo=None)

    def apply(self, batch: pa.RecordBatch) -> Applied:
        rows, given = len(batch), _by_name(series_of(batch))
        location = given.pop(LOCATION)
        given.pop("location", None)
        faults: dict[int, list[Fault]] = {}

        def fault(where: pa.Array, column: str | None, reason: str) -> None:
            for row in pc.indices_nonzero(where).to_pylist():
                faults.setdefault(row, []).append(Fault(column=column, reason=reason))

        # Such as a server's error message, which would otherwise be stored as a row of NULLs.
        present = [_has_key(given[name]) for name in self._fields if name in given]
        reason = "The record has none of the model's fields."
        fault(pa.array(~np.any(present, axis=0) if present else np.ones(rows, bool)), None, reason)
        result, notes = [], set()
        for name, column_type in self._fields.items():
            series = location if name == "location" else given.pop(name, None)
            converted = (
                self._convert(name, series, column_type) if series else Cast(pa.nulls(rows, column_type.storage))
            )
            values = converted.values
            for row, reason in converted.faults.items():
                faults.setdefault(row, []).append(Fault(column=name, reason=reason))
            if name in self._key and values.null_count > len(converted.faults):
                lacking = ~_has_key(series) if series else np.ones(rows, bool)
                lacking[list(faults)] = False
                if column_type == TIMESTAMP and lacking.any():
                    values = pc.if_else(lacking, pa.scalar(self._fetched, values.type), values)
                    notes.add(
                        f"The feed has no {quoted(name)}, which is part of the key, so it is the fetch time (UTC)."
                    )
                is_null = values.is_null().to_numpy(zero_copy_only=False)
                is_null[list(faults)] = False
                fault(pa.array(is_null), name, "It is part of the primary key, and has no value.")
            result.append(Series(typed_field(name, values, column_type), values))
        for name, series in given.items():
            if self._undefined == "fail":
                advice = "Add it to the model's fields, or set delete_undef: true in its options."
                fault(series.values.is_valid(), name, f"The model has no such field. {advice}")
            elif self._undefined == "add" and series.values.null_count < rows:
                result.append(series)
        good = np.ones(rows, bool)
        good[list(faults)] = False
        fitted = with_series(batch, result)
        rejects = list(rejects_of(batch.drop_columns([LOCATION]), faults)) if faults else []
        return Applied(rows, fitted.filter(good) if faults else fitted, rejects, notes=notes)

    def _convert(self, name: str, series: Series, column_type: ColumnType) -> Cast:
        values = standardize(series.values, name)[0]
        if self._null:
            values = keep(values, pc.invert(pc.is_in(values.cast(pa.string()), pa.array(self._null))))
        faults: dict[int, str] = {}
        if column_type == TIMESTAMP or name in self._dates:
            moments = _moments(values.cast(pa.string()))
            values, faults = moments.values, moments.faults
        elif name in self._truncated:
            whole = pc.replace_substring_regex(values.cast(pa.string()), r"^(-?\d+)\.\d*$", r"\1")
            numbers = cast(whole, INTEGER, Spelling())
            values, faults = numbers.values, numbers.faults
        converted = cast(values, column_type, Spelling())
        if column_type == INTEGER and converted.faults:
            no_numbers = cast(values, FLOAT, Spelling()).faults
            advice = " Give the field the type float, or the transformation int."
            faults = {row: text + advice for row, text in converted.faults.items() if row not in no_numbers} | faults
        return Cast(converted.values, converted.faults | faults)


def _moments(text: pa.Array) -> Cast:
    """Counts since 1970 and times with an offset become UTC. A time without one stays as it is."""
    parts, rest = [], text
    for unit, pattern in _COUNTS.items():
        if (is_count := pc.match_substring_regex(text, pattern)).true_count:
            counted = since_1970(Series(pa.field("", pa.string()), keep(text, is_count)), unit)
            parts.append(Cast(counted.values.view(TIMESTAMP.storage), counted.faults))
            rest = keep(rest, pc.invert(is_count))
    written = cast(rest, TIMESTAMPTZ, _IN_UTC)
    parts.append(Cast(written.values.view(TIMESTAMP.storage), written.faults))
    return Cast(pc.coalesce(*(part.values for part in parts)), reduce(dict.__or__, (part.faults for part in parts)))


def _by_name(series: Sequence[Series]) -> dict[str, Series]:
    """As in dbfetch, a flattened key takes the place of its namesake, in the records that have it."""
    named: dict[str, Series] = {}
    for each in sorted(series, key=lambda each: len(path_of(each.field))):
        name = "_".join(path_of(each.field))
        if outer := named.get(name):
            inner, others = (standardize(one.values, name)[0].cast(pa.string()) for one in (each, outer))
            marks = (~_has_key(each) & ~_has_key(outer)) * np.int8(Mark.ABSENT)
            each = Series(pa.field(name, pa.string()), pc.if_else(_has_key(each), inner, others), marks)
        named[name] = each
    return named


def _has_key(series: Series) -> np.typing.NDArray[np.bool_]:
    return np.ones(len(series.values), bool) if series.marks is None else np.asarray(series.marks != Mark.ABSENT)
