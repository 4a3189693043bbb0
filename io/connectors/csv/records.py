"""Where records begin and end in CSV bytes.

A quote opens a field only at the field's start, so `5" disk` is ordinary text and counting quotes does not work.
Runs of quotes decide instead. An even run changes nothing. An odd run at the start of a field flips between inside
and outside. Any other odd run is a closing or a stray quote, and leaves the text outside either way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

MOST_RECORD_BYTES = 32 << 20
_TAIL_BYTES = 8 << 10
_SLICE_BYTES = 1 << 20
_LF, _CR, _QUOTE, _SPACE = b'\n\r" '

Positions = NDArray[np.intp]


class RecordTooLongError(Exception):
    pass


@dataclass(frozen=True)
class Separator:
    delimiter: str
    spaced: bool = False  # Whether a space after the delimiter belongs to it.

    @property
    def byte(self) -> int:
        return ord(self.delimiter)


@dataclass(frozen=True)
class Quoting:
    """The quoted stretches of bytes that begin at a record's start."""

    _runs: Positions
    _inside_before: NDArray[np.bool_]  # For each run, and last for the end of the bytes.
    misplaced: Positions  # Closing quotes that more text follows within the field.

    @classmethod
    def of(cls, data: NDArray[np.uint8], separator: Separator) -> "Quoting":
        separates = np.zeros(256, bool)
        separates[[separator.byte, _LF, _CR]] = True
        found, was_inside = [], False
        for runs, lengths in _runs_of_quotes(data):
            odd, at_start = (lengths & 1).astype(bool), separates.take(data.take(runs - 1)) | (runs == 0)
            if separator.spaced:
                before = data.take(runs - 2, mode="clip")
                at_start |= (data.take(runs - 1) == _SPACE) & (before == separator.byte)
            flips = np.cumsum(odd & at_start) + was_inside
            flips_at_reset = np.maximum.accumulate(np.where(odd & ~at_start, flips, 0))
            inside = np.concatenate([[was_inside], ((flips - flips_at_reset) & 1).astype(bool)])
            closes = runs + lengths
            closes = closes[(inside[:-1] | at_start) & ~inside[1:] & (closes < len(data))]
            found.append((runs, inside[:-1], closes[~separates.take(data.take(closes))]))
            was_inside = inside[-1]
        runs, inside, misplaced = map(np.concatenate, zip(*found, strict=True))
        return cls(runs, np.append(inside, was_inside), misplaced)

    def outside(self, positions: Positions) -> NDArray[np.bool_]:
        return ~self._inside_before.take(np.searchsorted(self._runs, positions))

    @property
    def ends_inside(self) -> bool:
        return bool(self._inside_before[-1])


def _runs_of_quotes(data: NDArray[np.uint8]) -> Iterator[tuple[Positions, Positions]]:
    """Their starts and lengths, a slice at a time, since a long record may be little else."""
    start = 0
    while True:
        stop = start + _SLICE_BYTES
        if stop < len(data) and data[stop] == _QUOTE:
            stop += int(np.append(data[stop:] != _QUOTE, True).argmax())
        quotes = np.flatnonzero(data[start:stop] == _QUOTE)
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) != 1)
        yield quotes.take(firsts) + start, np.diff(firsts, append=len(quotes))
        if (start := stop) >= len(data):
            return


