"""Writing Kafka Connect's envelope. Its reader is lax, so a value that it would bend is rejected here."""

import base64
import binascii
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, get_args

import pyarrow as pa
import pyarrow.compute as pc

from transforms import json_text
from transforms.arrow_values import standardize
from transforms.batch import Series, stated_type
from transforms.cast import Spelling, cast
from transforms.cast.parser import keep
from transforms.cast.times import infinity
from transforms.column_types import DATE, DECIMAL, FLOAT, INTEGER, TIMESTAMP, ColumnType, Kind
from transforms.errors import UsageError, quoted

DecimalFormat = Literal["base64", "numeric"]
TimePrecision = Literal["exact", "milliseconds", "microseconds"]

LOGICAL = "org.apache.kafka.connect.data."
MICRO = "io.debezium.time.Micro"
_PRIMITIVES = {
    pa.bool_(): "boolean",
    pa.int8(): "int8",
    pa.int16(): "int16",
    pa.int32(): "int32",
    pa.float32(): "float",
    pa.float64(): "double",
}
_SCALE = "\0scale"  # Stands in the schema for a scale that differs between rows.
_TOO_FINE = (
    "has digits below a millisecond, which Connect's times cannot hold. "
    "Give --time_precision=milliseconds to cut them, or microseconds to keep them"
)


@dataclass(frozen=True)
class Field:
    schema: dict[str, Any]
    texts: pa.Array
    faults: Mapping[int, str] = field(default_factory=dict)
    scales: pa.Array | None = None


@dataclass(frozen=True)
class Envelope:
    name: str | None
    decimal_format: DecimalFormat
    time_precision: TimePrecision

    def __post_init__(self) -> None:
        for option, allowed in {"decimal_format": DecimalFormat, "time_precision": TimePrecision}.items():
            if getattr(self, option) not in get_args(allowed):
                raise UsageError(f"--{option} is one of {', '.join(get_args(allowed))}, not {getattr(self, option)!r}.")

    def wrap(self, fields: Mapping[str, Field], rows: int) -> pa.Array:
        schemas = [{**each.schema, "optional": True, "field": name} for name, each in fields.items()]
        struct = {"type": "struct", "fields": schemas, "optional": False} | ({"name": self.name} if self.name else {})
        schema = json.dumps(struct, ensure_ascii=False, separators=(",", ":"))
        first, *others = f'{{"schema":{schema},"payload":'.split(f'"scale":{json.dumps(_SCALE)[:-1]}')
        scales = [each.scales for each in fields.values() if each.scales is not None]
        parts = [part for scale, text in zip(scales, others, strict=True) for part in ('"scale":"', scale, text)]
        payload = json_text.objects({name: each.texts for name, each in fields.items()}) if fields else None
        return json_text.concatenate(first, *parts, pa.repeat("{}", rows) if payload is None else payload, "}")

    def field(self, name: str, series: Series) -> Field:
        given = series.values
        if given.type in _PRIMITIVES:
            return _primitive(given)
        values, natural = standardize(given, name)
        column_type = stated_type(series.field) or natural
        if column_type.kind in (Kind.INTEGER, Kind.FLOAT):
            converted = cast(values, INTEGER if column_type.kind is Kind.INTEGER else FLOAT, Spelling())
            return _primitive(converted.values, converted.faults)
        if column_type.kind is Kind.DECIMAL:
            return self._decimals(values, column_type, getattr(given.type, "scale", max(0, column_type.scale)))
        if column_type.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
            return self._times(values, column_type, "Date" if column_type == DATE else "Timestamp")
        if column_type.name.startswith("time") and column_type.name.endswith("without time zone"):
            return self._times(json_text.concatenate("1970-01-01 ", values), TIMESTAMP, "Time")
        if column_type.name == "bytea":
            data = [text and base64.b64encode(bytes.fromhex(text[2:])).decode() for text in values.to_pylist()]
            return Field({"type": "bytes"}, json_text.strings(pa.array(data, pa.string())))
        return Field({"type": "string"}, json_text.strings(values.cast(pa.string())))

    def _decimals(self, values: pa.Array, column_type: ColumnType, usual_scale: int) -> Field:
        """Each value keeps its own scale, since a column need not have one."""
        converted = cast(values, DECIMAL, Spelling())
        special = pc.is_in(converted.values, pa.array(["NaN", "Infinity", "-Infinity"]))
        text = keep(converted.values, pc.invert(special))
        point = pc.find_substring(text, ".")
        scales = pc.if_else(pc.less(point, 0), 0, pc.subtract(pc.subtract(pc.binary_length(text), point), 1))
        if self.decimal_format == "base64":
            unscaled = pc.replace_substring(text, ".", "").dictionary_encode()
            spelled = pa.array(list(map(_twos_complement, unscaled.dictionary.to_pylist())), pa.string())
            text = json_text.concatenate('"', spelled.take(unscaled.indices), '"')
        precision = {"connect.decimal.precision": str(column_type.precision)} if column_type.precision else {}
        schema = _logical("bytes", LOGICAL + "Decimal") | {"parameters": {"scale": _SCALE, **precision}}
        faults = converted.faults | _faults(special, values, "is not a number that Connect's Decimal can hold")
        return Field(schema, text, faults, scales.fill_null(usual_scale).cast(pa.string()))

    def _times(self, values: pa.Array, column_type: ColumnType, name: str) -> Field:
        """A time without a zone counts as UTC, as Connect has it."""
        converted = cast(values, column_type, Spelling()) if values.type == pa.string() else None
        moments = converted.values if converted else values
        counts = moments.view(pa.int32() if name == "Date" else pa.int64())
        infinite = pc.is_in(counts, pa.array([infinity(counts.type), ~infinity(counts.type)], counts.type))
        faults = (converted.faults if converted else {}) | _faults(infinite, values, "is not a time that Connect has")
        if name == "Date":
            return Field(_logical("int32", LOGICAL + name), counts.cast(pa.string()), faults)
        if self.time_precision == "microseconds":
            return Field(_logical("int64", MICRO + name), counts.cast(pa.string()), faults)
        milliseconds, rest = divmod(counts.fill_null(0).to_numpy(), 1000)
        if self.time_precision == "exact":
            faults = _faults(pa.array(rest != 0), values, _TOO_FINE) | faults
        texts = pa.array(milliseconds, mask=counts.is_null().to_numpy(zero_copy_only=False)).cast(pa.string())
        return Field(_logical("int32" if name == "Time" else "int64", LOGICAL + name), texts, faults)


def _primitive(values: pa.Array, faults: dict[int, str] | None = None) -> Field:
    faults = faults or {}
    if pa.types.is_floating(values.type):
        faults |= _faults(pc.invert(pc.is_finite(values)), values, "is not finite, and Connect would read it as 0")
    return Field({"type": _PRIMITIVES.get(values.type, "int64")}, json_text.values(values), faults)


def _logical(kind: str, name: str) -> dict[str, Any]:
    return {"type": kind, "name": name, "version": 1}


def _faults(bad: pa.Array, values: pa.Array, problem: str) -> dict[int, str]:
    rows = pc.indices_nonzero(bad)
    texts = values.take(rows).cast(pa.string()).to_pylist()
    return {row: f"{quoted(text)} {problem}." for row, text in zip(rows.to_pylist(), texts, strict=True)}


def _twos_complement(digits: str) -> bytes:
    number = int(digits) if len(digits) < 100 else int(Decimal(digits))  # int() refuses very long text.
    size = (number if number >= 0 else ~number).bit_length() // 8 + 1
    return binascii.b2a_base64(number.to_bytes(size, signed=True), newline=False)
