"""Embulk's CSV, whose marks are all configurable, read one record at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
LINE_END = r"\r\n?|\n"


@dataclass(frozen=True)
class Record:
    text: str  # With its line end.
    # None for a line to pass over. A field is None if it is empty and has no quotes.
    fields: list[str | None] | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None
    escape: str | None  # Inside quotes, before a quote or itself. A doubled quote is always understood.
    trim_if_not_quoted: bool
    comment_line_marker: str | None
    max_quoted_size_limit: int

    def is_standard_in(self, block: bytes) -> bool:
        """Whether a parser of standard CSV reads these records alike."""
        if len(self.delimiter.encode()) > 1 or (self.trim_if_not_quoted and b" " in block):
            return False
        if self.quote != '"':
            odd = ['"', self.quote]
        else:
            odd = [self.escape + '"', self.escape * 2] if self.escape and self.escape != '"' else []
        marker = self.comment_line_marker
        if marker and block.startswith(marker.encode()):
            return False
        odd += [f"\n{marker}", f"\r{marker}"] if marker else []
        return not any(each and each.encode() in block for each in odd)

    def records(self, text: str, *, is_all: bool) -> Iterator[Record]:
        """`text` ends with a whole line. Unless it `is_all`, this stops at a record that may go on past its end."""
        start = 0
        while start < len(text):
            line = _LINE.match(text, start)
            assert line is not None
            if not line[1] or (self.comment_line_marker and line[1].startswith(self.comment_line_marker)):
                record: Record | None = Record(line[0])
            elif self.quote and self.quote in line[1]:
                record = self._with_quotes(text, line, is_all)
            else:
                record = Record(line[0], list(map(self._unquoted, line[1].split(self.delimiter))))
            if record is None:
                return
            yield record
            start += len(record.text)

    def _with_quotes(self, text: str, line: re.Match[str], is_all: bool) -> Record | None:
        """As in Embulk, a bad quote costs only its own line, and the lines that it would have swallowed are read."""
        fields: list[str | None] = []
        position, too_long = line.start(), f"A quoted value is longer than {self.max_quoted_size_limit:,} characters."
        while True:
            field = self._field.match(text, position)
            assert field is not None
            if field["open"] is not None:
                if len(field["open"]) > self.max_quoted_size_limit:
                    return Record(line[0], problem=f"{too_long} Close its quote, or raise max_quoted_size_limit.")
                if not field["close"]:
                    return Record(line[0], problem="A quote is never closed. Close it.") if is_all else None
                if field["end"] is None:
                    return Record(line[0], problem="Text follows a closing quote. Escape or double a quote in a value.")
                fields.append(self._escaped.sub(r"\1", field["open"]))
            else:
                fields.append(self._unquoted(field["plain"]))
            position = field.end()
            if field["end"] != self.delimiter:
                return Record(text[line.start() : position], fields)

    def _unquoted(self, field: str) -> str | None:
        return (field.strip(" ") if self.trim_if_not_quoted else field) or None

    @cached_property
    def _field(self) -> re.Pattern[str]:
        quote, delimiter, escape = (re.escape(each or "") for each in (self.quote, self.delimiter, self.escape))
        escaped = f"{escape}[{quote}{escape}]?|" if escape and escape != quote else ""
        inside = f"(?:[^{quote}{escape}]+|{escaped}{quote}{quote})*+"
        spaces = f"(?:(?!{delimiter}) )*+"
        return re.compile(
            rf"(?:{spaces * self.trim_if_not_quoted}{quote}(?P<open>{inside})(?P<close>{quote})?{spaces}"
            rf"|(?P<plain>(?:(?!{delimiter})[^\r\n])*+))(?P<end>{delimiter}|{LINE_END}|\Z)?"
        )

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        quote, escape = (re.escape(each or "") for each in (self.quote, self.escape))
        return re.compile(f"(?:{escape}(?=[{quote}{escape}])|{quote}(?={quote}))(.)" if escape else f"{quote}({quote})")
