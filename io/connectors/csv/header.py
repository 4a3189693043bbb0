"""Finding a file's separator and header."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile, zip_longest

from connectors.csv.layout import Layout, Record
from connectors.csv.options import CsvOptions, is_delimiter
from connectors.csv.records import Separator
from connectors.files import InputFile, open_input
from transforms.errors import LoadError, quoted
from transforms.names import distinct
from transforms.rejects import CsvLayout

MOST_COLUMNS = 10_000
_GLANCE_BYTES = 16 << 10  # Usually enough.
_SAMPLE_BYTES = 256 << 10
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    unnamed: int  # How many of the last columns have no name.
    separator: Separator
    points_in_doubt: bool
    size: int  # Of all that stands before the first row, in bytes of UTF-8.
    lines: int
    notes: tuple[str, ...]

    @property
    def layout(self) -> CsvLayout:
        separator = self.separator.delimiter + " " * self.separator.spaced
        return CsvLayout(
            columns=list(self.names), unnamed=self.unnamed, separator=separator, points_in_doubt=self.points_in_doubt
        )


def read_header(file: InputFile, options: CsvOptions) -> Header | None:
    """None if the file holds nothing at all."""
    for size in (_GLANCE_BYTES, _SAMPLE_BYTES):
        with open_input(file, options.encoding) as opened:
            sample = opened.content.read(size)
        if sample.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xfd7zXZ", b"PAR1", b"\x28\xb5\x2f\xfd")):
            raise LoadError(f"{file.path} is not a text file. Save it as CSV, or end its name in .gz, .zst or .bz2.")
        complete = len(sample) < size
        mark = codecs.BOM_UTF8 if sample.startswith(codecs.BOM_UTF8) else b""
        raw = sample.removeprefix(mark).splitlines(keepends=True)[: None if complete else -1]
        layouts = _layouts([line.decode(errors="replace") for line in raw], options)
        if complete or (layouts and all(layout.ends_before(len(raw)) for layout in layouts)):
            break
    if not layouts:
        if complete:
            return None
        raise LoadError(f"{file.path} has no header in its first {_SAMPLE_BYTES >> 10} KB. Is it a CSV file?")
    best = layouts[0]
    _check_text(file, b"".join(raw[: best.first.last_line]), best)
    _check_certain(file, layouts, options)
    rows = [best.first, *best.rows][: 1 if options.header is None else options.header]
    names = list(options.columns) or (_joined(rows) if rows else [""] * len(best.first.fields))
    if len(names) != len(best.first.fields):
        raise LoadError(f"--columns has {len(names)} names, but {file.path} has {len(best.first.fields)} columns.")
    names += [""] * (len(rows) == 1 and best.rows_end_in_a_separator)
    lines = rows[-1].last_line if rows else best.first.first_line - 1
    return Header(
        tuple(distinct([name or f"column_{position}" for position, name in enumerate(names, 1)])),
        len(list(takewhile("".__eq__, reversed(names)))) if any(names) else 0,
        best.separator,
        options.decimal_mark == "," if options.decimal_mark else best.points_in_doubt,
        len(mark) + sum(map(len, raw[:lines])),
        lines,
        _notes(best, options),
    )


def _layouts(lines: list[str], options: CsvOptions) -> list[Layout]:
    """The most plausible first."""
    delimiter, skipped = options.delimiter, options.skip_rows or 0
    if lines and lines[0].lower().startswith("sep=") and is_delimiter(stated := lines[0][4:].rstrip("\r\n")):
        delimiter, skipped = delimiter or stated, max(skipped, 1)
    text, find_titles = "".join(lines), options.skip_rows is None and options.header in (None, 1)
    present = delimiter or [each for each in _DELIMITERS if each == "," or each in text]
    candidates = [Layout.of(lines, skipped, each, find_titles=find_titles) for each in present]
    return sorted(filter(None, candidates), key=lambda layout: layout.plausibility, reverse=True)


def _joined(rows: Sequence[Record]) -> list[str]:
    """A cell that a spreadsheet merged across columns is saved in the first of them."""
    *upper, last = [[field.strip() for field in row.fields] for row in rows]
    spread = [accumulate(row, _name_or_left) for row in upper]
    return [" ".join(filter(None, parts)) for parts in zip_longest(*spread, last)]


def _name_or_left(left: str, name: str) -> str:
    return name or left


def _notes(layout: Layout, options: CsvOptions) -> tuple[str, ...]:
    notes = [f"Skipped the title {quoted(' '.join(title.fields).strip())} above the header." for title in layout.titles]
    delimiter = layout.separator.delimiter
    if delimiter != "," and delimiter in _DELIMITERS and not options.delimiter:
        notes.append(f"Fields are separated by {_DELIMITERS[delimiter]}.")
    if layout.separator.spaced:
        notes.append("The space after each separator was dropped.")
    return tuple(notes)


def _check_text(file: InputFile, top: bytes, layout: Layout) -> None:
    if b"\0" in top or top.decode(errors="ignore").encode() != top:
        raise LoadError(f"{file.path} is not UTF-8 text. Name its encoding with --encoding, such as cp1252 or utf-16.")
    place = f"{file.path}, line {layout.first.first_line}"
    if not layout.first.fields:
        raise LoadError(
            f"{place}: the header has an unclosed or misplaced quote. Fix it, or give --skip_rows or --delimiter."
        )
    if len(layout.first.fields) > MOST_COLUMNS:
        raise LoadError(f"{place}: the header has more than {MOST_COLUMNS:,} columns.")


def _check_certain(file: InputFile, layouts: list[Layout], options: CsvOptions) -> None:
    best, *others = layouts
    line = best.first.first_line
    if best.rows and len(best.first.fields) > 1 and others and others[0].plausibility == best.plausibility:
        first, second = (_DELIMITERS[each.separator.delimiter] for each in layouts[:2])
        raise LoadError(f"{file.path} can be split at {first} or at {second}. Say which with --delimiter.")
    if best.title_may_be_header:
        raise LoadError(
            f"{file.path}: the header could be line {best.titles[0].first_line} or line {line}. "
            f"Give --skip_rows={line - 1} if it is line {line}, and otherwise --skip_rows=0."
        )
    if options.header is None and best.first_looks_like_data:
        raise LoadError(
            f"{file.path}, line {line} looks like a row of data. "
            "Give --header=false if the file has no header, or --header=true if that line is one."
        )
    if options.header is None and best.second_looks_like_header:
        second_line = best.rows[0].first_line
        raise LoadError(
            f"{file.path}, line {second_line} looks like a second row of the header. Give --header=2 to join the two, "
            f"--skip_rows={second_line - 1} to take it alone, or --header=true if it is data."
        )
