"""Walking through a JSON document of any size. It only finds where values end: their parser checks them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms.errors import LoadError

MOST_RECORD_BYTES = 32 << 20
BLOCK_BYTES = 6 << 20  # With less, the workers spend their time passing the GIL to and fro.
_SLICE_BYTES = 1 << 20  # Bounds the memory for a long record that is nothing but brackets.
_FIRST_WINDOW = 4 << 10
_SPACE = re.compile(rb"[ \t\r\n]*")
_SCALAR = re.compile(rb'"(?:[^"\\]|\\.)*+"|[^][{}\s,:"]+')
_QUOTE, _BACKSLASH, _COMMA, _LF, _OPENER, _CLOSER = b'"\\,\n{}'


@dataclass(frozen=True)
class Texts:
    """Records as their source holds them."""

    texts: pa.Array
    lines: NDArray[np.int64]


@dataclass(frozen=True)
class Structure:
    """The brackets and commas that stand outside strings."""

    places: NDArray[np.int32]
    is_comma: NDArray[np.bool_]
    depths: NDArray[np.int32]  # After each.

    @classmethod
    def of(cls, text: bytes) -> "Structure":
        if b"\\" in text:
            text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        found, in_string = [], False
        for start in range(0, len(text) or 1, _SLICE_BYTES):
            data = np.frombuffer(text, np.uint8)[start : start + _SLICE_BYTES]
            braces = data | 0x20  # It turns square brackets into curly ones.
            places = np.flatnonzero((data == _QUOTE) | (data == _COMMA) | (braces == _OPENER) | (braces == _CLOSER))
            marks = braces.take(places)
            is_quote = marks == _QUOTE
            inside = np.logical_xor.accumulate(is_quote) ^ in_string
            outside, in_string = np.flatnonzero(~(inside | is_quote)), inside[-1] if len(inside) else in_string
            found.append((places.take(outside).astype(np.int32) + np.int32(start), marks.take(outside)))
        every_place, marks = map(np.concatenate, zip(*found, strict=True))
        del found
        steps = (marks == _OPENER).view(np.int8) - (marks == _CLOSER).view(np.int8)
        depths = steps.astype(np.int32)
        return cls(every_place, steps == 0, np.cumsum(depths, out=depths))

    def depth_at(self, place: int) -> int:
        before = int(np.searchsorted(self.places, place))
        return int(self.depths[before - 1]) if before else 0


class Cursor:
    def __init__(self, head: bytes, rest: BinaryIO, source: str) -> None:
        self._buffer = head
        self._at = 0
        self._rest = rest
        self._source = source
        self.line = 1

    def peek(self) -> bytes:
        """The next character that is not space, or nothing at the end."""
        while ahead := self._ahead(_FIRST_WINDOW):
            space = _SPACE.match(ahead)
            self._advance(skipped := space.end() if space else 0)
            if skipped < len(ahead):
                return ahead[skipped : skipped + 1]
        return b""

    def take(self, mark: bytes) -> bool:
        if found := self.peek() == mark:
            self._advance(1)
        return found

    def members(self) -> Iterator[str]:
        """The keys of the object that starts here. The caller takes each one's value before it asks for the next."""
        self.take(b"{")
        while not self.take(b"}"):
            try:
                key = msgspec.json.decode(self.value(), type=str)
            except msgspec.DecodeError:
                raise self.error("a key in double quotes should stand here") from None
            if not self.take(b":"):
                raise self.error("a colon should follow the key")
            yield key
            if not self.take(b",") and self.peek() != b"}":
                raise self.error("a comma or a closing brace should stand here")

    def value(self) -> bytes:
        is_container = self.peek() in (b"{", b"[")
        for window in self._windows(_FIRST_WINDOW):
            if is_container:
                structure = Structure.of(window)
                end = next(iter(structure.places[structure.depths == 0] + 1), 0)
            elif scalar := _SCALAR.match(window):
                end = scalar.end() if scalar.end() < len(window) or len(window) < _FIRST_WINDOW else 0
            elif window.startswith(b'"'):
                continue
            else:
                raise self.error("a value should stand here")
            if end:
                self._advance(end)
                return window[:end]
        raise AssertionError

    def skip_value(self) -> None:
        if self.peek() not in (b"{", b"["):
            self.value()
            return
        for _ in self.elements(_FIRST_WINDOW):
            pass

    def elements(self, size: int = BLOCK_BYTES) -> Iterator[Texts]:
        """Of the array that starts here, a block at a time."""
        self._advance(1)
        while True:
            for window in self._windows(size):
                structure = Structure.of(window)
                end = np.flatnonzero(structure.depths < 0)[:1]
                commas = np.flatnonzero(structure.is_comma & (structure.depths == 0))
                if len(cuts := structure.places[np.append(commas[commas < end], end) if len(end) else commas]):
                    break
            yield self._texts(window, np.append(0, cuts[:-1] + 1), cuts)
            self._advance(cuts[-1] + 1)
            if len(end):
                return
            size = BLOCK_BYTES

    def values(self) -> Iterator[Texts]:
        """All that follow one another from here to the end, with or without commas between them."""
        while self.take(b",") or self.peek():
            if self.peek() not in (b"{", b"[", b""):
                raise self.error("a record should start here, with {")
            for window in self._windows(BLOCK_BYTES) if self.peek() else ():
                structure = Structure.of(window)
                if len(cuts := structure.places[(structure.depths <= 0) & ~structure.is_comma] + 1):
                    yield self._texts(window, np.append(0, cuts[:-1]), cuts)
                    self._advance(cuts[-1])
                    break

    def error(self, problem: str) -> LoadError:
        if not self.peek():
            problem = "it ends too soon. It may be cut off"
        return LoadError(f"{self._source}, line {self.line}: this is not valid JSON, since {problem}.")

    def _texts(self, window: bytes, starts: NDArray[np.int32], ends: NDArray[np.int32]) -> Texts:
        bounds = np.stack([starts, ends], axis=1).astype(np.int32)
        spans = pa.StringArray.from_buffers(bounds.size - 1, pa.py_buffer(bounds), pa.py_buffer(window))
        texts = pc.ascii_ltrim(spans.take(np.arange(0, bounds.size, 2)), " \t\r\n,")
        lengths = pc.binary_length(texts).to_numpy()
        line_ends = np.flatnonzero(np.frombuffer(window, np.uint8) == _LF)
        lines = self.line + np.searchsorted(line_ends, ends - lengths)
        if not lengths.all():
            texts, lines = texts.filter(lengths > 0), lines[lengths > 0]
        return Texts(texts.view(pa.binary()), lines)

    def _windows(self, size: int) -> Iterator[bytes]:
        """Ever more of what is ahead, for a search that must end before the document does."""
        while True:
            yield (window := self._ahead(size))
            if len(window) < size:
                self.peek()
                raise LoadError(
                    f"{self._source}, line {self.line}: the document ends inside the value that starts here. "
                    "It is cut off, or a quote or bracket is never closed."
                )
            if size > MOST_RECORD_BYTES:
                self.peek()
                raise too_long(self._source, self.line)
            size = min(8 * size + 1, MOST_RECORD_BYTES + 1)

    def _ahead(self, size: int) -> bytes:
        while len(self._buffer) - self._at < size and (more := self._rest.read(max(size, BLOCK_BYTES))):
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return self._buffer[self._at : self._at + size]

    def _advance(self, size: int) -> None:
        self.line += self._buffer.count(b"\n", self._at, self._at + int(size))
        self._at += int(size)


def too_long(source: str, line: int) -> LoadError:
    return LoadError(
        f"{source}, line {line}: the record is longer than the limit of {MOST_RECORD_BYTES >> 20} MB. "
        "If it is a document that holds many records, say where they are with --records."
    )
