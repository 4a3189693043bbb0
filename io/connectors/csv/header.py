"""Finding a file's delimiter and header."""

import codecs
import csv
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from connectors.csv.options import CsvOptions, is_delimiter
from connectors.files import InputFile, open_input
from transforms.errors import LoadError, quoted
from transforms.names import distinct

MOST_COLUMNS = 10_000
_SAMPLE_BYTES = 256 << 10
_SAMPLE_RECORDS = 50
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    delimiter: str
    size: int  # Of all that stands before the first row, in bytes of UTF-8.
    lines: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _Record:
    fields: list[str]  # Empty if its quotes make no sense with this delimiter.
    first_line: int
    last_line: int

    @cached_property
    def filled(self) -> int:
        return sum(bool(field.strip()) for field in self.fields)


@dataclass(frozen=True)
class _Reading:
    """The top of a file, supposing one delimiter."""

    delimiter: str
    titles: list[_Record]
    header: _Record
    rows: list[_Record]

    @property
    def plausibility(self) -> tuple[bool, float, bool]:
        width = len(self.header.fields)
        fitting = sum(len(row.fields) == width for row in self.rows) / max(1, len(self.rows))
        return width > 1, fitting if width > 1 else 0, not self.titles


def read_header(file: InputFile, options: CsvOptions) -> Header | None:
    """None if the file holds nothing at all."""
    with open_input(file, options.encoding) as opened:
        sample = opened.content.read(_SAMPLE_BYTES)
    complete = len(sample) < _SAMPLE_BYTES
    mark = codecs.BOM_UTF8 if sample.startswith(codecs.BOM_UTF8) else b""
    raw = sample.removeprefix(mark).splitlines(keepends=True)[: None if complete else -1]
    lines = [line.decode(errors="replace") for line in raw]
    delimiter, skipped = options.delimiter, options.skip_rows or 0
    if lines and lines[0].lower().startswith("sep=") and is_delimiter(stated := lines[0][4:].rstrip("\r\n")):
        delimiter, skipped = delimiter or stated, max(skipped, 1)
    if sample.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"PAR1", b"\x28\xb5\x2f\xfd")):
        raise LoadError(f"{file.path} is not a text file. Save it as CSV, or end its name in .gz, .zst or .bz2.")
    present = delimiter or [each for each in _DELIMITERS if each == "," or each.encode() in sample]
    candidates = [_read(lines, skipped, each, options.skip_rows is None) for each in present]
    readings = sorted(filter(None, candidates), key=lambda reading: reading.plausibility, reverse=True)
    if not readings:
        if complete:
            return None
        raise LoadError(f"{file.path} has no header in its first {_SAMPLE_BYTES >> 10} KB. Is it a CSV file?")
    best = readings[0]
    top = b"".join(raw[: best.header.last_line])
    _check_text(file, top, best)
    _check_certain(file, readings)
    names = [name.strip() or f"column_{position}" for position, name in enumerate(best.header.fields, 1)]
    notes = [f"Skipped the title {quoted(' '.join(title.fields).strip())} above the header." for title in best.titles]
    if best.delimiter != "," and not delimiter:
        notes.append(f"Fields are separated by {_DELIMITERS[best.delimiter]}.")
    return Header(tuple(distinct(names)), best.delimiter, len(mark) + len(top), best.header.last_line, tuple(notes))


def _read(lines: list[str], skipped: int, delimiter: str, find_titles: bool) -> _Reading | None:
    reader = csv.reader(islice(lines, skipped, None), delimiter=delimiter, strict=True)
    records: list[_Record] = []
    while len(records) < _SAMPLE_RECORDS and (first_line := skipped + reader.line_num + 1) <= len(lines):
        try:
            record = _Record(next(reader), first_line, skipped + reader.line_num)
            if record.filled:
                records.append(record)
        except csv.Error:
            records.append(_Record([], first_line, skipped + reader.line_num))
    if not records:
        return None
    start = _count_titles(records) if find_titles else 0
    return _Reading(delimiter, records[:start], records[start], records[start + 1 :])


def _count_titles(records: list[_Record]) -> int:
    """Titles fill one cell, or stand apart and are narrower than the table. A header made of words follows them."""
    widest = max(record.filled for record in records)
    for start, record in enumerate(records[:-1]):
        following = records[start + 1]
        apart = following.first_line > record.last_line + 1 and len(record.fields) < len(following.fields)
        if not record.fields or not (record.filled == 1 < widest or apart):
            named = record.filled > 1 and not any(map(_is_numeric, record.fields))
            return start if named and len(following.fields) == len(record.fields) else 0
    return 0


def _is_numeric(field: str) -> bool:
    return any(map(str.isdigit, field)) and not any(map(str.isalpha, field))


def _check_text(file: InputFile, top: bytes, reading: _Reading) -> None:
    if b"\0" in top or top.decode(errors="ignore").encode() != top:
        raise LoadError(f"{file.path} is not UTF-8 text. Name its encoding with --encoding, such as cp1252 or utf-16.")
    place = f"{file.path}, line {reading.header.first_line}"
    if not reading.header.fields:
        raise LoadError(
            f"{place}: the header has an unclosed or misplaced quote. Fix it, or give --skip_rows or --delimiter."
        )
    if len(reading.header.fields) > MOST_COLUMNS:
        raise LoadError(f"{place}: the header has more than {MOST_COLUMNS:,} columns.")


def _check_certain(file: InputFile, readings: list[_Reading]) -> None:
    best, *others = readings
    if best.rows and len(best.header.fields) > 1 and others and others[0].plausibility == best.plausibility:
        raise LoadError(
            f"{file.path} can be split at {_DELIMITERS[best.delimiter]} or at {_DELIMITERS[others[0].delimiter]}. "
            "Say which with --delimiter."
        )
    if best.titles:
        stands_apart = best.header.first_line > best.titles[-1].last_line + 1
        if not stands_apart and not any(_is_numeric(field) for row in best.rows for field in row.fields):
            line = best.header.first_line
            raise LoadError(
                f"{file.path}: the header could be line {best.titles[0].first_line} or line {line}. "
                f"Give --skip_rows={line - 1} if it is line {line}, and otherwise --skip_rows=0."
            )
