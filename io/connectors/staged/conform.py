"""Fitting batches to the target table."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa

from connectors.positions import stream_of
from connectors.staged.headers import keys_for, match_sources, source_names
from connectors.staged.policy import Policy
from connectors.staged.shapes import Piece, Shape, Target
from connectors.staged.sparse import even_parts, find_strays
from transforms.arrow_values import standardize
from transforms.batch import (
    is_clock,
    is_undecided,
    lines_of,
    origin_of,
    series_of,
    stated_type,
    with_series,
    without_lines,
)
from transforms.cast import Cast, Spelling, cast
from transforms.column_types import DECIMAL, EMPTY, TEXT, ColumnType, Kind, common_type
from transforms.columns import clock_for
from transforms.json.split import MOST_COLUMNS, too_many_fields
from transforms.json.values import as_json, has_bare_json
from transforms.names import match_columns
from transforms.paths import FlatName, dotted
from transforms.rejects import Fault, Reject, rejects_of
from transforms.respell import Finding, cast_field, infer_field, mixed_kinds


class Conformer:
    """Converts one writer's batches, to the columns of an existing table or to the types that they show so far.

    A column that has yet to be created starts at the narrowest type and widens when a value needs it, so the input
    is read once. Publish brings rows that were staged in a narrower type to the final one.
    """

    def __init__(self, target: Target, policy: Policy, spelling: Spelling) -> None:
        self._target = target
        self._policy = policy
        self._spelling = replace(spelling, session_zone=_zone(target.time_zone))
        self._existing = target.columns or {}
        self._fixed = {name: column.type for name, column in self._existing.items()}
        self._types: dict[str, ColumnType] = {}
        self._keys: dict[tuple[bool, tuple[str, ...]], list[str | None]] = {}
        self._notations: dict[str, str] = {}  # By the input's name, for the batch in hand.
        self.notes: set[str] = set()

    def absence_matters(self, name: str) -> bool:
        """Whether a row that lacks this key differs from one that has NULL for it."""
        (match,) = match_sources([dotted(name.path) if isinstance(name, FlatName) else name], self._existing)
        return self._policy.mode == "upsert" or (match is not None and self._existing[match].has_default)

    @property
    def width(self) -> int:
        return len(self._types)

    def parts(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        return even_parts(batch, self._target, self.absence_matters)

    def conform(self, batch: pa.RecordBatch) -> tuple[Piece, list[Reject]]:
        origin, rules = origin_of(batch), self._target.rules
        columns: dict[str, pa.Array] = {}
        spellings: dict[str, pa.Array] = {}
        faults: defaultdict[int, list[Fault]] = defaultdict(list)
        self._notations = {}
        given = series_of(batch)
        for position, (key, series) in enumerate(zip(self._keys_but_strays(batch, faults), given, strict=True)):
            if key is not None:
                field, values = series.field, series.values
                if series.marks is not None and self._fixed.get(key, EMPTY).name in ("json", "jsonb"):
                    values = as_json(series)
                    given[position] = replace(series, values=values)  # So that a reject's string stays one.
                field, prepared = rules.before_cast(field, values, self._fixed.get(key))
                converted, reversible = self._convert(key, field, prepared.values)
                converted = rules.after_cast(key, converted, self._types[key])
                if key not in self._fixed and self._types[key] == TEXT and has_bare_json(series):
                    self._keep(field, mixed_kinds(field.name))
                columns[key] = converted.values
                if not reversible:
                    spellings[key] = values
                for row, reason in (converted.faults | prepared.faults).items():
                    faults[row].append(Fault(column=field.name, reason=reason))
        self.notes |= rules.notes
        if origin is None or not origin.has_header:
            if self.width > MOST_COLUMNS:
                raise too_many_fields(list(self._types)[-1])
            columns = self._with_columns_seen_before(columns, len(batch))
        shape = Shape(tuple((key, self._types[key]) for key in columns), self._target.columns is None)
        piece = Piece(shape, list(columns.values()), lines_of(batch), origin, spellings, len(faults))
        if not faults:
            return piece, []
        good = np.ones(len(batch), bool)
        good[list(faults)] = False
        return piece.only(good), list(rejects_of(with_series(batch, given), faults, self._notations))

    def keys_of(self, batch: pa.RecordBatch) -> list[str | None]:
        origin, fields = origin_of(batch), without_lines(batch).schema
        source = origin.source if origin and origin.has_header else None
        names = fields.names if source else source_names(fields, self._target)
        header = (source is None, tuple(names))
        if header not in self._keys:
            self._keys[header], notes = keys_for(names, source, self._target, self._policy)
            self.notes |= notes
            created = [key for key in self._keys[header] if key is not None and key not in self._existing]
            for key, match in zip(created, match_columns(created, self._target.stated), strict=True):
                if match is not None:
                    self._fixed[key] = self._target.stated[match].type
        return self._keys[header]

    def _keys_but_strays(self, batch: pa.RecordBatch, faults: defaultdict[int, list[Fault]]) -> list[str | None]:
        """A message with a field that the table lacks is a reject, since it must not hold up its partition."""
        origin = origin_of(batch)
        if not (origin and origin.file and stream_of(origin.file) and self._policy.new_columns == "fail"):
            return self.keys_of(batch)
        series = series_of(batch)
        strays = find_strays(series, self._target, faults)
        keys = iter(self.keys_of(with_series(batch, [each for n, each in enumerate(series) if n not in strays])))
        return [None if place in strays else next(keys) for place in range(len(series))]

    def _convert(self, key: str, field: pa.Field, values: pa.Array) -> tuple[Cast, bool]:
        """Also tells whether the database could spell the result as the input did."""
        fixed, seen = self._fixed.get(key), self._types.get(key, EMPTY)
        if fixed is None and is_undecided(field):
            inferred, finding = infer_field(field, values, seen, self._spelling)
            self._keep(field, finding)
            self._types[key] = inferred.type
            converted = cast(values, TEXT, self._spelling) if inferred.type == TEXT else Cast(inferred.values)
            return converted, inferred.reversible
        if fixed and is_clock(field):
            values = clock_for(fixed, values, self._spelling.zone or self._spelling.session_zone)
        values, natural = standardize(values, field.name)
        self._types[key] = wanted = fixed or common_type(seen, stated_type(field) or natural)
        converted, finding = cast_field(field, values, wanted, self._spelling)
        self._keep(field, finding)
        if converted.faults and wanted.kind is Kind.INTEGER and self._may_widen(key):
            wider, _ = cast_field(field, values, DECIMAL, self._spelling)
            if len(wider.faults) < len(converted.faults):
                self._types[key] = self._fixed[key] = DECIMAL
                converted = wider
        if wanted.kind is Kind.OTHER:
            checked = self._target.check_other(converted.values, wanted, self._spelling)
            converted = Cast(checked.values, converted.faults | checked.faults)
        return converted, True

    def _keep(self, field: pa.Field, finding: Finding) -> None:
        if finding.note:
            self.notes.add(finding.note)
        if finding.notation:
            self._notations[field.name] = finding.notation

    def _may_widen(self, key: str) -> bool:
        return key in self._existing and self._existing[key].may_widen(self._policy)

    def _with_columns_seen_before(self, columns: dict[str, pa.Array], rows: int) -> dict[str, pa.Array]:
        """Sparse rows would otherwise need a staging table for each mix of keys."""
        return {
            key: columns[key] if key in columns else pa.nulls(rows, column_type.storage)
            for key, column_type in self._types.items()
            if key in columns
            or not (self._policy.mode == "upsert" or (key in self._existing and self._existing[key].has_default))
        }


def _zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):  # A POSIX rule. Values that need it are rejected, naming --timezone.
        return None
