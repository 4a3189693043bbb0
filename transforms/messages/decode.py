"""From messages to rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from transforms.batch import (
    LINE,
    Mark,
    Origin,
    Series,
    lines_of,
    origin_of,
    path_of,
    series_of,
    typed_field,
    with_more_rejected,
    with_origin,
    with_path,
    with_series,
)
from transforms.column_types import TEXT
from transforms.errors import LoadError
from transforms.json.records import TOP_LEVEL, parse_records
from transforms.json.syntax import OPEN_OBJECT, first_bytes
from transforms.messages.frames import runs
from transforms.messages.logical import Schema, fields_of, with_type
from transforms.names import distinct
from transforms.paths import Flattening
from transforms.rejects import Fault, Reject, reject_of
from transforms.step import Applied

_FRAMED = "The message is not JSON. Its first byte is that of Avro or Protobuf with a schema registry."


@dataclass(frozen=True)
class Decoder:
    flattening: Flattening | None
    key_column: str | None

    def decode(self, values: pa.Array, keys: pa.Array | None, offsets: pa.Array, origin: Origin) -> Iterator[Applied]:
        """The batches keep the messages' order. A reject holds its whole message."""
        for rows, payloads, schema in runs(values) if len(values) else ():
            lines = offsets[rows]
            # An array would give several rows for one offset. Any other value that is no object gets the same reason.
            if (first_bytes(payloads) != OPEN_OBJECT).any():
                payloads = pc.if_else(pc.match_substring_regex(payloads, r"^\s*\["), b"0", payloads)
            for parsed in self._parse(payloads, lines, replace(origin, first_line=lines[0].as_py())):
                typed = self._complete(parsed, schema, keys, offsets) if schema or keys is not None else parsed
                places = np.searchsorted(offsets.to_numpy(), [reject["line"] or 0 for reject in typed.rejects])
                rejects = [
                    _of_message(reject, values[at].as_py()) for reject, at in zip(typed.rejects, places, strict=True)
                ]
                yield replace(typed, batch=with_more_rejected(typed.batch, len(rejects)), rejects=rejects)

    def _parse(self, payloads: pa.Array, lines: pa.Array, origin: Origin) -> Iterator[Applied]:
        """A message past a limit of the parser's must not hold up those around it."""
        try:
            parsed = parse_records(payloads, lines, origin, self.flattening or TOP_LEVEL)
        except LoadError as error:
            if (half := len(payloads) // 2) > 0:
                yield from self._parse(payloads[:half], lines[:half], origin)
                yield from self._parse(payloads[half:], lines[half:], origin)
                return
            reject = Reject(source=origin.source, line=lines[0].as_py(), column=None, reason=str(error), record="")
            parsed = Applied(1, with_origin(pa.record_batch({LINE: lines[:0]}), origin), [reject])
        yield parsed

    def _complete(self, parsed: Applied, schema: Schema | None, keys: pa.Array | None, offsets: pa.Array) -> Applied:
        batch, faults = parsed.batch, defaultdict[int, list[Fault]](list)
        series = self._typed(series_of(batch), schema, len(batch), faults) if schema else series_of(batch)
        if keys is not None and self.key_column:
            own = keys.take(np.searchsorted(offsets.to_numpy(), lines_of(batch).to_numpy()))
            series = _with_keys(series, self.key_column, own, faults)
        result = with_series(batch, series)
        if not faults:
            return replace(parsed, batch=result)
        origin = origin_of(batch)
        rejects = [
            reject_of("", faults[row], origin.source if origin else None, lines_of(batch)[row].as_py())
            for row in sorted(faults)
        ]
        good = np.delete(np.arange(len(batch)), list(faults))
        return replace(parsed, batch=result.take(good), rejects=[*parsed.rejects, *rejects])

    def _typed(self, series: list[Series], schema: Schema, rows: int, faults: dict[int, list[Fault]]) -> list[Series]:
        root = self.flattening.root if self.flattening else ()
        stated = {path[len(root) :]: each for path, each in fields_of(schema) if path[: len(root)] == root}
        present = {path_of(each.field)[:1] for each in series}
        keeps = (self.flattening or TOP_LEVEL).keeps
        absent = [path for path in stated if len(path) == 1 and path not in present and keeps(root + path)]
        # A nested key may have been flattened to one of their names.
        names = distinct([*(each.field.name for each in series), *(name for (name,) in absent)])[len(series) :]
        series = series + [
            Series(with_path(pa.field(name, pa.null()), path), pa.nulls(rows), np.full(rows, Mark.ABSENT, np.int8))
            for name, path in zip(names, absent, strict=True)
        ]
        result = []
        for each in series:
            typed, reasons = with_type(each, stated[path]) if (path := path_of(each.field)) in stated else (each, {})
            result.append(typed)
            for row, reason in reasons.items():
                faults[row].append(Fault(column=each.field.name, reason=reason))
        return result


def _with_keys(series: list[Series], name: str, keys: pa.Array, faults: dict[int, list[Fault]]) -> list[Series]:
    try:
        texts = keys.cast(pa.string())
    except pa.ArrowInvalid:
        given = keys.to_pylist()
        texts = pa.array(
            [key if key is None or key.decode(errors="ignore").encode() == key else None for key in given], pa.string()
        )
    for row in pc.indices_nonzero(pc.and_(keys.is_valid(), texts.is_null())).to_pylist():
        faults[row].append(Fault(column=name, reason="The message's key is not UTF-8 text."))
    for each in series:
        if each.field.name == name:
            for row in pc.indices_nonzero(each.values.is_valid()).to_pylist():
                faults[row].append(Fault(column=name, reason="The message has a field with the name of --key_column."))
    return [*(each for each in series if each.field.name != name), Series(typed_field(name, texts, TEXT), texts)]


def _of_message(reject: Reject, message: bytes) -> Reject:
    reason = _FRAMED if message.startswith(b"\0") else reject["reason"].partition(" Name the encoding")[0]
    return reject | {"reason": reason, "record": message.decode(errors="backslashreplace")}
