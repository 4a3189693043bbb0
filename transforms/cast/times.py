"""Parsers for ISO dates and timestamps. The order of day and month is never guessed."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast.parser import BadValueError, Form, Parser, keep
from transforms.column_types import DATE, TIMESTAMP, TIMESTAMPTZ, ColumnType, Kind

_EPOCH = datetime(1970, 1, 1)
_MICROSECONDS_PER_DAY = 86_400_000_000
_FIRST_DAY = (datetime.min - _EPOCH).days

# Every day of the year but 29 February, which needs arithmetic.
_SAFE_DATE = (
    r"[12][0-9]{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_SAFE_TIME = r"[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,6})?)?"
_SAFE_OFFSET = r"(?:Z|[+-](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?)"
_ISO = re.compile(
    r"(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:[T ](?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r" ?(?:(?P<utc>Z|UTC|GMT)|(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?)?)?)?",
    re.ASCII | re.IGNORECASE,
)


def infinity(storage: pa.DataType) -> int:
    """The stored value that stands for `infinity`. Its complement stands for `-infinity`."""
    return int(2 ** (storage.bit_width - 1) - 1)


def _iso(column_type: ColumnType, pattern: str) -> Form:
    first = _FIRST_DAY * (1 if column_type == DATE else _MICROSECONDS_PER_DAY)
    # Arrow has a year 0, and takes an offset that leaves the calendar. The margin of a day covers both.
    earliest = first + (_MICROSECONDS_PER_DAY if column_type == TIMESTAMPTZ else 0)

    def convert(text: pa.Array) -> pa.Array:
        values = text.cast(column_type.storage)
        if (pc.min(_integers(values)).as_py() or 0) < earliest:
            raise pa.ArrowInvalid("before the year 1")
        return values

    return Form(pattern, convert)


ISO_FORMS = {
    Kind.DATE: _iso(DATE, _SAFE_DATE),
    Kind.TIMESTAMP: _iso(TIMESTAMP, f"{_SAFE_DATE}(?:{_SAFE_TIME})?"),
    Kind.TIMESTAMPTZ: _iso(TIMESTAMPTZ, _SAFE_DATE + _SAFE_TIME + _SAFE_OFFSET),
}


def date_parser() -> Parser:
    def parse_one(value: str) -> date:
        moment = _read_iso(value, "date", fraction_digits=6)
        if moment.tzinfo or moment.time() != datetime.min.time():
            raise BadValueError("has a time of day or an offset, which a date column cannot hold")
        return moment.date()

    midnight = Form(
        _SAFE_DATE + r"[T ]00:00(?::00(?:\.0+)?)?",
        lambda text: pc.utf8_slice_codeunits(text, 0, 10).cast(pa.date32()),
    )
    return Parser([ISO_FORMS[Kind.DATE], midnight], _or_infinite(parse_one, DATE))


def timestamp_parser(target: ColumnType, zone: tzinfo | None) -> Parser:
    """`zone` relates values with an offset to a column without one, and the reverse. Without it they are faults."""
    zoned = target.kind is Kind.TIMESTAMPTZ
    fraction_digits = 6 if target.precision is None else target.precision

    def within_precision(values: pa.Array) -> pa.Array:
        if fraction_digits == 6:
            return values
        return keep(values, pa.array(_microseconds(values) % 10 ** (6 - fraction_digits) == 0))

    def parse_one(value: str) -> datetime:
        moment = _read_iso(value, "timestamp", fraction_digits)
        if zoned == (moment.tzinfo is not None):
            return moment
        if zone is None:
            mismatch = "no offset, but the column needs one" if zoned else "an offset, but the column cannot hold one"
            raise BadValueError(f"has {mismatch}. Name the local time zone with --timezone")
        if not zoned:
            try:
                return moment.astimezone(zone).replace(tzinfo=None)
            except OverflowError:
                raise BadValueError("is out of range") from None
        if zone.utcoffset(moment) != zone.utcoffset(moment.replace(fold=1)):
            raise BadValueError(f"happens twice or never in {zone}, because the clocks change. Add its offset")
        return moment.replace(tzinfo=zone)

    same, other = ISO_FORMS[target.kind], ISO_FORMS[Kind.TIMESTAMP if zoned else Kind.TIMESTAMPTZ]
    forms = [Form(same.pattern, lambda text: within_precision(same.convert(text)))]
    if zone is not None:
        forms.append(Form(other.pattern, lambda text: within_precision(_shift(other.convert(text), zone, target))))
    return Parser(forms, _or_infinite(parse_one, target))


def _or_infinite(parse_one: Callable[[str], object], target: ColumnType) -> Callable[[str], object]:
    words = {"infinity": infinity(target.storage), "-infinity": ~infinity(target.storage)}
    return lambda value: words.get(value.lower()) or parse_one(value)


def _read_iso(value: str, expected: str, fraction_digits: int) -> datetime:
    parts = _ISO.fullmatch(value)
    if parts is None:
        raise BadValueError(f"is not an ISO {expected}. If it is spelled another way, give --date_format")
    fraction = (parts["fraction"] or "").rstrip("0")
    if len(fraction) > fraction_digits:
        raise BadValueError(f"has more than the {fraction_digits} digits below a second that the column can hold")
    year, month, day, hour, minute, second, hours, minutes, seconds = (
        int(part or 0)
        for part in parts.group("year", "month", "day", "hour", "minute", "second", "hours", "minutes", "seconds")
    )
    offset = timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if parts["sign"] == "-" else 1)
    try:
        zone = timezone(offset) if parts["utc"] or parts["sign"] else None
        if (hour, minute, second, fraction) == (24, 0, 0, ""):
            return datetime(year, month, day, tzinfo=zone) + timedelta(days=1)
        return datetime(year, month, day, hour, minute, second, int(fraction.ljust(6, "0")), zone)
    except (ValueError, OverflowError):
        raise BadValueError(f"is not a {expected} that exists") from None


def _shift(values: pa.Array, zone: tzinfo, target: ColumnType) -> pa.Array:
    """Move between UTC and local time. Values near a change of the clocks are left NULL."""
    microseconds = _microseconds(values)
    days = pa.array(microseconds // _MICROSECONDS_PER_DAY).dictionary_encode()
    offsets = pa.array([_steady_offset(zone, day) for day in days.dictionary.to_pylist()], pa.int64())
    move = pc.subtract if target.kind is Kind.TIMESTAMPTZ else pc.add
    return move(_integers(values), offsets.take(days.indices)).view(target.storage)


@lru_cache(maxsize=1 << 16)
def _steady_offset(zone: tzinfo, day: int) -> int | None:
    """The zone's offset in microseconds, if it holds from the day before to the day after."""
    try:
        moments = [_EPOCH.replace(tzinfo=UTC) + timedelta(days=day + step) for step in (-1, 0, 1, 2)]
        first, *others = {moment.astimezone(zone).utcoffset() for moment in moments}
    except OverflowError:
        return None
    return None if others or first is None else first // timedelta(microseconds=1)


def _integers(values: pa.Array) -> pa.Array:
    return values.view(pa.int32() if values.type == pa.date32() else pa.int64())


def _microseconds(values: pa.Array) -> np.ndarray:
    return np.asarray(_integers(values).fill_null(0))
