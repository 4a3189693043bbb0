"""Sending rows to a container."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from connectors.direct import Outcome, Parcel, Prepared
from connectors.direct.destination import REPLACED
from connectors.griddb.api import Address, Api, Container
from connectors.griddb.design import Design, match_names
from connectors.griddb.values import SCALARS, encode
from transforms import json_text
from transforms.batch import series_of, without_lines
from transforms.cast import Spelling
from transforms.errors import LoadError, quoted
from transforms.rejects import Fault, rejects_of

_PARCEL_ROWS = 5_000
_PARCEL_BYTES = 4 << 20
# With the smallest blocks. Whether a longer string fits depends on the server's settings.
_SURE_STRING_BYTES = 31_744

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class ContainerDestination:
    address: Address
    design: Design
    spelling: Spelling

    @property
    def table(self) -> str:
        return self.address.container

    def open(self) -> "_Sender":
        return _Sender(self)


class _Sender:
    def __init__(self, destination: ContainerDestination) -> None:
        self._destination = destination
        self._api = Api(destination.address)
        self._container = self._api.describe()

    def start_bundle(self) -> None:
        pass

    def prepare(self, batch: pa.RecordBatch) -> Prepared:
        data, notes = without_lines(batch), set[str]()
        container = self._container = self._container or self._create(data, notes)
        key = self._destination.design.key_of(container, self._destination.table)
        texts, faults = self._encode(data, container, key, notes)
        good = rows = np.delete(np.arange(len(batch)), list(faults))
        digests = _digests(json_text.arrays([texts[name] for name in key])) if key else None
        if digests is not None:
            rows = np.sort(good[::-1][np.unique(digests[good[::-1]], return_index=True)[1]])
        if len(rows) < len(good):
            notes.add(REPLACED)
        encoded = json_text.arrays(list(texts.values()))
        lengths = [pc.binary_length(texts[name]) for name, kind in container.columns.items() if kind == "STRING"]
        longest = np.max([np.zeros(len(batch)), *(each.fill_null(0).to_numpy() for each in lengths)], axis=0)
        parcels = [
            Parcel(len(run), partial(self._deliver, batch, encoded, digests, run))
            for run in _runs(rows, pc.binary_length(encoded).to_numpy(), longest > _SURE_STRING_BYTES)
        ]
        return Prepared(parcels, list(rejects_of(batch, faults)) if faults else [], len(good) - len(rows), notes)

    def close(self) -> None:
        self._api.close()

    def _create(self, data: pa.RecordBatch, notes: set[str]) -> Container:
        wanted = self._destination.design.container(data)
        if self._api.create(wanted):
            notes.add(f"Created the container: {', '.join(map(' '.join, wanted.columns.items()))}")
        return self._api.describe() or wanted

    def _encode(
        self, data: pa.RecordBatch, container: Container, key: list[str], notes: set[str]
    ) -> tuple[dict[str, pa.Array], dict[int, list[Fault]]]:
        """By column, the JSON texts, and by row, the faults."""
        table, names = self._destination.table, data.schema.names
        texts = dict.fromkeys(container.columns, pa.nulls(len(data), pa.string()))
        faults: defaultdict[int, list[Fault]] = defaultdict(list)
        matches = match_names(names, container.columns)
        for name, match, series in zip(names, matches, series_of(data), strict=True):
            if match is None:
                raise LoadError(f"{table} has no column for {quoted(name)}. It has: {', '.join(container.columns)}.")
            if container.columns[match] not in SCALARS:
                raise LoadError(f"{quoted(match)} is a {container.columns[match]}, and arrays cannot be written.")
            converted = encode(series, container.columns[match], self._destination.spelling)
            texts[match] = converted.values
            for row, reason in converted.faults.items():
                faults[row].append(Fault(column=name, reason=reason))
        for name in key:
            if name not in matches:
                raise LoadError(f"The input lacks {quoted(name)}, which is the row key of {table}.")
            for row in pc.indices_nonzero(texts[name].is_null()).to_pylist():
                faults.setdefault(row, [Fault(column=name, reason="The row key is NULL.")])
        if missing := [quoted(name) for name in container.columns if name not in matches]:
            notes.add(f"The input lacks {', '.join(missing)}, so its rows have NULL there.")
        return texts, faults

    def _deliver(
        self, batch: pa.RecordBatch, encoded: pa.Array, digests: NDArray[np.uint64] | None, rows: Rows
    ) -> Outcome:
        refused = dict(self._put(encoded, rows))
        faults = {row: [Fault(column=None, reason=f"GridDB refused the row: {why}")] for row, why in refused.items()}
        written = np.setdiff1d(rows, np.array(list(refused), np.intp))
        return Outcome(
            len(written),
            list(rejects_of(batch, faults)) if faults else [],
            keys=b"" if digests is None else digests[written].tobytes(),
        )

    def _put(self, encoded: pa.Array, rows: Rows) -> Iterator[tuple[int, str]]:
        """A refusal names no row, so the rows are halved until it does."""
        if (reason := self._api.put(json_text.document(encoded.take(rows)), len(rows))) is None:
            return
        if len(rows) == 1:
            yield int(rows[0]), reason
        else:
            for half in np.array_split(rows, 2):
                yield from self._put(encoded, half)


def _runs(rows: Rows, sizes: NDArray[np.int32], doubtful: NDArray[np.bool_]) -> list[Rows]:
    """A string that is too long leaves the rows before it stored, and halving would store them twice. So a row that
    may have one travels alone. Any other refusal stores nothing.
    """
    groups = np.cumsum(sizes[rows], dtype=np.int64) // _PARCEL_BYTES + np.arange(len(rows)) // _PARCEL_ROWS
    alone = doubtful[rows]
    return np.split(rows, np.flatnonzero((np.diff(groups) > 0) | alone[1:] | alone[:-1]) + 1) if len(rows) else []


def _digests(keys: pa.Array) -> NDArray[np.uint64]:
    texts = keys.view(pa.binary()).to_pylist()
    return np.frombuffer(b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts]), np.uint64)