@dataclass(frozen=True)
class Records:
    """The records of a block, blank lines included."""

    data: bytes
    separator: Separator
    quoting: Quoting
    starts: Positions
    stops: Positions  # Before the line end.
    lines: Positions  # Where each starts, counted from 0.
    line_count: int

    @classmethod
    def of(cls, block: bytes, separator: Separator) -> "Records":
        data = np.frombuffer(block, np.uint8)
        quoting = Quoting.of(data, separator)
        breaks = np.flatnonzero(_line_ends(block))
        last_lines = np.flatnonzero(quoting.outside(breaks))
        ends = breaks.take(last_lines)
        starts, lines = np.concatenate([[0], ends + 1]), np.concatenate([[0], last_lines + 1])
        crlf = (data.take(ends) == _LF) & (data.take(ends - 1) == _CR) & (ends > 0)
        stops = np.append(ends - crlf, len(block))
        count = len(starts) - (starts[-1] == len(block))
        return cls(block, separator, quoting, starts[:count], stops[:count], lines[:count], len(breaks))

    def field_counts(self) -> Positions:
        delimiters = self._delimiters()
        return np.searchsorted(delimiters, self.stops) - np.searchsorted(delimiters, self.starts) + 1

    def with_misplaced_quotes(self) -> Positions:
        return np.unique(np.searchsorted(self.starts, self.quoting.misplaced, "right") - 1)

    def empty_among(self, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Those of the marked records that hold only separators and spaces."""
        data, telling = np.frombuffer(self.data, np.uint8), np.ones(256, bool)
        telling[[self.separator.byte, *b" \t\r\n"]] = False
        marked = marked & ~telling[data[self.starts]]
        return marked & ~np.logical_or.reduceat(telling[data], self.starts) if marked.any() else marked

    def text(self, record: int) -> str:
        return self.data[self.starts[record] : self.stops[record]].decode()

    def unspaced(self) -> "Records":
        """The same records without the space after each delimiter."""
        data, following = np.frombuffer(self.data, np.uint8), self._delimiters() + 1
        block = np.delete(data, following[data.take(following, mode="clip") == _SPACE]).tobytes()
        return Records.of(block, Separator(self.separator.delimiter))

    def padded(self, missing: Positions) -> "Records":
        """The same records, each with so many empty fields added."""
        data = np.insert(np.frombuffer(self.data, np.uint8), np.repeat(self.stops, missing), self.separator.byte)
        return Records.of(data.tobytes(), self.separator)

    def without(self, records: Positions) -> bytes:
        bounds = np.append(self.starts, len(self.data))
        kept = zip([0, *bounds[records + 1].tolist()], [*bounds[records].tolist(), len(self.data)], strict=True)
        return b"".join(self.data[start:stop] for start, stop in kept)

    def _delimiters(self) -> Positions:
        delimiters = np.flatnonzero(np.frombuffer(self.data, np.uint8) == self.separator.byte)
        return delimiters[self.quoting.outside(delimiters)]


def blocks(stream: BinaryIO, separator: Separator, size: int, total: int | None = None) -> Iterator[bytes]:
    """Cut the next `total` bytes of a stream, or all of them, into blocks of whole records of about `size` bytes."""
    pending = b""
    while total is None or total > 0:
        wanted = min(max(size, len(pending)), MOST_RECORD_BYTES + 1 - len(pending))
        more = stream.read(wanted if total is None else min(wanted, total))
        if not more:
            break
        pending += more
        total = None if total is None else total - len(more)
        if total != 0 and (end := last_record_end(pending, separator)):
            yield pending[:end]
            pending = pending[end:]
        elif len(pending) > MOST_RECORD_BYTES:
            raise RecordTooLongError
    if pending:
        yield pending


def count_lines(block: bytes, size: int) -> int:
    """The line ends in the first `size` bytes."""
    return int(np.count_nonzero(_line_ends(block)[:size]))


def _line_ends(block: bytes) -> NDArray[np.bool_]:
    """Marks the last byte of each LF, CRLF or CR."""
    data = np.frombuffer(block, np.uint8)
    ends: NDArray[np.bool_] = data == _LF
    if _CR in block:
        alone = data == _CR
        alone[:-1] &= ~ends[1:]
        ends |= alone
    return ends


def last_record_end(block: bytes, separator: Separator) -> int:
    """The position after the last line end that is outside quotes, or 0."""
    start = block.rfind(b"\n", 0, max(0, len(block) - _TAIL_BYTES)) + 1
    end = _scan_for_last_end(block[start:], separator)
    if start == 0:
        return end
    # The tail settles it if it gives one answer whether or not it starts inside quotes.
    if end and (block.find(b'"', 0, start) < 0 or end == _scan_for_last_end(b'"\n' + block[start:], separator) - 2):
        return start + end
    return _scan_for_last_end(block, separator)


def _scan_for_last_end(block: bytes, separator: Separator) -> int:
    block = block.removesuffix(b"\r")  # Its LF may be still to come.
    breaks = np.flatnonzero(_line_ends(block))
    ends = breaks[Quoting.of(np.frombuffer(block, np.uint8), separator).outside(breaks)]
    return int(ends[-1]) + 1 if len(ends) else 0
