"""CSV files as batches whose columns can ask what the rest of the input holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

import pyarrow as pa

from connectors.csv.chunks import Records, plan_chunks, read_chunk
from connectors.csv.options import CsvOptions
from connectors.file_read import Block, Chunk, Company, FileFormat
from connectors.files import InputFile
from connectors.monitor import monitor
from transforms.batch import LINE
from transforms.errors import quoted
from transforms.notation import BY_DECIMAL_MARK
from transforms.step import Applied
from transforms.survey import SourceColumn, offer_survey, with_sources

_END: Any = object()


@dataclass(frozen=True)
class CsvFormat(FileFormat):
    options: CsvOptions

    def plan(self, file: InputFile) -> Iterator[Chunk]:
        return plan_chunks(file, self.options)

    def read(self, chunk: Chunk, company: Company) -> Iterator[Block]:
        assert isinstance(chunk, Records)
        offer_survey(company.name, lambda: (block.parsed.batch for block in self.blocks(company)))
        notation = BY_DECIMAL_MARK.get(self.options.decimal_mark)
        source_of = partial(SourceColumn, company.name, points_in_doubt=chunk.header.points_in_doubt, notation=notation)
        for (parsed, size), following in pairwise(chain(read_chunk(chunk, self.options), [_END])):
            monitor.check()
            notes = {*chunk.header.notes, *parsed.notes}
            if chunk.is_last and following is _END:
                notes |= _totals_notes(parsed.batch, chunk.file.path)
            batch = with_sources(parsed.batch, source_of)
            yield Block(Applied(parsed.records, batch, parsed.rejects, parsed.skipped, notes=notes), size)


def _totals_notes(last_batch: pa.RecordBatch, path: str) -> set[str]:
    """Such a row may well be data, so it is loaded."""
    row = last_batch[-1:].to_pylist()[0] if len(last_batch) > 1 else {}
    label = next((value for value in row.values() if isinstance(value, str) and value), "")
    if not re.fullmatch(r"\s*(grand )?(totals?|sum)\s*:?\s*", label, re.IGNORECASE):
        return set()
    return {f"{path}, line {row[LINE]} starts with {quoted(label)}. If it is a row of totals, it does not belong."}
