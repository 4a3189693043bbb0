"""COPY FROM STDIN with the delimited parser: its grammar, and what becomes of each record."""

import re
import uuid
import zlib
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal

from vertica_stand_in.grammar import STRING, TABLE, Type, items, syntax_error
from vertica_stand_in.wire import ServerError

# The clauses, in their documented order.
_COPY = (
    rf"COPY (?P<table>{TABLE})(?: \( (?P<columns>[^()]+) \))? FROM STDIN(?: (?P<compression>GZIP|UNCOMPRESSED))?"
    rf"(?P<parser> PARSER \w+ \( [^()]*\))?(?: DELIMITER (?:AS )?(?P<delimiter>{STRING}))?"
    rf"(?P<trailing_nullcols> TRAILING NULLCOLS)?(?: NULL (?:AS )?(?P<null>{STRING}))?"
    rf"(?: ESCAPE (?:AS )?(?P<escape>{STRING}))?(?: ENCLOSED (?:BY )?(?P<enclosure>{STRING}))?"
    rf"(?: RECORD TERMINATOR (?P<terminator>{STRING}))?(?: SKIP (?P<skip>\d+))?(?: REJECTMAX (?P<rejectmax>\d+))?"
    rf"(?: REJECTED DATA AS TABLE (?P<reject_table>{TABLE}))?(?P<enforce_length> ENFORCELENGTH)?"
    rf"(?P<abort> ABORT ON ERROR)?(?: (?:AUTO|DIRECT|TRICKLE))?(?: STREAM NAME {STRING})?(?P<no_commit> NO COMMIT)?"
)
_MARKS = {"delimiter": "|", "null": "", "escape": "\\", "enclosure": None, "terminator": "\n"}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_MOMENT = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d{1,6})?(?:[+-]\d\d(?::?\d\d)?)?)?"
# By type, the spelling that the stand-in is sure of, and a check of the value.
_READERS = {
    "int": (r"[+-]?\d+", lambda text: abs(int(text)) < 2**63),
    "float": (rf"{_NUMBER}|NaN|-?Infinity", lambda text: True),
    "numeric": (_NUMBER, lambda text: True),
    "boolean": ("(?i)t|f|true|false|y|n|yes|no|1|0", lambda text: True),
    "date": (_MOMENT, lambda text: date.fromisoformat(text[:10])),
    "timestamp": (_MOMENT, datetime.fromisoformat),
    "timestamptz": (_MOMENT, datetime.fromisoformat),
    "time": (r"[\d:.]+", lambda text: time.fromisoformat(text) is not None),
    "uuid": ("[0-9a-fA-F-]+", uuid.UUID),
}


class RejectedError(Exception):
    pass


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    nullable: bool


class Copy:
    def __init__(self, statement):
        if not (found := statement.match(_COPY)):
            raise syntax_error(statement.text)
        self.clauses = found.groupdict()
        self.table = statement.sql(found["table"])
        self.reject_table = found["reject_table"] and statement.sql(found["reject_table"])
        listed = [each.partition(" AS ") for each in items(found["columns"])] if found["columns"] else []
        self.names = [statement.value(name) for name, _, constant in listed if not constant]
        self.constants = {statement.value(name): int(constant) for name, _, constant in listed if constant}
        self.marks = {name: statement.value(found[name]) if found[name] else usual for name, usual in _MARKS.items()}
        single = [self.marks[name] for name in ("delimiter", "escape", "enclosure") if self.marks[name]]
        if any(len(mark.encode()) != 1 for mark in single) or len({*single, self.marks["null"]}) <= len(single):
            raise ServerError("22023", "COPY: DELIMITER, ESCAPE and ENCLOSED BY are one byte each, and all differ")

    def parse(self, data, columns):
        """The accepted rows, and the number, text and reason of each rejected one."""
        if self.clauses["parser"]:
            raise ServerError("0A000", "The stand-in has only the delimited parser")
        rows, rejected = [], []
        for number, record in enumerate(self._split(self._decompressed(data), "terminator"), 1):
            if record and number > int(self.clauses["skip"] or 0):  # An empty record is neither loaded nor rejected.
                try:
                    rows.append(self._row(record, columns))
                except RejectedError as reason:
                    if self.clauses["abort"] or len(rejected) + 1 == int(self.clauses["rejectmax"] or 0):
                        raise ServerError(
                            "22V04", f"COPY: Input record {number} has been rejected ({reason})"
                        ) from None
                    rejected.append((number, record, str(reason)))
        return rows, rejected

    def _decompressed(self, data):
        if self.clauses["compression"] != "GZIP":
            return data.decode()
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            data = member.decompress(data)
        except zlib.error as error:
            raise ServerError("22V04", f"COPY: Error occurred during ZLIB decompression: {error}") from None
        if member.unused_data or not member.eof:
            raise ServerError("22V04", "COPY: The stand-in takes exactly one whole gzip member")
        return data.decode()

    def _split(self, text, mark):
        mark, escape = self.marks[mark], self.marks["escape"]
        if escape not in text:
            return text.split(mark)
        cuts = [each for each in re.finditer(f"(?s){re.escape(escape)}.|({re.escape(mark)})", text) if each[1]]
        starts, stops = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
        return [text[start:stop] for start, stop in zip(starts, stops, strict=True)]

    def _row(self, record, columns):
        fields = self._split(record, "delimiter")
        if self.clauses["trailing_nullcols"]:
            fields += [self.marks["null"]] * (len(columns) - len(fields))
        if len(fields) != len(columns):
            raise RejectedError(f"Too {'few' if len(fields) < len(columns) else 'many'} columns found")
        return [self._value(field, column, n) for n, (field, column) in enumerate(zip(fields, columns, strict=True), 1)]

    def _value(self, field, column, position):
        place, kind, enclosure = f"column {position} ({column.name})", column.type, self.marks["enclosure"]
        if field == self.marks["null"]:
            if not column.nullable:
                raise RejectedError(f"Cannot set NOT NULL {place} to NULL")
            return None
        enclosed = enclosure and len(field) > 1 and field[0] == field[-1] == enclosure
        text = re.sub(f"(?s){re.escape(self.marks['escape'])}(.)", r"\1", field[1:-1] if enclosed else field)
        if text == self.marks["null"] and not enclosed:
            raise ServerError("0A000", "The stand-in does not know how Vertica reads an escaped NULL marker")
        if kind.most_bytes:
            if (size := len(text.encode())) > kind.most_bytes and self.clauses["enforce_length"]:
                raise RejectedError(f"The {size}-byte value is too long for type {str(kind).title()}, {place}")
            return text.encode()[: kind.most_bytes].decode(errors="ignore")
        if not _readable(text, kind):
            raise RejectedError(f"Invalid {kind.base.replace('int', 'integer')} format '{text}' for {place}")
        return text


def _readable(text, kind):
    pattern, check = _READERS.get(kind.base, (".+", bool))
    try:
        if not (re.fullmatch(pattern, text) and check(text)):
            return False
    except ValueError:
        return False
    if kind.base == "numeric":  # Excess scale is rounded, and only excess size is refused.
        precision, scale = map(int, kind.size.split(","))
        return Decimal(text).copy_abs() < 10 ** (precision - scale)
    return True
