"""Fitting batches to the target table."""

import difflib
from collections import defaultdict
from dataclasses import replace
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa

from connectors.staged.shapes import Piece, Shape, Target
from transforms.arrow_values import standardize
from transforms.batch import is_undecided, lines_of, source_of, stated_type, without_lines
from transforms.cast import Cast, Spelling, cast
from transforms.column_types import EMPTY, TEXT, ColumnType, common_type
from transforms.errors import LoadError, quoted
from transforms.infer import infer
from transforms.names import column_names, fold, match_columns
from transforms.rejects import Fault, Reject, rejects_of


class Conformer:
    """Converts one writer's batches, to the columns of an existing table or to the types that they show so far.

    For a new table each column starts at the narrowest type and widens when a value needs it, so the input is read
    once. Publish brings rows that were staged in a narrower type to the final one.
    """

    def __init__(self, target: Target, spelling: Spelling) -> None:
        self._target = target
        self._spelling = replace(spelling, session_zone=_zone(target.time_zone))
        self._types: dict[str, ColumnType] = {}
        self._keys: dict[tuple[bool, tuple[str, ...]], list[str]] = {}
        self._stated: dict[str, ColumnType] = {}

    def has_default(self, name: str) -> bool:
        columns = self._target.columns or {}
        (match,) = match_columns([name], columns)
        return match is not None and columns[match].has_default

    def conform(self, batch: pa.RecordBatch) -> tuple[Piece, list[Reject]]:
        data, source = without_lines(batch), source_of(batch)
        columns: dict[str, pa.Array] = {}
        spellings: dict[str, pa.Array] = {}
        faults: defaultdict[int, list[Fault]] = defaultdict(list)
        for key, field, values in zip(self._keys_of(data, source), data.schema, data.columns, strict=True):
            converted, reversible = self._convert(key, field, values)
            columns[key] = converted.values
            if not reversible:
                spellings[key] = values
            for row, reason in converted.faults.items():
                faults[row].append(Fault(column=field.name, reason=reason))
        if source is None:
            columns = self._with_columns_seen_before(columns, len(batch))
        lines = lines_of(batch)
        if faults:
            good = np.ones(len(batch), bool)
            good[list(faults)] = False
            lines = lines.filter(good)
            columns = {key: values.filter(good) for key, values in columns.items()}
            spellings = {key: values.filter(good) for key, values in spellings.items()}
        shape = Shape(tuple((key, self._types[key]) for key in columns), self._target.columns is None)
        piece = Piece(
            shape, list(columns.values()), len(lines), source, lines[0].as_py() if len(lines) else None, spellings
        )
        return piece, list(rejects_of(batch, faults)) if faults else []

    def _convert(self, key: str, field: pa.Field, values: pa.Array) -> tuple[Cast, bool]:
        fixed = self._target.columns[key].type if self._target.columns is not None else self._stated.get(key)
        seen = self._types.get(key, EMPTY)
        if fixed is None and is_undecided(field):
            inferred = infer(values, seen, self._spelling)
            self._types[key] = inferred.type
            return cast(values, TEXT, self._spelling) if inferred.type == TEXT else Cast(
                inferred.values
            ), inferred.reversible
        values, natural = standardize(values, field.name)
        self._types[key] = fixed or common_type(seen, stated_type(field) or natural)
        return cast(values, self._types[key], self._spelling), True

    def _with_columns_seen_before(self, columns: dict[str, pa.Array], rows: int) -> dict[str, pa.Array]:
        """Sparse rows would otherwise need a staging table for each mix of keys. A default must stay left out."""
        existing = self._target.columns
        keys = self._types if existing is None else [key for key in existing if key in self._types]
        return {
            key: columns[key] if key in columns else pa.nulls(rows, self._types[key].storage)
            for key in keys
            if key in columns or existing is None or not existing[key].has_default
        }

    def _keys_of(self, data: pa.RecordBatch, source: str | None) -> list[str]:
        names = data.schema.names
        header = (source is None, tuple(names))
        if header not in self._keys:
            if self._target.columns is not None:
                self._keys[header] = self._existing_columns(names, source)
            else:
                # A file's header is all there is to know of its names. Rows may bring a colliding key later.
                keys = column_names(names) if source or len(set(names)) < len(names) else names
                stated = self._target.stated
                for key, match in zip(keys, match_columns(keys, stated), strict=True):
                    if match is not None:
                        self._stated[key] = stated[match].type
                self._keys[header] = keys
        return self._keys[header]

    def _existing_columns(self, names: list[str], source: str | None) -> list[str]:
        columns = self._target.columns or {}
        matches = match_columns(names, columns)
        unknown = [name for n, name in enumerate(names) if matches[n] is None or matches[n] in matches[:n]]
        if unknown:
            close = difflib.get_close_matches(fold(unknown[0]), set(columns) - set(matches), n=1)
            raise LoadError(
                f"{source or 'The input'} has columns that {self._target.name} lacks: "
                + f"{', '.join(map(quoted, unknown))}. "
                + (f"Did you mean {quoted(close[0])}? " if close else "")
                + f"Rename them, or add them to the table, which has: {', '.join(columns)}."
            )
        return [match for match in matches if match is not None]


def _zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError):  # A POSIX rule. Values that need it are rejected, naming --timezone.
        return None
