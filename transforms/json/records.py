"""From JSON texts to the flat columns of a batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms.batch import LINE, Origin, Series, lines_of, origin_of, with_origin, with_path, with_series
from transforms.json.split import split_arrays, split_objects
from transforms.json.syntax import OPEN_ARRAY, OPEN_OBJECT, Rows, first_bytes
from transforms.json.values import typed
from transforms.paths import Flattening, Path, dotted, is_within
from transforms.rejects import Fault, Reject, reject_of
from transforms.step import Applied

TOP_LEVEL = Flattening(max_depth=0)


class Leaves:
    """The JSON texts at the paths of a flattening. Arrays that become rows make more rows than there were records."""

    def __init__(self, columns: Mapping[Path, pa.Array], count: int, flattening: Flattening) -> None:
        self._flattening = flattening
        self.records: Rows = np.arange(count)  # Of each row.
        self.texts: dict[Path, pa.Array] = {}
        self.faults: dict[int, str] = {}  # By record.
        self._has_root = np.zeros(count, bool)
        self._is_empty = np.zeros(count, bool)  # The root is an array of no records.
        self._empty_records = 0
        self.paths: set[Path] = set()  # Every path that was met.
        for path, texts in columns.items():
            self._open(path, texts)
        for path in (flattening.root, *sorted(flattening.explode, key=len)):
            if path in self.texts and (first_bytes(self.texts[path]) == OPEN_ARRAY).any():
                self._explode(path)

    def settle(self, has_root: NDArray[np.bool_] | None = None) -> None:
        """Leave out the rows of bad records. `has_root` tells of records whose root is not in the JSON texts."""
        root = self._flattening.root
        has_root = self._has_root if has_root is None else has_root[self.records] | self._has_root
        reason = f"The record has no object at {dotted(root)}." if root else "The record is not a JSON object."
        self.faults = dict.fromkeys(self.records[~has_root & ~self._is_empty].tolist(), reason) | self.faults
        self.texts = {
            path: texts for path, texts in self.texts.items() if path != root and self._flattening.keeps(path)
        }
        self._empty_records = int(np.count_nonzero(self._is_empty & ~np.isin(self.records, list(self.faults))))
        if self.faults or self._is_empty.any():
            self._take(np.flatnonzero(~self._is_empty & ~np.isin(self.records, list(self.faults))))
            self.texts = {path: texts for path, texts in self.texts.items() if texts.null_count < len(texts)}

    def series(self) -> dict[Path, Series]:
        """By the path below the root. A null in the place of an object stands for a null in each of its members."""
        parents = {path[:length] for path in self.texts for length in range(len(path))} & set(self.texts)
        is_null = {path: first_bytes(self.texts[path]) == ord("n") for path in parents}
        series = {}
        for path, texts in self.texts.items():
            is_absent = first_bytes(texts) == 0 if texts.null_count else np.zeros(len(texts), bool)
            if path in parents and (is_null[path] | is_absent).all():
                continue
            for parent in parents:
                is_absent &= ~is_null[parent] if is_within(path, parent) else True
            series[path[len(self._flattening.root) :]] = typed(texts, is_absent)
        return series

    def _open(self, path: Path, texts: pa.Array) -> None:
        if not self._flattening.opens(path):
            self.texts[path] = texts
            return
        split = split_objects(texts, path, self._flattening.opens)
        for each, values in split.values.items():
            self.texts[each] = pc.coalesce(values, self.texts[each]) if each in self.texts else values
        self.paths |= {*split.values, *split.objects}
        for rows in split.objects.get(self._flattening.root, ()):
            self._has_root[rows] = True
        self._add_faults(split.faults)

    def _explode(self, path: Path) -> None:
        texts = self.texts.pop(path)
        elements, rows, faults = split_arrays(texts)
        self._add_faults(faults)
        self._take(rows)
        if path == self._flattening.root:
            self._is_empty = (first_bytes(texts) == OPEN_ARRAY)[rows] & (first_bytes(elements) == 0)
        self._open(path, elements)

    def _take(self, rows: Rows) -> None:
        self.records, self._has_root, self._is_empty = self.records[rows], self._has_root[rows], self._is_empty[rows]
        self.texts = {path: texts.take(rows) for path, texts in self.texts.items()}

    def _add_faults(self, by_row: Mapping[int, str]) -> None:
        self.faults = {int(self.records[row]): reason for row, reason in by_row.items()} | self.faults

    def applied(self, batch: pa.RecordBatch, series: Sequence[Series], rejects: Sequence[Reject]) -> Applied:
        """`batch` has the records that came in."""
        passed = int(np.count_nonzero(np.diff(self.records))) + bool(len(self.records))
        made, origin = len(self.records) - passed, origin_of(batch)
        if origin and (made or self._flattening.explode):
            origin = replace(origin, distinct_lines=False)
        rows = with_origin(pa.record_batch({LINE: lines_of(batch).take(self.records)}), origin)
        found = {dotted(path[len(self._flattening.root) :]) for path in self.paths}
        notes = {"Records whose array was empty were skipped."} if self._empty_records else set()
        return Applied(len(batch), with_series(rows, series), rejects, self._empty_records, made, found, notes)


def named(series: Mapping[Path, Series], flattening: Flattening) -> list[Series]:
    """The paths are those below the root."""
    names = flattening.names(series)
    return [
        replace(each, field=with_path(each.field.with_name(name), path if path != (name,) else None))
        for name, (path, each) in zip(names, series.items(), strict=True)
    ]


def parse_records(
    texts: pa.Array,
    lines: pa.Array,
    origin: Origin | None,
    flattening: Flattening = TOP_LEVEL,
    reshape: Callable[[dict[Path, Series]], dict[Path, Series]] | None = None,
) -> Applied:
    """One row for each text, or for each object of an array at the root. Rejects are not yet counted in the origin."""
    text, faults = _as_text(texts)
    if (first_bytes(text) != OPEN_OBJECT).any():
        text = pc.ascii_ltrim(text, " \t\r\n")
    leaves = Leaves({(): text}, len(text), flattening)
    leaves.faults |= faults
    leaves.settle()
    series = leaves.series()
    batch = with_origin(pa.record_batch({LINE: lines}), origin and replace(origin, has_header=False))
    rejects = _rejects(texts, batch, leaves.faults)
    return leaves.applied(batch, named(reshape(series) if reshape else series, flattening), rejects)


def as_text(texts: pa.Array, lines: pa.Array, origin: Origin, name: str) -> Applied:
    """Lines that need not be JSON, as one column."""
    text, faults = _as_text(texts)
    batch = with_origin(pa.record_batch({name: pc.ascii_rtrim(text, "\r\n"), LINE: lines}), origin)
    return Applied(
        len(batch), batch.filter(~np.isin(np.arange(len(batch)), list(faults))), _rejects(texts, batch, faults)
    )


def _rejects(texts: pa.Array, batch: pa.RecordBatch, faults: Mapping[int, str]) -> list[Reject]:
    origin, rows = origin_of(batch), pa.array(sorted(faults), pa.int64())
    found = (each.to_pylist() for each in (rows, lines_of(batch).take(rows), texts.view(pa.binary()).take(rows)))
    return [
        reject_of(
            (record or b"").decode(errors="backslashreplace").strip(),
            [Fault(column=None, reason=faults[row])],
            origin.source if origin else None,
            line,
        )
        for row, line, record in zip(*found, strict=True)
    ]


def _as_text(texts: pa.Array) -> tuple[pa.Array, dict[int, str]]:
    faults = {}
    try:
        text = texts.cast(pa.string())
    except pa.ArrowInvalid:
        pieces = texts.to_pylist()
        decoded = [piece and piece.decode(errors="ignore").encode() for piece in pieces]
        reason = "The record is not UTF-8 text. Name the encoding with --encoding."
        faults = {row: reason for row, piece in enumerate(pieces) if piece != decoded[row]}
        text = pa.array(decoded, pa.binary()).cast(pa.string())
    return text, faults
