"""Splitting JSON objects into a column of JSON texts for each path, and arrays into rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms.errors import LoadError, quoted
from transforms.json.layout import match_layouts
from transforms.json.syntax import (
    MOST_DEPTH,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    TOO_DEEP,
    Rows,
    as_array,
    decode_each,
    first_bytes,
)
from transforms.paths import Path, dotted
from transforms.text_buffers import text_bytes

MOST_COLUMNS = 1600  # As in PostgreSQL.
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_elements = msgspec.json.Decoder(list[msgspec.Raw]).decode


@dataclass(frozen=True)
class Split:
    values: dict[Path, pa.Array]  # NULL where a row lacks the path.
    objects: dict[Path, list[Rows]]  # The rows that had an object there, which was opened.
    faults: dict[int, str]


def split_objects(texts: pa.Array, path: Path, opens: Callable[[Path], bool]) -> Split:
    """`texts` are the values at `path`. Those that are objects are checked, and the others stay as they are."""
    splitter = _Splitter(opens)
    is_object = first_bytes(texts) == OPEN_OBJECT
    splitter.add(path, np.flatnonzero(~is_object), texts)
    for matched in match_layouts(texts, np.flatnonzero(is_object), path, opens):
        is_object[matched.rows] = False
        for each in matched.objects:
            splitter.objects[each].append(matched.rows)
        for each, values in matched.values.items():
            splitter.parts[each].append((matched.rows, values))
    if is_object.any():
        splitter.open(path, np.flatnonzero(is_object), texts.filter(is_object))
    values = {each: _gathered(parts, len(texts)) for each, parts in splitter.parts.items()}
    return Split(values, splitter.objects, splitter.faults)


def split_arrays(texts: pa.Array) -> tuple[pa.Array, Rows, dict[int, str]]:
    """The elements, the row of each, and faults. Any other value is its own only element, and an empty array NULL."""
    arrays = np.flatnonzero(first_bytes(texts) == OPEN_ARRAY)
    lists, faults = decode_each(_elements, texts.take(arrays), list[msgspec.Raw]())
    lengths = np.fromiter(map(len, lists), np.intp, len(lists))
    counts = np.ones(len(texts), np.intp)
    counts[arrays] = np.maximum(lengths, 1)
    starts = np.cumsum(counts) - counts
    others = np.delete(np.arange(len(texts)), arrays)
    places = np.repeat(starts[arrays] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    parts = [(starts[others], texts.take(others)), (places, as_array(list(chain.from_iterable(lists))))]
    owners = np.repeat(np.arange(len(texts)), counts)
    return _gathered(parts, len(owners)), owners, {int(arrays[row]): reason for row, reason in faults.items()}


class _Splitter:
    """Defines what is valid, for objects of any layout."""

    def __init__(self, opens: Callable[[Path], bool]) -> None:
        self._opens = opens
        self.parts: defaultdict[Path, list[tuple[Rows, pa.Array]]] = defaultdict(list)
        self.objects: defaultdict[Path, list[Rows]] = defaultdict(list)
        self.faults: dict[int, str] = {}

    def add(self, path: Path, rows: Rows, texts: pa.Array) -> None:
        if len(rows) and (values := texts.take(rows)).null_count < len(rows):
            self.parts[path].append((rows, values))

    def open(self, path: Path, rows: Rows, texts: pa.Array) -> None:
        if len(path) >= MOST_DEPTH:
            self.faults |= dict.fromkeys(rows.tolist(), TOO_DEEP)
            return
        self.objects[path].append(rows)
        objects, faults = decode_each(_members, texts, dict[str, msgspec.Raw]())
        keys = pa.array(list(chain.from_iterable(objects)), pa.string()).dictionary_encode()
        values = as_array(list(chain.from_iterable(map(dict.values, objects))))
        owners = np.repeat(np.arange(len(rows)), np.fromiter(map(len, objects), np.intp, len(objects)))
        # A key that is given twice would lose a value without a word. It shows as quotes that nothing accounts for.
        if _quotes(texts) != 2 * len(keys) + _quotes(values):
            faults = _repeated_keys(texts, values, owners, faults) | faults
        self.faults |= {int(rows[row]): reason for row, reason in faults.items()}
        codes = keys.indices.to_numpy()
        order = np.argsort(codes, kind="stable")
        bounds = np.searchsorted(codes[order], np.arange(len(keys.dictionary) + 1))
        values, owners = values.take(order), rows[owners[order]]
        is_object = first_bytes(values) == OPEN_OBJECT
        for key, start, end in zip(keys.dictionary.to_pylist(), bounds[:-1], bounds[1:], strict=True):
            self._add_member((*path, key), owners[start:end], values[start:end], is_object[start:end])

    def _add_member(self, path: Path, rows: Rows, values: pa.Array, is_object: NDArray[np.bool_]) -> None:
        if is_object.any() and self._opens(path):
            self.open(path, rows[is_object], values.filter(is_object))
            rows, values = rows[~is_object], values.filter(~is_object)
        if len(rows):
            self.parts[path].append((rows, values))
        if len(self.parts) > MOST_COLUMNS:
            raise too_many_fields(dotted(path))


def too_many_fields(example: str) -> LoadError:
    return LoadError(
        f"The records have more than {MOST_COLUMNS:,} different fields, such as {quoted(example)}. "
        "Leave objects whose keys vary whole, with --keep or --max_depth."
    )


def _gathered(parts: list[tuple[Rows, pa.Array]], length: int) -> pa.Array:
    """The rows of each part ascend."""
    if len(parts) == 1 and len(parts[0][0]) == length:
        return parts[0][1]
    rows = np.concatenate([rows for rows, _ in parts])
    places = np.full(length, -1, np.int32)
    places[rows] = np.arange(len(rows))
    return pa.concat_arrays([values for _, values in parts]).take(pa.array(places, mask=places < 0))


def _quotes(texts: pa.Array) -> int:
    return int(np.count_nonzero(text_bytes(texts) == QUOTE))


def _repeated_keys(texts: pa.Array, values: pa.Array, owners: Rows, malformed: dict[int, str]) -> dict[int, str]:
    accounted = np.bincount(owners, pc.count_substring(values, '"').to_numpy() + 2, len(texts))
    faults = {}
    for row in np.flatnonzero(pc.count_substring(texts, '"').to_numpy() != accounted).tolist():
        if row not in malformed:
            pairs = json.loads(texts[row].as_py(), object_pairs_hook=list, parse_int=str)
            ((key, count),) = Counter(key for key, _ in pairs).most_common(1)
            if count > 1:
                faults[row] = f"The key {quoted(key)} is given twice in one object. Remove one."
    return faults
