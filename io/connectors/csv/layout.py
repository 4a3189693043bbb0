"""What the top of a file looks like, supposing one delimiter: its titles, its header and its first rows."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple, Self

from connectors.csv.records import Separator
from transforms.cast.columns import NULL_WORDS

_SAMPLE_RECORDS = 50
_ROWS_THAT_SHOW_A_HABIT = 3
_DATE = re.compile(r"\d+([-/])\d+\1\d+|\d\d?\.\d\d?\.\d{4}\b")


class Record(NamedTuple):
    fields: list[str]  # Empty if its quotes make no sense with this delimiter.
    first_line: int
    last_line: int

    @property
    def filled(self) -> int:
        return sum(bool(field.strip()) for field in self.fields)


@dataclass(frozen=True)
class Layout:
    separator: Separator
    titles: list[Record]
    first: Record  # The header, if there is one.
    rows: list[Record]

    @classmethod
    def of(cls, lines: list[str], skipped: int, delimiter: str, *, find_titles: bool) -> Self | None:
        spaced = delimiter != " " and any(delimiter + " " in line for line in lines[: skipped + _SAMPLE_RECORDS])
        for separator in [Separator(delimiter, spaced=True)] * spaced + [Separator(delimiter)]:
            if not (records := _records(lines, skipped, separator)):
                continue
            start = _count_titles(records) if find_titles else 0
            if not separator.spaced or _are_spaced(records[start:], lines, delimiter):
                return cls(separator, records[:start], records[start], records[start + 1 :])
        return None

    def ends_before(self, line: int) -> bool:
        """Whether it has all the records that it looks at, so that more lines would change nothing."""
        records = [*self.titles, self.first, *self.rows]
        return len(records) == _SAMPLE_RECORDS and records[-1].last_line < line

    @property
    def plausibility(self) -> tuple[bool, float, bool]:
        width = len(self.first.fields)
        fitting = sum(len(row.fields) == width for row in self.rows) / max(1, len(self.rows))
        return width > 1, fitting if width > 1 else 0, not self.titles

    @property
    def title_may_be_header(self) -> bool:
        if not self.titles or self.first.first_line > self.titles[-1].last_line + 1:
            return False
        return not any(_kind(field) for row in self.rows for field in row.fields)

    @property
    def first_looks_like_data(self) -> bool:
        """It has numbers or dates just where the rows do, and they are not a run of years or of positions."""
        if not any(map(_kind, self.first.fields)):
            return False
        kinds, fields = _column_kinds(self.rows), self.first.fields
        typed = [(fields[n].strip(), kind) for n, kind in kinds.items() if n < len(fields) and fields[n].strip()]
        if not typed or any(_kind(field) != kind for field, kind in typed):
            return False
        if all(field.isdecimal() and len(field) <= 4 for field, _ in typed):
            numbers = [int(field) for field, _ in typed]
            steps = {after - before for before, after in pairwise(numbers)}
            years = all(1900 <= number <= 2100 for number in numbers) and 0 not in steps
            return not (steps and (years or (numbers[0] == 0 and steps == {1})))
        return True

    @property
    def second_looks_like_header(self) -> bool:
        """It has words, such as names or units, and no number, above columns that hold nothing else."""
        if len(self.rows) < _ROWS_THAT_SHOW_A_HABIT or any(map(_kind, self.rows[0].fields)):
            return False
        second, kinds, names = self.rows[0].fields, _column_kinds(self.rows[1:]), self.first.fields
        words = {second[n].strip().lower() for n in kinds if n < len(second)} - {"", *NULL_WORDS}
        return bool(words) and len(second) == len(names) and (len(kinds) > 1 or self.first.filled < self.rows[0].filled)

    @property
    def rows_end_in_a_separator(self) -> bool:
        width = len(self.first.fields)
        return bool(self.rows) and all(row.fields[width:] == [""] for row in self.rows) and len(self.rows) > 1

    @property
    def points_in_doubt(self) -> bool:
        """Whether 1.234 may mean 1234: decimal commas show, or semicolons do and no decimal point."""

        def any_has(mark: str) -> bool:
            decimal = re.compile(rf"\s*-?(0[{mark}]\d+|[\d.,]+[{mark}](\d\d?|\d{{4,}}))\s*")
            return any(decimal.fullmatch(each[:99]) and _kind(each) == "number" for each in fields if mark in each)

        fields = [each for row in (self.first, *self.rows) for each in row.fields]
        return any_has(",") or (self.separator.delimiter == ";" and not any_has("."))


def _records(lines: list[str], skipped: int, separator: Separator) -> list[Record]:
    rest = islice(lines, skipped, None)
    reader = csv.reader(rest, delimiter=separator.delimiter, skipinitialspace=separator.spaced, strict=True)
    records: list[Record] = []
    while len(records) < _SAMPLE_RECORDS and (first_line := skipped + reader.line_num + 1) <= len(lines):
        try:
            record = Record(next(reader), first_line, skipped + reader.line_num)
            if any(map(str.strip, record.fields)):
                records.append(record)
        except csv.Error:
            records.append(Record([], first_line, skipped + reader.line_num))
    return records


def _are_spaced(records: Sequence[Record], lines: list[str], delimiter: str) -> bool:
    """Whether a space stands before every bare value but a row's first. The header may do without."""
    texts = [re.sub(r'"[^"]*"', '""', "".join(lines[each.first_line - 1 : each.last_line])) for each in records]
    tight = re.compile(rf'{re.escape(delimiter)}[^ "\r\n{re.escape(delimiter)}]')
    header, *rows = [not tight.search(text) for text in texts]
    shown = sum(delimiter + " " in text for text in texts[1:])
    return all(rows) and ((header and delimiter + " " in texts[0]) or shown >= _ROWS_THAT_SHOW_A_HABIT)


def _count_titles(records: list[Record]) -> int:
    """Titles fill one cell, or stand apart and are narrower than the table. A header made of words follows them."""
    for start, record in enumerate(records[:-1]):
        following = records[start + 1]
        apart = following.first_line > record.last_line + 1 and len(record.fields) < len(following.fields)
        alone = record.filled == 1 and any(other.filled > 1 for other in records)
        if not record.fields or not (alone or apart):
            named = record.filled > 1 and not any(map(_kind, record.fields))
            return start if named and len(following.fields) == len(record.fields) else 0
    return 0


def _kind(field: str) -> str | None:
    if _DATE.match(field.strip()):
        return "date"
    return "number" if any(map(str.isdigit, field)) and not any(map(str.isalpha, field)) else None


def _column_kinds(rows: Sequence[Record]) -> dict[int, str]:
    """By position, the columns that hold only numbers or only dates."""
    seen: dict[int, set[str | None]] = {}
    for row in rows:
        for position, field in enumerate(row.fields):
            if field.strip().lower() not in ("", *NULL_WORDS):
                seen.setdefault(position, set()).add(_kind(field))
    return {position: kind for position, (kind, *others) in sorted(seen.items()) if kind and not others}
