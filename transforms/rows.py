"""The edge between rows and batches. All other logic exists once, on Arrow."""

import dataclasses
import re
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from itertools import chain, cycle, repeat
from operator import is_, setitem
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.utils.timestamp import Timestamp

from transforms.arrow_values import JSON, UUIDS, standardize, to_json
from transforms.batch import typed_field, with_path
from transforms.column_types import (
    DATE,
    DECIMAL,
    EMPTY,
    TIMESTAMP,
    TIMESTAMPTZ,
    ColumnType,
    Kind,
    common_type,
    is_geometry,
)
from transforms.errors import LoadError
from transforms.paths import FlatName

Row = Mapping[str, Any]

_json_value = msgspec.json.Decoder(float_hook=Decimal).decode
_BATCH_BYTES = 2 << 20
_FIRST_BATCH_ROWS = 64
_MOST_BATCH_ROWS = 10_000
# In order of precedence, since a bool is an int.
_ARROW_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    date: pa.date32(),
    bytes: pa.binary(),
    bytearray: pa.binary(),
    timedelta: pa.duration("us"),
}
_SPELLED: dict[type, tuple[Callable[[Any], str], ColumnType]] = {
    int: (str, DECIMAL),
    Decimal: (str, DECIMAL),
    UUID: (str, UUIDS),
    dict: (to_json, JSON),
    list: (to_json, JSON),
    tuple: (to_json, JSON),
}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "uuid": UUID,
    "bytea": lambda text: bytes.fromhex(text.removeprefix("\\x")),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
}


class Batcher:
    """Gathers a user's dicts, `beam.Row`s, named tuples or dataclasses into batches. Batches pass straight through.

    Rows that lack a key whose absence matters are kept apart from rows that have it, because a batch could only
    say NULL for it.
    """

    def __init__(self, absence_matters: Callable[[str], bool]) -> None:
        self._absence_matters = absence_matters
        self._rows: list[Row] = []
        self._capacity = _FIRST_BATCH_ROWS

    def add(self, element: Any) -> Sequence[pa.RecordBatch]:
        if type(element) is not dict:
            if isinstance(element, pa.RecordBatch | pa.Table):
                return [element] if isinstance(element, pa.RecordBatch) else element.to_batches()
            element = as_mapping(element)
        self._rows.append(element)
        return self.flush() if len(self._rows) >= self._capacity else ()

    def flush(self) -> list[pa.RecordBatch]:
        rows, self._rows = self._rows, []
        alike = _columns_if_alike(rows)
        batches = [_batch_of(alike, len(rows))] if alike else [to_batch(group) for group in self._groups(rows)]
        fitting = len(rows) * _BATCH_BYTES // (1 + sum(batch.nbytes for batch in batches))
        self._capacity = max(1, min(fitting, 4 * self._capacity, _MOST_BATCH_ROWS))
        return batches

    def _groups(self, rows: list[Row]) -> list[list[Row]]:
        if FlatName not in map(type, chain.from_iterable(rows)):
            return self._by_absence(rows)
        # One name may stand for different paths in different rows.
        places = Counter(name for name, _ in set(chain.from_iterable(map(_places, rows))))
        if max(places.values()) == 1:
            return self._by_absence(rows)
        groups: dict[frozenset[object], list[Row]] = {}
        for row in rows:
            groups.setdefault(frozenset(place for place in _places(row) if places[place[0]] > 1), []).append(row)
        return [part for group in groups.values() for part in self._by_absence(group)]

    def _by_absence(self, rows: list[Row]) -> list[list[Row]]:
        keys = set(chain.from_iterable(rows))
        if set(map(len, rows)) == {len(keys)}:
            return [rows]
        telling = [key for key in keys if self._absence_matters(key if isinstance(key, str) else str(key))]
        groups: dict[tuple[bool, ...], list[Row]] = {}
        for row in rows:
            groups.setdefault(tuple(key in row for key in telling), []).append(row)
        return list(groups.values())


def to_batch(rows: Sequence[Row]) -> pa.RecordBatch:
    """A key that a row lacks is NULL there."""
    keys = dict.fromkeys(chain.from_iterable(rows))
    return _batch_of({key: [row.get(key) for row in rows] for key in keys}, len(rows))


def to_rows(names: Sequence[str], columns: Sequence[Sequence[Any]], count: int) -> list[dict[str, Any]]:
    # Filling copies of one dict takes half as long as building each.
    rows = list(map(dict.copy, repeat(dict.fromkeys(names), count)))
    for name, values in zip(names, columns, strict=True):
        deque(map(setitem, rows, repeat(name), values), maxlen=0)
    return rows


def _columns_if_alike(rows: list[Row]) -> dict[str, list[Any]] | None:
    """The usual case, in which all are dicts with the same keys in the same order, needs no look-up."""
    if set(map(type, rows)) != {dict} or len(set(map(len, rows))) > 1:
        return None
    names, keys = list(rows[0]), list(chain.from_iterable(rows))
    if keys != names * len(rows) or (FlatName in set(map(type, keys)) and not all(map(is_, keys, cycle(names)))):
        return None
    values = list(chain.from_iterable(row.values() for row in rows))
    return {name: values[place :: len(names)] for place, name in enumerate(names)}


