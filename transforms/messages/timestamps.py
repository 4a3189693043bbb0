"""Kafka Connect's TimestampConverter."""

import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from transforms import json_text
from transforms.batch import Series, stated_type
from transforms.cast import Spelling
from transforms.cast.java_pattern import from_java
from transforms.column_types import DATE, INTEGER, TEXT, TIMESTAMPTZ, ColumnType
from transforms.conversions import convert, since_1970
from transforms.derive import Derive, Derived
from transforms.errors import LoadError, UsageError, quoted
from transforms.rejects import Rejects

_TARGETS = ("string", "unix", "Date", "Time", "Timestamp")
_UNITS = {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_TIME = ColumnType.named("time without time zone")


class ConvertTimestamp(Derive):
    """Converts one field between text, a count since 1970 and a time, all in UTC. Rows that lack it pass unchanged.

    Unlike Java's lenient reading, `hh` with no `a` is the hour of the day, and a date that does not exist is a reject.
    """

    def __init__(
        self, field: str, target: str, pattern: str = "", unit: str = "milliseconds", rejects: Rejects | None = None
    ) -> None:
        super().__init__(rejects)
        if target not in _TARGETS or unit not in _UNITS:
            raise UsageError(f"target.type is one of {', '.join(_TARGETS)}, and unix.precision of {', '.join(_UNITS)}.")
        letters = {match[0] for match in re.finditer(r"([A-Za-z])\1*", re.sub("'[^']*'", "", pattern))}
        unwritable = [each for each in letters if re.fullmatch(r"[MdHh]|X+|S+", each) and each != "SSS"]
        if target == "string" and (unwritable or not pattern):
            raise UsageError("Writing times as text needs a format whose numbers have a fixed width, and Z for a zone.")
        self.reads = [field]
        self._target, self._unit, self._pattern = target, _UNITS[unit], from_java(pattern)
        self._spelling = Spelling.of(self._pattern if pattern and target != "string" else (), "UTC")

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        ((name, series),) = inputs.items()
        is_text = series.values.type == pa.string() and stated_type(series.field) in (None, TEXT)
        if is_text and self._target == "string":
            return {name: Derived(series.values, TEXT)}
        if pa.types.is_integer(series.values.type) and series.values.type != pa.int64():
            raise LoadError(f"{quoted(name)} is too narrow an integer for a time. TimestampConverter takes 64 bits.")
        is_count = series.values.type == pa.int64()
        moments = since_1970(series, self._unit) if is_count else convert(series, TIMESTAMPTZ, self._spelling)
        return {name: Derived(*self._converted(moments.values.view(pa.timestamp("us"))), moments.faults)}

    def _converted(self, moments: pa.Array) -> tuple[pa.Array, ColumnType]:
        match self._target:
            case "Timestamp":
                return moments.view(TIMESTAMPTZ.storage), TIMESTAMPTZ
            case "Date":
                return moments.cast(pa.date32()), DATE
            case "Time":
                return moments.cast(pa.time64("us")).cast(pa.string()), _TIME
            case "unix":
                return _floored(moments, self._unit).view(pa.int64()), INTEGER
        seconds = _floored(moments, "s").view(pa.timestamp("s", "UTC"))
        fraction = pc.utf8_lpad(pc.millisecond(moments).cast(pa.string()), 3, "0")
        first, *others = (pc.strftime(seconds, piece) for piece in self._pattern.split("%f"))
        return json_text.concatenate(first, *(part for piece in others for part in (fraction, piece))), TEXT


def _floored(moments: pa.Array, unit: str) -> pa.Array:
    name = next(name for name, short in _UNITS.items() if short == unit).removesuffix("s")
    return (moments if unit == "ns" else pc.floor_temporal(moments, unit=name)).cast(pa.timestamp(unit))
