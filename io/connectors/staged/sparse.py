"""Records that lack keys. A batch can only say NULL for those, where a table may have a default or a value to keep."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from connectors.staged.headers import match_sources, source_names
from connectors.staged.shapes import Target
from transforms.arrow_values import standardize
from transforms.batch import Mark, Series, origin_of, series_of, with_origin, with_series
from transforms.names import fold
from transforms.rejects import Fault


def even_parts(
    batch: pa.RecordBatch, target: Target, absence_matters: Callable[[str], bool]
) -> Iterator[pa.RecordBatch]:
    """Batches in which each column that matters is there for all rows, or not at all."""
    origin = origin_of(batch)
    if origin is None or origin.has_header or target.columns is None:
        yield batch
        return
    series = _fitted(series_of(batch), target, len(batch))
    names = source_names([each.field for each in series], target)
    matches = match_sources(names, target.columns)
    absent = {
        place: each.marks == Mark.ABSENT
        for place, (each, name, match) in enumerate(zip(series, names, matches, strict=True))
        if each.marks is not None
        and (each.marks == Mark.ABSENT).any()
        and match not in target.key
        and absence_matters(match or name)
    }
    if not absent:
        yield with_series(batch, series)
        return
    _, patterns = np.unique(np.packbits(np.stack(list(absent.values()), axis=1), axis=1), axis=0, return_inverse=True)
    keys = [each.values for each, match in zip(series, matches, strict=True) if match in target.key]
    for rows in _groups(patterns.ravel(), keys):
        present = [each for place, each in enumerate(series) if place not in absent or not absent[place][rows[0]]]
        yield with_origin(with_series(batch, present).take(rows), origin)
        origin = replace(origin, rejected=0)


def find_strays(series: Sequence[Series], target: Target, faults: Mapping[int, list[Fault]]) -> list[int]:
    """The places of the fields that the table lacks. Each row that has a value in one gets a fault."""
    if target.columns is None:
        return []
    matches = match_sources(source_names([each.field for each in series], target), target.columns)
    strays = [place for place, match in enumerate(matches) if match is None]
    reason = f"{target.name} has no such column. Add it, or give --new_columns=ignore."
    for place in strays:
        for row in pc.indices_nonzero(series[place].values.is_valid()).to_pylist():
            faults[row].append(Fault(column=series[place].field.name, reason=reason))
    return strays


def _fitted(series: list[Series], target: Target, rows: int) -> list[Series]:
    """Without the nulls that stand for an object, but with NULL in that object's columns. And with the key."""
    columns = target.columns or {}
    names = source_names([each.field for each in series], target)
    matches = match_sources(names, columns)
    fitted, taken = [], set(matches)
    for each, name, match in zip(series, names, matches, strict=True):
        members = _members(name, columns) if match is None and each.values.type == pa.null() else []
        fitted += [_nulls(member, rows, each.marks) for member in members if member not in taken] if members else [each]
        taken.update(members)
    return fitted + [_nulls(name, rows, None) for name in target.key if name not in taken]


def _members(name: str, columns: Collection[str]) -> list[str]:
    return [column for column in columns if fold(column).startswith(fold(name) + "_")]


def _nulls(name: str, rows: int, marks: NDArray[np.int8] | None) -> Series:
    return Series(pa.field(name, pa.null()), pa.nulls(rows), marks)


def _groups(patterns: NDArray[np.intp], keys: Sequence[pa.Array]) -> Iterator[NDArray[np.intp]]:
    """The rows of each pattern. Those of one key keep their order, so a group ends where a key returns in another."""
    cuts = [0]
    seen: dict[object, int] = {}
    texts = (standardize(each, "the key")[0].cast(pa.string()).to_pylist() for each in keys)
    for row, (pattern, *key) in enumerate(zip(patterns.tolist(), *texts, strict=True) if keys else ()):
        if seen.setdefault(tuple(key), pattern) != pattern:
            cuts.append(row)
            seen = {tuple(key): pattern}
    for start, end in pairwise([*cuts, len(patterns)]):
        order = start + np.argsort(patterns[start:end], kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(patterns[order])) + 1)
