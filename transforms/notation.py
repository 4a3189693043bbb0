"""The ways in which files write numbers and dates, and which values tell one way from another.

Numbers and dates each have two rival notations. A value that fits only one is a witness for it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast.date_format import DateFormat, to_iso
from transforms.cast.parser import PADDING
from transforms.text_buffers import Digits, text_bytes, text_offsets, with_bytes

Shortcut = Callable[[pa.Array], pa.Array | None]


def probe(text: pa.Array, pattern: str, count: int = 16) -> list[bool]:
    """Whether each of the first values matches. Arrow would take longer than this to compile the pattern."""
    values = text[:count].to_pylist()
    if not any(values):
        values = text.drop_null()[:count].to_pylist()
    fits = re.compile(pattern, re.ASCII).fullmatch
    return [bool(fits(each[:99].strip(PADDING))) for each in values if each is not None]


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, rf"^[ \t]*(?:{pattern})[ \t]*$")


@dataclass(frozen=True)
class Notation:
    name: str  # Rejects files store it.
    pattern: str
    to_plain: Callable[[pa.Array], pa.Array]  # What it gives for values outside the pattern means nothing.
    # The same text, found without regular expressions, if all values have the notation's simplest form. Otherwise None.
    shortcut: Shortcut = lambda _: None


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


def _with_points(text: pa.Array) -> pa.Array | None:
    """For values such as -12,50."""
    data = text_bytes(text)
    if (data == ord(".")).any():
        return None
    plain = with_bytes(text, data + (data == ord(",")) * np.uint8(ord(".") - ord(",")))
    return plain if Digits.of(plain) else None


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
    _with_points,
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
_EVEN_DATE = re.compile(rb"\d\d([/.-])\d\d\1\d{4}(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")
_ISO = r"\d{4}-\d\d?-\d\d?.*"


def _year_last(first: str, second: str) -> str:
    return "|".join(rf"{first}[{mark}]{second}[{mark}]\d{{4}}" for mark in "/.-")


def _dates(name: str, pattern: str, order: str, shortcut: Shortcut = Notation.shortcut) -> Notation:
    def to_plain(text: pa.Array) -> pa.Array:
        return to_iso(pc.ascii_trim(text, PADDING), _formats(order))

    return Notation(name, f"{_ISO}|(?:{pattern}|{_CLEAR}){_TIME}", to_plain, shortcut)


def _with_year_first(text: pa.Array, *, day: int, month: int) -> pa.Array | None:
    """For values of one length, such as 31.01.2024 with or without a time. `day` and `month` are their places."""
    data, lengths = text_bytes(text), np.diff(text_offsets(text))
    first = data[: lengths.max(initial=0)]
    is_valid = text.is_valid().to_numpy(zero_copy_only=False)
    if not _EVEN_DATE.fullmatch(first.tobytes()) or (lengths != len(first) * is_valid).any():
        return None
    places = np.ascontiguousarray(data.reshape(-1, len(first)).T)
    is_digit = first - np.uint8(ord("0")) < 10
    digits = places - np.where(is_digit, np.uint8(ord("0")), first)[:, None]
    if (digits.max(axis=1) > 9 * is_digit).any():
        return None
    days, months = (10 * digits[start] + digits[start + 1] for start in (day, month))
    if not (days.min() >= 1 and days.max() <= 31 and months.min() >= 1 and months.max() <= 12):
        return None
    iso = places[[6, 7, 8, 9, 2, month, month + 1, 2, day, day + 1, *range(10, len(first))]]
    iso[[4, 7]] = ord("-")
    return with_bytes(text, iso.T.ravel())


@cache
def _formats(order: str) -> list[DateFormat]:
    dates = [*(order.replace("/", mark) for mark in "/.-"), *_CLEAR_FORMATS]
    times = ["", " %I:%M:%S %p", " %I:%M %p", " %I:%M:%S%p", " %I:%M%p"]
    return [DateFormat.parse(date + time) for time in times for date in dates]


_SAME_DAY_AND_MONTH = "|".join(_year_last(*[f"0?{n}" if n < 10 else str(n)] * 2) for n in range(1, 13))
DATES = Family(
    (
        _dates("day first", _year_last(_DAY, _MONTH), "%d/%m/%Y", partial(_with_year_first, day=0, month=3)),
        _dates("month first", _year_last(_MONTH, _DAY), "%m/%d/%Y", partial(_with_year_first, day=3, month=0)),
    ),
    _dates("clear dates", _SAME_DAY_AND_MONTH, "%d/%m/%Y"),
    unusual=f"(?:{_year_last(_DAY, _MONTH)}|{_year_last(_MONTH, _DAY)}|{_CLEAR}){_TIME}",
    weak=r"\b\B",  # Nothing.
    option="--date_format, such as %d/%m/%Y or %m/%d/%Y",
)
NOTATIONS = {each.name: (family, each) for family in (NUMBERS, DATES) for each in (*family.rivals, family.common)}