def _batch_of(columns: Mapping[str, list[Any]], count: int) -> pa.RecordBatch:
    fields, arrays = [], []
    for key, given in columns.items():
        try:
            values, column_type = _column(given, str(key))
        except (TypeError, ValueError) as error:
            raise LoadError(f"Column {key!r} has a value that cannot be loaded: {error}") from None
        arrays.append(values)
        field = pa.field(str(key), values.type) if column_type == EMPTY else typed_field(str(key), values, column_type)
        fields.append(with_path(field, key.path) if isinstance(key, FlatName) else field)
    if not arrays:
        return pa.RecordBatch.from_struct_array(pa.array([{}] * count, pa.struct([])))
    return pa.RecordBatch.from_arrays(arrays, schema=pa.schema(fields))


def python_values(values: pa.Array, column_type: ColumnType) -> list[Any]:
    plain: list[Any] = _moments(values) or values.to_pylist()
    if column_type.kind is Kind.DECIMAL:
        return [value and Decimal(value) for value in plain]
    if column_type.name in (JSON.name, "json"):
        return [value and _json_value(value) for value in plain]
    if is_geometry(column_type):
        import shapely

        return list(shapely.from_wkb(np.array(plain, object)))
    convert = _FROM_TEXT.get(re.sub(r"\(\d\)| with(out)? time zone", "", column_type.name))
    if convert and values.type == pa.string():
        return [None if text is None else _or_text(convert, text) for text in plain]
    return plain


def _moments(values: pa.Array) -> list[Any] | None:
    """NumPy makes dates and times thirty times as fast as Arrow, but numbers of those that Python cannot hold."""
    if values.type not in (DATE.storage, TIMESTAMP.storage, TIMESTAMPTZ.storage):
        return None
    moments: list[Any] = values.to_numpy(zero_copy_only=False).tolist()
    if int in set(map(type, moments)) or moments.count(None) != values.null_count:
        return None
    return [each and each.replace(tzinfo=UTC) for each in moments] if values.type == TIMESTAMPTZ.storage else moments


def _or_text(convert: Callable[[str], Any], text: str) -> Any:
    """What Python's type cannot hold, such as the date `infinity` or nanoseconds, stays text."""
    try:
        return text if re.search(r":\d\d\.\d{6}0*[1-9]", text) else convert(text)
    except ValueError:
        return text


def as_mapping(element: Any) -> Row:
    if isinstance(element, Mapping):
        return element
    if hasattr(element, "_asdict"):
        return dict(element._asdict())
    if dataclasses.is_dataclass(element):
        return {field.name: getattr(element, field.name) for field in dataclasses.fields(element)}
    raise LoadError(f"Expected dicts, beam.Row, named tuples or Arrow batches, but got {type(element).__name__}.")


def _places(row: Row) -> list[tuple[str, object]]:
    return [(key, getattr(key, "path", None)) for key in row]


def _column(values: list[Any], name: str) -> tuple[pa.Array, ColumnType]:
    classes = set(map(type, values)) - {NoneType}
    if any(issubclass(cls, Enum | np.generic | Timestamp) for cls in classes):
        return _column(list(map(_unwrap, values)), name)
    if classes and all(cls.__module__.startswith("shapely.") for cls in classes):
        from transforms.geometry.shapes import encode

        return encode(np.array(values, object))
    if not classes:
        return pa.nulls(len(values)), EMPTY
    if len(classes) == 1 and not (issubclass(next(iter(classes)), datetime) and _has_naive_and_aware(values)):
        return _alike(values, classes.pop(), name)
    # Arrow would take a naive datetime beside an aware one as UTC, and a large int beside a float as a float.
    sorts = [(type(value), getattr(value, "tzinfo", None) is None) for value in values]
    parts = [
        _alike([value if its == sort else None for value, its in zip(values, sorts, strict=True)], sort[0], name)
        for sort in set(sorts) - {(NoneType, True)}
    ]
    text = pc.coalesce(*(part.cast(pa.string()) for part, _ in parts))
    return text, reduce(common_type, (column_type for _, column_type in parts))


def _has_naive_and_aware(moments: list[datetime | None]) -> bool:
    return len({each.tzinfo is None for each in moments if each}) > 1


def _alike(values: list[Any], cls: type, name: str) -> tuple[pa.Array, ColumnType]:
    """Convert values of one class."""
    if issubclass(cls, datetime):
        column_type = TIMESTAMPTZ if next(filter(None, values)).tzinfo else TIMESTAMP
        if cls is datetime:
            return pa.array(values, column_type.storage), column_type
        return _spell(values, cls.isoformat), column_type  # A subclass may hold nanoseconds.
    if issubclass(cls, time):
        zoned = any(value.tzinfo for value in values if value is not None)
        return _spell(values, time.isoformat), ColumnType.named(f"time with{'' if zoned else 'out'} time zone")
    for base, arrow_type in _ARROW_TYPES.items():
        if issubclass(cls, base):
            try:
                return standardize(pa.array(values, arrow_type), name)
            except OverflowError:
                break
    for base, (spell, column_type) in _SPELLED.items():
        if issubclass(cls, base):
            return _spell(values, spell), column_type
    raise TypeError(f"{cls.__name__} is not supported. Convert it to text, a number or a date first.")


def _spell(values: list[Any], spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in values], pa.string())


def _unwrap(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Timestamp):
        return value.to_utc_datetime(has_tz=True)
    if isinstance(value, np.datetime64 | np.timedelta64 | np.longdouble):
        raise TypeError(f"numpy.{type(value).__name__} is not supported. Convert it to Python's own type first.")
    return value.item() if isinstance(value, np.generic) else value
