"""What happens to each column around its cast: the conversions of `column_options`, and Vertica's own limits."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from connectors.staged.shapes import Column, ColumnRules, Piece
from connectors.vertica.encode import as_text
from connectors.vertica.settings import Settings
from connectors.vertica.type_names import MOST_LONG_BYTES, Definition, Size, definition
from transforms.arrow_values import standardize
from transforms.batch import is_undecided, stated_type, typed_field
from transforms.cast import Cast, Spelling
from transforms.cast.ruby_pattern import wall_clock
from transforms.column_types import BYTES, DATE, TEXT, TIMESTAMP, TIMESTAMPTZ, ColumnType, Kind
from transforms.errors import quoted
from transforms.names import fold, match_columns
from transforms.respell import cast_field
from transforms.value_types import MOMENTS, VALUE_TYPES, convert

_NULL_INTEGER = -(2**63)
# A value of the right type that is too large or too precise is never turned into NULL.
_MISTYPED = re.compile(r'"(?:[^"\\]|\\.)*" is not an? ')
_HEX = r"^\\x(?:[0-9a-fA-F]{2})*$"


class VerticaRules(ColumnRules):
    """`columns` are those whose type is known, and `key` names those of a primary key that is yet to be created."""

    def __init__(self, settings: Settings, columns: Mapping[str, Column], key: tuple[str, ...]) -> None:
        super().__init__()
        self._settings = settings
        self._columns = columns
        self._key = set(map(fold, key))
        self._definitions: dict[str, Definition | None] = {}
        self.sizes: defaultdict[str, Size] = defaultdict(Size)  # Of what was previewed.

    def previewed(self, piece: Piece) -> None:
        for (key, column_type), values in zip(piece.shape.types, piece.columns, strict=True):
            self.sizes[key] |= Size.of(as_text(values), column_type, piece.spellings.get(key))

    def definition_of(self, key: str) -> Definition | None:
        if key not in self._definitions:
            (match,) = match_columns([key], self._columns)
            self._definitions[key] = definition(self._columns[match].declared) if match else None
        return self._definitions[key]

    def before_cast(self, field: pa.Field, values: pa.Array, wanted: ColumnType | None) -> tuple[pa.Field, Cast]:
        (match,) = match_columns([field.name], self._settings.columns) if self._settings.columns else [None]
        if match is None:
            return field, Cast(values)
        options = self._settings.columns[match]
        plain, natural = standardize(values, field.name)
        source = stated_type(field) or natural
        is_time = is_undecided(field) or source.kind in MOMENTS or (wanted and wanted.kind in MOMENTS)
        implied = "timestamp" if is_time and (options.timezone or options.timestamp_format) else None
        if not (value_type := options.value_type or implied):
            return field, Cast(values)
        result, pattern = VALUE_TYPES[value_type], options.pattern(self._settings.zone)
        if source == TEXT and result != TIMESTAMPTZ:  # A file's numbers may have a decimal comma.
            converted, _ = cast_field(field, plain, result, Spelling())
        else:
            converted = convert(field.name, plain, source, result, pattern)
        final = Cast(converted.values)
        if result == TIMESTAMPTZ and wanted and wanted.kind is Kind.TEXT:
            final, result = pattern.write(converted.values), TEXT
        elif result == TIMESTAMPTZ and not (wanted and wanted.kind is Kind.TIMESTAMPTZ):
            final, result = wall_clock(converted.values, pattern.zone), DATE if wanted == DATE else TIMESTAMP
        values = final.values.cast(result.storage)
        return typed_field(field.name, values, result), Cast(values, converted.faults | final.faults)

    def after_cast(self, key: str, converted: Cast, column_type: ColumnType) -> Cast:
        values, faults, known = converted.values, converted.faults, self.definition_of(key)
        mistyped = {row for row, reason in faults.items() if _MISTYPED.match(reason)}
        if mistyped and column_type.kind is not Kind.OTHER and not self._settings.reject_on_materialized_type_error:
            self.notes.add(
                f"Values of another type than {quoted(key)} were stored as NULL. "
                "To reject their rows, set reject_on_materialized_type_error."
            )
            faults = {row: reason for row, reason in faults.items() if row not in mistyped}
        found: dict[int, str] = {}
        for bad, problem in _limits(values, column_type, known):
            rows = pc.indices_nonzero(bad).to_pylist() if bad.true_count else []
            shown = values.take(rows).cast(pa.string()).to_pylist() if rows and column_type.kind not in MOMENTS else []
            found |= {row: f"{quoted(shown[n]) if shown else 'The value'} {problem}." for n, row in enumerate(rows)}
        if values.null_count and ((known and known.required) or fold(key) in self._key):
            rows = pc.indices_nonzero(values.is_null()).to_pylist()
            found |= {row: converted.faults.get(row, "The column cannot be NULL. Give it a value.") for row in rows}
        return Cast(values, found | faults)


def _limits(values: pa.Array, column_type: ColumnType, known: Definition | None) -> Iterator[tuple[pa.Array, str]]:
    if column_type.kind is Kind.INTEGER:
        yield pc.equal(values, _NULL_INTEGER), "is the one 64-bit integer that Vertica cannot hold"
    elif column_type.kind in MOMENTS:
        moment = date if column_type.kind is Kind.DATE else datetime
        plain = values if moment is date else values.view(TIMESTAMP.storage)
        yield pc.or_(pc.less(plain, moment.min), pc.greater(plain, moment.max)), "is not in the years 1 to 9999"
    elif column_type.kind is Kind.DECIMAL and known:
        yield pc.equal(values, "NaN"), f"cannot be held by {known.sql}"
    elif values.type == pa.string():
        most, lengths = (known and known.most_bytes) or MOST_LONG_BYTES, pc.binary_length(values)
        if column_type == BYTES:
            yield pc.invert(pc.match_substring_regex(values, _HEX)), r"is not bytes, which are written as in \x00ff"
            lengths = pc.divide(pc.subtract(lengths, 2), 2)
        yield pc.greater(lengths, most), f"is longer than the {most:,} bytes that the column holds. Widen the column"
