"""Converting one column."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from transforms.cast import numbers, times
from transforms.cast.parser import Cast, Parser, keep
from transforms.cast.spelling import Spelling
from transforms.column_types import ColumnType, Kind
from transforms.errors import quoted
from transforms.text_buffers import text_bytes

NULL_WORDS = {"na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "\\n"}


def cast(values: pa.Array, target: ColumnType, spelling: Spelling) -> Cast:
    """Convert text, or values in another type's storage. What a value gives never depends on its neighbours."""
    if values.type == target.storage != pa.string() and target.precision is None:
        return Cast(values)
    text = values if values.type == pa.string() else values.cast(pa.string())
    if target.kind in (Kind.EMPTY, Kind.TEXT, Kind.OTHER):
        result = _check_text(text, target)
    elif target.kind in times.ISO_FORMS and values.type == pa.string():
        result = _parser(target, spelling).parse(spelling.to_iso(text))
    else:
        result = _parser(target, spelling).parse(text)
    bad = text.take(list(result.faults)).to_pylist() if result.faults else []
    reasons = map(_reason, bad, result.faults.values())
    return Cast(result.values, dict(zip(result.faults, reasons, strict=True)))


@lru_cache(maxsize=256)
def _parser(target: ColumnType, spelling: Spelling) -> Parser:
    match target.kind:
        case Kind.BOOLEAN:
            return numbers.boolean_parser()
        case Kind.INTEGER:
            return numbers.integer_parser(target)
        case Kind.FLOAT:
            return numbers.float_parser(target)
        case Kind.DECIMAL:
            return numbers.decimal_parser(target)
        case Kind.DATE:
            return times.date_parser()
        case Kind.TIMESTAMP:
            return times.timestamp_parser(target, spelling.zone)
        case _:
            return times.timestamp_parser(target, spelling.zone or spelling.session_zone)


def _check_text(text: pa.Array, target: ColumnType) -> Cast:
    checks = []
    if not text_bytes(text).min(initial=1):
        checks.append((pc.match_substring(text, "\0"), "holds a NUL character, which the database cannot store"))
    if target.precision is not None:
        # PostgreSQL would cut excess spaces without a word.
        checks.append((pc.greater(pc.utf8_length(text), target.precision), f"is too long for {target.name}"))
    faults: dict[int, str] = {}
    for bad, problem in checks:
        if bad.true_count:
            faults |= dict.fromkeys(pc.indices_nonzero(bad).to_pylist(), problem)
            text = keep(text, pc.invert(bad))
    return Cast(text, faults)


def _reason(value: str, problem: str) -> str:
    if value.lower() in NULL_WORDS:
        problem = f"{problem.partition('. ')[0]}. If it means NULL, give --null='{value}'"
    return f"{quoted(value)} {problem}."
