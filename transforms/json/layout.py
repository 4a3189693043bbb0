"""The fast way to split JSON objects: those that have the same keys in the same order are cut up in bulk.

A layout is the text of one valid object without its values. Another text matches if it has those very pieces, and
one valid JSON value in each gap. It is then valid too, and has the same structure. Finding the pieces by the `":`
that ends each key is only a guess, which that check confirms.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from transforms.json.syntax import MOST_DEPTH, OPEN_OBJECT, QUOTE, Rows, first_bytes, invalid
from transforms.paths import Path
from transforms.text_buffers import text_bytes, text_offsets

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|[][{}]|[^][{}\s,:"]+')
_KEY_END = b'":'
_FEWEST_ROWS = 24  # Fewer are split faster one by one.
_MOST_MISSES = 3


@dataclass(frozen=True)
class Matched:
    rows: Rows
    values: dict[Path, pa.Array]
    objects: list[Path]  # Those that were opened.


def match_layouts(texts: pa.Array, rows: Rows, path: Path, opens: Callable[[Path], bool]) -> Iterator[Matched]:
    """Splits those of the rows that share a layout with many others."""
    if len(rows) < _FEWEST_ROWS:
        return
    data, offsets = text_bytes(texts), text_offsets(texts)
    offsets = offsets - offsets[0]
    key_ends = _key_ends(data)
    firsts = np.searchsorted(key_ends, offsets)
    counts = np.diff(firsts)
    misses = 0
    while len(rows) >= _FEWEST_ROWS and misses < _MOST_MISSES:
        count = np.bincount(counts[rows]).argmax()
        alike = rows[counts[rows] == count]
        if len(alike) < _FEWEST_ROWS:
            return
        example, found = alike[0], alike[:0]
        if layout := _Layout.of(data[offsets[example] : offsets[example + 1]].tobytes(), path, opens):
            whole = len(alike) * count == len(key_ends)
            ends = key_ends.reshape(-1, count) if whole else key_ends[firsts[alike, None] + np.arange(count)]
            matched = layout.match(data, alike, offsets[alike], offsets[alike + 1], ends)
            if len(found := matched.rows):
                yield matched
        misses += len(found) < max(_FEWEST_ROWS, len(alike) // 8)
        rows = np.setdiff1d(rows, np.append(found, example)) if len(found) < len(rows) else rows[:0]


@dataclass(frozen=True)
class _Layout:
    pieces: list[bytes]  # One before each value, and one after the last.
    paths: list[Path]
    keys: list[int]  # For each value, which of the text's key ends comes last before it,
    distances: list[int]  # and how far.
    objects: list[Path]
    may_open: list[bool]
    integers: list[int]  # The values that were integers in the example.

    @classmethod
    def of(cls, text: bytes, top: Path, opens: Callable[[Path], bool]) -> Self | None:
        try:
            msgspec.json.decode(text, type=msgspec.Raw)
        except (msgspec.DecodeError, RecursionError):
            return None
        tokens = _TOKEN.finditer(text)
        next(tokens)
        stack, objects, spans = [top], [top], {}
        for key in tokens:
            if key[0] == b"}":
                stack.pop()
                continue
            path, value = (*stack[-1], msgspec.json.decode(key[0])), next(tokens)
            if path in spans or path in objects or len(path) > MOST_DEPTH or text[key.end()] != ord(":"):
                return None
            if value[0] == b"{" and opens(path):
                stack.append(path)
                objects.append(path)
            else:
                spans[path] = (key.end() - 1, value.start(), _end_of(value, tokens))
        if not spans:
            return None
        key_ends = {found.start(): number for number, found in enumerate(re.finditer(_KEY_END, text))}
        cuts = [0, *(at for _, start, end in spans.values() for at in (start, end)), len(text)]
        return cls(
            [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)],
            list(spans),
            [key_ends[key_end] for key_end, _, _ in spans.values()],
            [start - key_end for key_end, start, _ in spans.values()],
            objects,
            list(map(opens, spans)),
            [number for number, (_, start, end) in enumerate(spans.values()) if text[start:end].lstrip(b"-").isdigit()],
        )

    def match(
        self,
        data: NDArray[np.uint8],
        rows: Rows,
        starts: NDArray[np.int32],
        ends: NDArray[np.int32],
        key_ends: NDArray[np.int32],
    ) -> Matched:
        # For each row, where each piece starts and ends. The values lie between them.
        cuts = np.empty((len(rows), len(self.pieces), 2), np.int32)
        cuts[:, :-1, 1] = key_ends.take(self.keys, axis=1) + np.array(self.distances, np.int32)
        cuts[:, -1, 1] = ends
        cuts[:, :, 0] = cuts[:, :, 1] - np.array(list(map(len, self.pieces)), np.int32)
        in_order = (cuts[:, 0, 0] == starts) & (cuts[:, 1:, 0] > cuts[:, :-1, 1]).all(axis=1)
        if not in_order.all():
            rows, cuts = rows[in_order], cuts[in_order]
        if not len(rows):
            return Matched(rows, {}, [])
        spans = pa.StringArray.from_buffers(cuts.size - 1, pa.py_buffer(cuts), pa.py_buffer(data))
        expected = np.frombuffer(b"".join(self.pieces), np.uint8)
        found = text_bytes(spans.take(np.arange(0, cuts.size, 2, dtype=np.int32))).reshape(len(rows), -1)
        same = (found == expected).all(axis=1)
        # The values are gathered in their order first, so that picking a column out of them stays within the cache.
        gaps = spans.take(np.arange(1, cuts.size - 1, 2, dtype=np.int32))
        rows, first_values = rows[same], np.flatnonzero(same).astype(np.int32) * np.int32(len(self.pieces))
        good = np.ones(len(rows), bool)
        columns = dict.fromkeys(range(len(self.paths)), gaps)
        # Each call on a small array costs a turn with the GIL, so the many columns of integers share theirs.
        for numbers in [self.integers, *([number] for number in columns if number not in self.integers)]:
            values = gaps.take((np.array(numbers, np.int32)[:, None] + first_values).ravel())
            columns |= {number: values.slice(place * len(rows), len(rows)) for place, number in enumerate(numbers)}
            good[invalid(values) % max(1, len(rows))] = False
            if (is_object := first_bytes(values) == OPEN_OBJECT).any():
                good &= ~is_object.reshape(len(numbers), -1)[np.take(self.may_open, numbers)].any(axis=0)
        if not good.all():
            rows, columns = rows[good], {number: values.filter(good) for number, values in columns.items()}
        return Matched(rows, dict(zip(self.paths, columns.values(), strict=True)), self.objects)


def _key_ends(data: NDArray[np.uint8]) -> NDArray[np.int32]:
    colons = np.flatnonzero(data[1:] == ord(":")).astype(np.int32)
    after_quote = data.take(colons) == QUOTE
    return colons if after_quote.all() else colons[after_quote]


def _end_of(token: re.Match[bytes], tokens: Iterator[re.Match[bytes]]) -> int:
    depth = int(token[0] in (b"{", b"["))
    while depth:
        token = next(tokens)
        depth += (token[0] in (b"{", b"[")) - (token[0] in (b"}", b"]"))
    return token.end()
