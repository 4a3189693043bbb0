"""The ways in which files write numbers and dates, and which values tell one way from another.

Numbers and dates each have two rival notations. A value that fits only one is a witness for it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast.date_format import DateFormat, to_iso
from transforms.cast.parser import PADDING
from transforms.text_buffers import text_bytes

_PROBED_VALUES = 16


def probe(text: pa.Array, pattern: str) -> list[bool]:
    """Whether each of the first values matches. Arrow would take longer than this to compile the pattern."""
    values = text[:_PROBED_VALUES].drop_null() or text.drop_null()[:_PROBED_VALUES]
    return [bool(re.fullmatch(pattern, each[:99].strip(PADDING), re.ASCII)) for each in values.to_pylist()]


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, rf"^[ \t]*(?:{pattern})[ \t]*$")


@dataclass(frozen=True)
class Notation:
    name: str  # Rejects files store it.
    pattern: str
    to_plain: Callable[[pa.Array], pa.Array]  # What it gives for values outside the pattern means nothing.


@dataclass(frozen=True, eq=False)
class Family:
    rivals: tuple[Notation, Notation]
    common: Notation  # What the rivals read alike.
    unusual: str  # What either of them reads, and the plain parsers do not.
    weak: str  # What fits one rival alone, yet proves nothing.
    option: str


def _grouped(marks: str) -> str:
    return "|".join(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+" for mark in marks)


def _plain_numbers(text: pa.Array, decimal_mark: str) -> pa.Array:
    data = text_bytes(text)
    changes = [(mark, "") for mark in ".," + " " + _THOUSANDS_ONLY if mark != decimal_mark]
    for old, new in [*changes, (_MINUS, "-"), (",", ".")]:
        if (data == old.encode()[0]).any():
            text = pc.replace_substring(text, old, new)
    return text


_MINUS = "\N{MINUS SIGN}"
_THOUSANDS_ONLY = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_SIGN, _EXPONENT = f"[-+{_MINUS}]?", r"(?:[eE][-+]?\d+)?"
_LAKHS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_WHOLE = rf"\d+|{_grouped(_THOUSANDS_ONLY)}"
POINT = Notation(
    "decimal point",
    rf"{_SIGN}(?:(?:{_WHOLE}|{_grouped(', ')}|{_LAKHS})(?:\.\d*)?|\.\d+){_EXPONENT}",
    partial(_plain_numbers, decimal_mark="."),
)
COMMA = Notation(
    "decimal comma",
    rf"{_SIGN}(?:(?:{_WHOLE}|{_grouped('. ')})(?:,\d+)?|,\d+){_EXPONENT}",
    partial(_plain_numbers, decimal_mark=","),
)
BY_DECIMAL_MARK: dict[str | None, str] = {".": POINT.name, ",": COMMA.name}
POINT_OR_THOUSANDS = r"[-+]?[1-9]\d{0,2}\.\d{3}"
NUMBERS = Family(
    (POINT, COMMA),
    Notation("whole numbers", f"{_SIGN}(?:{_WHOLE}){_EXPONENT}", POINT.to_plain),
    unusual=rf"{_MINUS}[\d.,].*|[-+]?(?:\d*,\d+{_EXPONENT}|(?:{_grouped(', ' + _THOUSANDS_ONLY)}|{_LAKHS})(?:[.,]\d*)?"
    rf"|{POINT_OR_THOUSANDS}(?:(?:\.\d{{3}})+(?:,\d+)?|,\d+))",
    weak=r"[12]?\d?\d(?:\.[0-2]\d\d){3}",  # An IP address.
    option="--decimal_mark=. or --decimal_mark=,",
)

_MONTH, _DAY = "(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?| \d\d?:\d\d(?::\d\d)? ?(?i:[AP]M))?"
_NAME = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_CLEAR_FORMATS = ["%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_CLEAR = rf"\d{{4}}/\d\d?/\d\d?|\d{{4}}\.\d\d\.\d\d|\d\d?[- ]{_NAME}[- ]\d{{4}}|{_NAME} \d\d?, \d{{4}}"
_ISO = r"\d{4}-\d\d?-\d\d?.*"


def _year_last(first: str, second: str) -> str:
    return "|".join(rf"{first}[{mark}]{second}[{mark}]\d{{4}}" for mark in "/.-")


def _dates(name: str, pattern: str, order: str) -> Notation:
    def to_plain(text: pa.Array) -> pa.Array:
        return to_iso(pc.ascii_trim(text, PADDING), _formats(order))

    return Notation(name, f"{_ISO}|(?:{pattern}|{_CLEAR}){_TIME}", to_plain)


@cache
def _formats(order: str) -> list[DateFormat]:
    dates = [*(order.replace("/", mark) for mark in "/.-"), *_CLEAR_FORMATS]
    times = ["", " %I:%M:%S %p", " %I:%M %p", " %I:%M:%S%p", " %I:%M%p"]
    return [DateFormat.parse(date + time) for time in times for date in dates]


_SAME_DAY_AND_MONTH = "|".join(_year_last(*[f"0?{n}" if n < 10 else str(n)] * 2) for n in range(1, 13))
DATES = Family(
    (
        _dates("day first", _year_last(_DAY, _MONTH), "%d/%m/%Y"),
        _dates("month first", _year_last(_MONTH, _DAY), "%m/%d/%Y"),
    ),
    _dates("clear dates", _SAME_DAY_AND_MONTH, "%d/%m/%Y"),
    unusual=f"(?:{_year_last(_DAY, _MONTH)}|{_year_last(_MONTH, _DAY)}|{_CLEAR}){_TIME}",
    weak=r"\b\B",  # Nothing.
    option="--date_format, such as %d/%m/%Y or %m/%d/%Y",
)
NOTATIONS = {each.name: (family, each) for family in (NUMBERS, DATES) for each in (*family.rivals, family.common)}
