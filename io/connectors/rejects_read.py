"""The RejectsRead transform."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import groupby, islice
from typing import Any

import pyarrow as pa

from connectors.csv.header import Header
from connectors.csv.options import CsvOptions
from connectors.csv.parse import BlockParser
from connectors.csv.records import Separator
from connectors.file_read import Block, Chunk, Company, FileFormat, FileRead, Path
from connectors.files import InputFile, explained, open_stored
from connectors.json.reading import Reading
from connectors.sink import Sink
from transforms.arrow_values import to_json
from transforms.batch import LINE, Origin, file_batch, with_more_rejected, with_path, without_lines
from transforms.errors import LoadError
from transforms.flatten import FlattenRecords
from transforms.json import parse_records
from transforms.notation import BY_DECIMAL_MARK, NUMBERS
from transforms.rejects import Reject, Rejects
from transforms.step import Applied
from transforms.survey import SourceColumn

_ROWS_AT_A_TIME = 5000


class RejectsRead(FileRead):
    """Reads the rows of a rejects file, once they are fixed there, as batches for a sink.

    ::

        p | RejectsRead("bad.jsonl", rejects=rejects) | PostgresWrite(url, "orders", rejects=rejects)

    A row that is still bad is rejected again, with its line in this file.

    Args:
        patterns: Paths or globs of rejects files.
        null: As for `CsvRead`, in rows that are still raw CSV text.
        decimal_mark: For numbers whose notation the first load could not tell.
        records: As for `JsonRead`, in rows that are still raw JSON text.
        flatten: Likewise.
        rejects: Where bad records go. By default those of `sink`.
        sink: The one sink that these files feed, if it has `only_new_files` or a `load_id`.
    """

    def __init__(
        self,
        patterns: Path | Sequence[Path],
        *,
        null: str | Sequence[str] = (),
        decimal_mark: str | None = None,
        records: str | None = None,
        flatten: FlattenRecords | None = None,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        options = CsvOptions(null=(null,) if isinstance(null, str) else tuple(null), decimal_mark=decimal_mark)
        super().__init__(
            patterns, _Format(options.checked(), Reading.of(records, flatten)), None, rejects=rejects, sink=sink
        )


@dataclass(frozen=True)
class _Row:
    line: int
    fields: tuple[tuple[SourceColumn, tuple[str, ...] | None], ...]  # Each with its path, if it came from JSON.
    values: list[str | None]


@dataclass(frozen=True)
class _Format(FileFormat):
    csv: CsvOptions
    json: Reading

    def plan(self, file: InputFile) -> Iterator[Chunk]:
        yield Chunk(file)

    def read(self, chunk: Chunk, company: Company) -> Iterator[Block]:
        file = chunk.file
        with explained(f"Cannot read {file.path}"), open_stored(file.path) as stored:
            lines = enumerate(stored, 1)
            while block := list(islice(lines, _ROWS_AT_A_TIME)):
                file.check_unchanged()
                size = sum(len(text) for _, text in block)
                outcomes = [self._outcome(file, number, text) for number, text in block if text.strip()]
                for fields, run in groupby(outcomes, lambda each: each.fields if isinstance(each, _Row) else None):
                    rows: list[Any] = list(run)
                    for applied in rows if fields is None else [Applied(len(rows), _batch(file, rows))]:
                        yield Block(applied, size)
                        size = 0

    def _outcome(self, file: InputFile, line: int, text: bytes) -> _Row | Applied:
        try:
            reject = json.loads(text, parse_float=Decimal)
            record = reject["record"]
            if isinstance(record, dict):
                return self._row(line, record, reject.get("notations", {}), reject.get("paths"))
            return self._split(file, line, record.encode(), reject)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise LoadError(
                f'{file.path}, line {line} is not a rejected row. Each line is one JSON object, with a "record".'
            ) from None

    def _row(self, line: int, record: dict[str, Any], notations: dict[str, str], paths: Any) -> _Row:
        stated, fields = BY_DECIMAL_MARK.get(self.csv.decimal_mark), []
        for name, value in record.items():
            notation = notations.get(name) if isinstance(value, str) else None
            in_doubt = notation == NUMBERS.common.name
            # A point in a value that has no notation is a decimal point, whatever the user says of the others.
            if in_doubt or (notation is None and isinstance(value, str) and "." not in value):
                notation = stated
            # No survey: these rows are of several loads' making, and no evidence for one another.
            source = SourceColumn("", name, in_doubt, notation)
            fields.append((source, None if paths is None else tuple(paths.get(name, [name]))))
        values = [each if each is None or isinstance(each, str) else to_json(each) for each in record.values()]
        return _Row(line, tuple(fields), values)

    def _split(self, file: InputFile, line: int, raw: bytes, reject: Reject) -> _Row | Applied:
        if not (layout := reject.get("csv")):
            flattening = self.json.flattening.below(self.json.records)
            origin = Origin(file.path, file.version, line, 0)
            applied = parse_records(pa.array([raw]), pa.array([line]), origin, flattening)
            advice = " If it is not meant to be JSON, write it as an object of columns and values."
            rejects: list[Reject] = [{**each, "reason": each["reason"] + advice} for each in applied.rejects]
            return replace(applied, batch=with_more_rejected(applied.batch, len(rejects)), rejects=rejects)
        names, separator = tuple(layout["columns"]), Separator(layout["separator"][0], len(layout["separator"]) > 1)
        header = Header(names, layout["unnamed"], separator, layout["points_in_doubt"], 0, 0, ())
        least_fields = len(names) - header.unnamed
        parsed = BlockParser(file, header, self.csv.null, lambda: least_fields).parse(raw, line)
        if parsed.records > 1:
            raise LoadError(f"{file.path}, line {line} holds {parsed.records} rows. Give each a line of its own.")
        if not len(parsed.batch):
            return Applied(parsed.records, parsed.batch, parsed.rejects, parsed.skipped)
        (record,) = without_lines(parsed.batch).to_pylist()
        return self._row(
            line, record, dict.fromkeys(names if header.points_in_doubt else (), NUMBERS.common.name), None
        )


def _batch(file: InputFile, rows: Sequence[_Row]) -> pa.RecordBatch:
    first = rows[0]
    origin = Origin(file.path, file.version, first.line, 0, has_header=not any(path for _, path in first.fields))
    columns = [pa.array(values, pa.string()) for values in zip(*(row.values for row in rows), strict=True)]
    names = [source.name for source, _ in first.fields]
    batch = file_batch(names, columns, origin, pa.array([row.line for row in rows]))
    fields = [with_path(source.mark(batch.field(source.name)), path) for source, path in first.fields]
    return pa.RecordBatch.from_arrays(
        batch.columns, schema=pa.schema([*fields, batch.field(LINE)], batch.schema.metadata)
    )
