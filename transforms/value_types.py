"""Converting values among Embulk's five types. NULL stays NULL, and a value that has no counterpart is a fault."""

import pyarrow as pa
import pyarrow.compute as pc

from transforms import json_text
from transforms.batch import Series
from transforms.cast import Cast, Spelling, cast
from transforms.cast.parser import keep
from transforms.cast.ruby_pattern import EPOCH_SECONDS, RubyPattern, whole_seconds
from transforms.column_types import BOOLEAN, DECIMAL, FLOAT, INTEGER, TEXT, TIMESTAMPTZ, ColumnType, Kind
from transforms.conversions import since_1970
from transforms.errors import LoadError, quoted

VALUE_TYPES = {"boolean": BOOLEAN, "long": INTEGER, "double": FLOAT, "string": TEXT, "timestamp": TIMESTAMPTZ}
MOMENTS = (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ)
_NUMBERS = (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)


def convert(name: str, values: pa.Array, source: ColumnType, wanted: ColumnType, pattern: RubyPattern) -> Cast:
    """Numbers and timestamps convert as seconds since 1970, and a fraction is cut off for a long."""
    if source.kind is Kind.BOOLEAN and wanted not in (BOOLEAN, TEXT):
        raise LoadError(f"Column {quoted(name)} is boolean, so its value_type can only be boolean or string.")
    if source.kind in MOMENTS:
        instants = cast(values, TIMESTAMPTZ, Spelling(zone=pattern.zone))
        result = pattern.write(instants.values) if wanted == TEXT else Cast(_from_instants(instants.values, wanted))
        return Cast(result.values, instants.faults | result.faults)
    if source.kind in _NUMBERS or (wanted == TIMESTAMPTZ and pattern.text == EPOCH_SECONDS):
        return _from_numbers(values, source, wanted)
    return pattern.read(values) if wanted == TIMESTAMPTZ else cast(values, wanted, Spelling())


def _from_instants(instants: pa.Array, wanted: ColumnType) -> pa.Array:
    microseconds = instants.view(pa.int64())
    match wanted.kind:
        case Kind.BOOLEAN:
            return pc.not_equal(microseconds, 0)
        case Kind.INTEGER:
            return whole_seconds(instants)
        case Kind.FLOAT:
            return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
        case _:
            return instants


def _from_numbers(values: pa.Array, source: ColumnType, wanted: ColumnType) -> Cast:
    if wanted == TEXT:
        return Cast(
            pc.ascii_trim(json_text.floats(values), '"') if values.type == pa.float64() else values.cast("string")
        )
    if wanted == TIMESTAMPTZ:
        # A double's digits below a microsecond are only noise.
        seconds = pc.round(values, 6) if values.type == pa.float64() else values
        return since_1970(Series(pa.field("seconds", seconds.type), seconds), "s")
    if wanted == INTEGER and values.type == pa.string():
        exact = cast(values, DECIMAL, Spelling())
        whole = cast(pc.replace_substring_regex(exact.values, r"\.\d*$", ""), INTEGER, Spelling())
        return Cast(whole.values, exact.faults | whole.faults)
    if source.kind is Kind.INTEGER and values.type != pa.string() and wanted in (INTEGER, BOOLEAN):
        return Cast(values if wanted == INTEGER else pc.not_equal(values, 0))
    numbers = cast(values, FLOAT, Spelling())
    if wanted == FLOAT:
        return numbers
    if wanted == BOOLEAN:
        return Cast(pc.not_equal(numbers.values, 0.0), numbers.faults)
    fits = pc.less(pc.abs(numbers.values), 2.0**63)
    rows = pc.indices_nonzero(pc.invert(fits)).to_pylist()
    faults = {row: f"{numbers.values[row].as_py()} is out of range for a long." for row in rows}
    return Cast(pc.trunc(keep(numbers.values, fits)).cast(pa.int64(), safe=False), numbers.faults | faults)
