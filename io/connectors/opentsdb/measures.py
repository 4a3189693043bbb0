"""Converting a point's time and value. What each gives never depends on other rows, so a retry sends the same."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from transforms.arrow_values import standardize
from transforms.batch import is_undecided
from transforms.cast import Cast, Spelling, cast
from transforms.cast.parser import PADDING, keep
from transforms.column_types import DECIMAL, FLOAT, INTEGER, TIMESTAMPTZ
from transforms.errors import quoted
from transforms.respell import Finding, cast_field
from transforms.text_buffers import text_bytes

_LAST_SECOND = 2**32 - 1  # The server reads larger numbers as milliseconds.
_YEAR_2106 = 4_291_747_200_000  # The server confirms later points, but from February on no query finds them.
_NUMBER = r"^-?[0-9]+(\.[0-9]*)?$"
_COMPUTED_NUMBER = r"^-?[0-9]+(\.[0-9]*)?(e[+-]?[0-9]+)?$"  # In a file, an exponent means that digits were lost.
_MOST_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class Measured:
    bits: NDArray[np.int64]  # Milliseconds since 1970, an integer, or the bits of a float.
    present: NDArray[np.bool_]
    faults: dict[int, str] = field(default_factory=dict)
    note: str | None = None


def milliseconds(column: pa.Field, values: pa.Array, spelling: Spelling, *, truncate: bool) -> Measured:
    values = standardize(values, column.name)[0]
    numbers, moments = _numbers_and_moments(column, values, spelling)
    micros, faults = np.zeros(len(values), np.int64), {}
    finding = Finding()
    problems: list[tuple[NDArray[np.bool_], str]] = []
    if moments is not None:
        converted, finding = cast_field(column, moments, TIMESTAMPTZ, spelling)
        micros, faults = _filled(converted.values.view(pa.int64())), converted.faults
    millis, finer = micros // 1000, micros % 1000 != 0
    if numbers is not None:
        whole, thousandths, beyond = _parts(numbers)
        is_number, in_seconds = _valid(numbers), whole <= _LAST_SECOND
        millis = np.where(is_number, np.where(in_seconds, whole * 1000 + thousandths, whole), millis)
        finer |= beyond | (~in_seconds & (thousandths != 0))
        problems.append((_looks_like_a_date(whole), "looks like a date, not a count since 1970. Give --date_format"))
    early = (millis < 1000) | ((millis <= _LAST_SECOND) & (millis % 1000 != 0))
    problems.append((early, "is too early: OpenTSDB's seconds start in 1970, and its milliseconds in March 1970"))
    problems.append((millis >= _YEAR_2106, "is after 2105. Numbers must count seconds or milliseconds"))
    if not truncate:
        problems.append((finer, "is finer than OpenTSDB's milliseconds. To cut it, give --truncate_timestamps"))
    present = _valid(values)
    for bad, problem in problems:
        faults = _faults(values, bad & present, problem) | faults
    return Measured(millis, present, faults, finding.note)


def numbers(column: pa.Field, values: pa.Array, integer: NDArray[np.bool_], spelling: Spelling) -> Measured:
    """Rows that `integer` marks become 64-bit integers, and the others floats."""
    if not integer.any():
        return _floats(column, values, spelling)
    values = standardize(values, column.name)[0]
    whole, finding = cast_field(column, values if integer.all() else keep(values, pa.array(integer)), INTEGER, spelling)
    rest = _floats(column, keep(values, pa.array(~integer)), spelling)
    bits = np.where(integer, _filled(whole.values), rest.bits)
    return Measured(bits, _valid(whole.values) | rest.present, whole.faults | rest.faults, finding.note or rest.note)


def _floats(column: pa.Field, values: pa.Array, spelling: Spelling) -> Measured:
    values = standardize(values, column.name)[0]
    if values.type == pa.int64() and np.abs(_filled(values).astype(float)).max(initial=0) < _MOST_EXACT_INTEGER:
        converted, finding = Cast(values.cast(pa.float64())), Finding()
    else:
        converted, finding = cast_field(column, values, FLOAT, spelling)
    floats = np.asarray(converted.values.fill_null(0))
    faults = {
        row: reason + " If its metric holds integers, name it in --integers." * ("more digits" in reason)
        for row, reason in converted.faults.items()
    }
    faults |= _faults(values, ~np.isfinite(floats), "is not a finite number, which OpenTSDB needs")
    return Measured(floats.view(np.int64), _valid(converted.values), faults, finding.note)


def _numbers_and_moments(column: pa.Field, values: pa.Array, spelling: Spelling) -> tuple[pa.Array, pa.Array]:
    """The values that count from 1970, and the others. Either is None if there are none."""
    if pa.types.is_temporal(values.type):
        return None, values
    if values.type == pa.int64() and not spelling.date_formats:
        return values, None
    text = values.cast(pa.string())
    data = text_bytes(text)
    if not spelling.date_formats and data.min(initial=ord("0")) >= ord("0") and data.max(initial=0) <= ord("9"):
        whole = cast(text, INTEGER, spelling)
        if not whole.faults and whole.values.null_count == text.null_count:
            return whole.values, None
    pattern = _NUMBER if is_undecided(column) else _COMPUTED_NUMBER
    trimmed = pc.ascii_trim(spelling.to_iso(text), PADDING)
    if not (is_number := pc.match_substring_regex(trimmed, pattern)).true_count:
        return None, text
    return cast(keep(trimmed, is_number), DECIMAL, spelling).values, keep(text, pc.invert(is_number))


def _parts(numbers: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """The whole part, the first three digits after the point, and whether more follow."""
    if numbers.type == pa.int64():
        return _filled(numbers).clip(0), np.zeros(len(numbers), np.int64), np.zeros(len(numbers), bool)
    # 18 digits are past any time already.
    parts = pc.extract_regex(numbers, r"^(?P<whole>-?[0-9]{1,18})[0-9]*\.?(?P<first>[0-9]{0,3})0*(?P<more>[0-9]*)$")
    whole, first, more = parts.flatten()
    thousandths = _filled(pc.ascii_rpad(first, 3, "0").cast(pa.int64()))
    return _filled(whole.cast(pa.int64())).clip(0), thousandths, _filled(pc.binary_length(more)) > 0


def _looks_like_a_date(whole: NDArray[np.int64]) -> NDArray[np.bool_]:
    """20240131 and 202401312359 would pass for times in the 1970s."""
    day = np.where(whole >= 10**11, whole // 10_000, whole)
    found: NDArray[np.bool_] = (day >= 1970_00_00) & (day < 2100_00_00)
    return found & (day // 100 % 100 <= 12) & (day % 100 <= 31) if found.any() else found


def _faults(values: pa.Array, bad: NDArray[np.bool_], problem: str) -> dict[int, str]:
    rows = np.flatnonzero(bad).tolist()
    shown = values.take(rows).cast(pa.string()).to_pylist() if rows else []
    return {row: f"{quoted(text)} {problem}." for row, text in zip(rows, shown, strict=True)}


def _filled(values: pa.Array) -> NDArray[np.int64]:
    return np.asarray(values.fill_null(0), np.int64)


def _valid(values: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(values.is_valid())
