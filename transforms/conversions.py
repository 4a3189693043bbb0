"""Transforms that give columns a type."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from transforms.arrow_values import standardize
from transforms.batch import Series
from transforms.cast import Cast as Converted
from transforms.cast import Spelling
from transforms.cast.parser import keep
from transforms.column_types import DATE, DECIMAL, TIMESTAMP, TIMESTAMPTZ, ColumnType, Kind
from transforms.derive import Derive, Derived
from transforms.errors import UsageError, quoted
from transforms.rejects import Rejects
from transforms.respell import cast_field

_ALIASES = {
    **dict.fromkeys(["int", "int8", "long"], "bigint"),
    **dict.fromkeys(["float", "double", "float8"], "double precision"),
    **dict.fromkeys(["str", "string"], "text"),
    "bool": "boolean",
    "decimal": "numeric",
    "varchar": "character varying",
    "int4": "integer",
    "timestamp": TIMESTAMP.name,
    "timestamptz": TIMESTAMPTZ.name,
}
_MICROSECONDS = {"s": Decimal(10**6), "ms": Decimal(1000), "us": Decimal(1), "ns": Decimal("0.001")}
_YEAR_1, _YEAR_10000 = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6


def convert(series: Series, target: ColumnType, spelling: Spelling) -> Converted:
    return cast_field(series.field, standardize(series.values, series.field.name)[0], target, spelling)[0]


class Cast(Derive):
    """Converts columns exactly. A value that would be rounded or cut rejects its row.

    Args:
        types: By column, `boolean`, `smallint`, `integer`, `bigint`, `real`, `double precision`, `numeric`,
            `numeric(10,2)`, `text`, `varchar(20)`, `date`, `timestamp` or `timestamptz`.
        date_format: Patterns such as `%d/%m/%Y`, for dates that are not ISO.
        timezone: The zone of times without an offset.
        rejects: Where bad rows go.
    """

    def __init__(
        self,
        types: Mapping[str, str],
        *,
        date_format: str | Sequence[str] = (),
        timezone: str | None = None,
        rejects: Rejects | None = None,
    ) -> None:
        super().__init__(rejects)
        self.wanted = self.reads = list(types)
        self._types = {name: _column_type(type_name) for name, type_name in types.items()}
        self._spelling = Spelling.of(date_format, timezone)

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        converted = {name: convert(inputs[name], target, self._spelling) for name, target in self._types.items()}
        return {name: Derived(each.values, self._types[name], each.faults) for name, each in converted.items()}


class ParseDates(Derive):
    """Reads dates and times by a pattern, or from a count since 1970.

    Patterns with no time of day give a date. A count, an offset in the pattern or a `timezone` gives an instant
    (`timestamptz`), and any other time is a `timestamp`.

    Args:
        columns: The columns, which are replaced.
        format: `s`, `ms`, `us` or `ns` for a count, or patterns such as `%d/%m/%Y %H:%M`. ISO is read as well.
        timezone: The zone of times without an offset.
        rejects: Where bad rows go.
    """

    def __init__(
        self,
        columns: str | Sequence[str],
        format: str | Sequence[str],
        *,
        timezone: str | None = None,
        rejects: Rejects | None = None,
    ) -> None:
        super().__init__(rejects)
        self.wanted = self.reads = [columns] if isinstance(columns, str) else list(columns)
        self._unit = format if isinstance(format, str) and format in _MICROSECONDS else None
        self._spelling = Spelling.of(() if self._unit else format, timezone)
        patterns = "".join(format)
        timed = TIMESTAMPTZ if timezone or "%z" in patterns else TIMESTAMP
        self._type = TIMESTAMPTZ if self._unit else timed if re.search("%[HI]", patterns) else DATE

    def derive(self, inputs: Mapping[str, Series], rows: int) -> dict[str, Derived]:
        converted = {
            name: since_1970(series, self._unit) if self._unit else convert(series, self._type, self._spelling)
            for name, series in inputs.items()
        }
        return {name: Derived(each.values, self._type, each.faults) for name, each in converted.items()}


def since_1970(series: Series, unit: str) -> Converted:
    numbers = convert(series, DECIMAL, Spelling())
    readable = pc.match_substring_regex(numbers.values, r"^-?\d{1,21}(\.\d{1,6}0{0,3})?$")
    counts = keep(numbers.values, readable).cast(pa.decimal128(30, 9))
    exact = pc.multiply(counts, pa.scalar(_MICROSECONDS[unit]))
    in_range = pc.and_(pc.greater_equal(exact, Decimal(_YEAR_1)), pc.less(exact, Decimal(_YEAR_10000)))
    microseconds = keep(exact, pc.and_(in_range, pc.equal(pc.floor(exact), exact))).cast(pa.int64())
    problem = f"is not a time from year 1 to 9999, to the microsecond, when counted in {unit} since 1970"
    bad = pc.indices_nonzero(pc.and_(numbers.values.is_valid(), microseconds.is_null())).to_pylist()
    faults = {row: f"{quoted(numbers.values[row].as_py())} {problem}." for row in bad}
    return Converted(microseconds.cast(TIMESTAMPTZ.storage), numbers.faults | faults)


def _column_type(text: str) -> ColumnType:
    name, bracket, modifiers = " ".join(text.lower().split()).partition("(")
    column_type = ColumnType.named(_ALIASES.get(name.strip(), name.strip()) + bracket + modifiers.replace(" ", ""))
    if column_type.kind is Kind.OTHER:
        raise UsageError(f"Cannot cast to {text!r}. For a type that only the database has, give the sink --types.")
    return column_type
