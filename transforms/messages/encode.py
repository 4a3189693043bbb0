"""From rows to messages."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from transforms import json_text
from transforms.arrow_values import standardize
from transforms.batch import Series, origin_of, series_of, stated_type
from transforms.column_types import TEXT
from transforms.derive import find_names
from transforms.errors import LoadError, quoted
from transforms.json.values import as_json, has_bare_json
from transforms.messages.envelope import Envelope
from transforms.names import distinct
from transforms.rejects import Fault

Faults = defaultdict[int, list[Fault]]


@dataclass(frozen=True)
class Encoded:
    keys: pa.Array  # Text, as the values are.
    values: pa.Array
    faults: Mapping[int, list[Fault]]


@dataclass(frozen=True)
class Encoder:
    key: tuple[str, ...]
    envelope: Envelope | None
    key_envelope: Envelope | None

    def encode(self, batch: pa.RecordBatch) -> Encoded:
        series, rows = series_of(batch), len(batch)
        faults: Faults = defaultdict(list)
        places = find_names(self.key, series)
        for name in (name for name in self.key if name not in places):
            if (origin := origin_of(batch)) and origin.has_header:
                names = ", ".join(each.field.name for each in series)
                raise LoadError(f"--key names {quoted(name)}, but the columns of {origin.source} are: {names}.")
            for row in range(rows):
                faults[row].append(Fault(column=name, reason="The row lacks this part of the message's key."))
        key = [series[place] for name in self.key if (place := places.get(name)) is not None]
        if not key:
            keys = pa.nulls(rows, pa.string())
        elif len(key) == 1 and not self.key_envelope:
            keys = standardize(key[0].values, key[0].field.name)[0].cast(pa.string())
        else:
            keys = _objects(key, self.key_envelope, rows, faults)
        return Encoded(keys, _objects(series, self.envelope, rows, faults), faults)


def _objects(series: Sequence[Series], envelope: Envelope | None, rows: int, faults: Faults) -> pa.Array:
    named = dict(zip(distinct([each.field.name for each in series]), series, strict=True))
    if envelope is None:
        members = {name: _plain(each) for name, each in named.items()}
        return json_text.objects(members) if members else pa.repeat("{}", rows)
    fields = {name: envelope.field(name, each) for name, each in named.items()}
    for name, field in fields.items():
        for row, reason in field.faults.items():
            if (fault := Fault(column=name, reason=reason)) not in faults[row]:
                faults[row].append(fault)
    return envelope.wrap(fields, rows)


def _plain(series: Series) -> pa.Array:
    stated = stated_type(series.field)
    return as_json(series) if stated == TEXT and has_bare_json(series) else json_text.values(series.values, stated)
