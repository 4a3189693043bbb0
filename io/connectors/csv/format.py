"""CSV files as batches whose columns can ask what the rest of the input holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, pairwise
from typing import Any, cast

import pyarrow as pa

from connectors.csv.chunks import Records, plan_chunks, read_chunk
from connectors.csv.joint import Joint, joint_key
from connectors.csv.options import CsvOptions
from connectors.csv.parse import Parsed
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
        for (parsed, size), following in pairwise(chain(read_chunk(chunk, self.options), [_END])):
            parsed = self._surveyed(parsed, chunk, company)
            yield _block(parsed, chunk, size, is_last=chunk.is_last and following is _END)

    def read_all(self, chunks: Sequence[Chunk], company: Company) -> Iterator[Block]:
        for _, group in groupby(cast(Sequence[Records], chunks), joint_key):
            alike = list(group)
            if len(alike) > 1 and (joint := Joint.of(alike, self.options)):
                parts = joint.split(self._surveyed(joint.parsed, alike[0], company))
                for chunk, parsed in zip(alike, parts, strict=True):
                    yield _block(parsed, chunk, chunk.file.size, is_last=True)
            else:
                yield from super().read_all(alike, company)

    def _surveyed(self, parsed: Parsed, chunk: Records, company: Company) -> Parsed:
        monitor.check()
        offer_survey(company.name, lambda: (block.parsed.batch for block in self.blocks(company)))
        notation = BY_DECIMAL_MARK.get(self.options.decimal_mark)
        source_of = partial(SourceColumn, company.name, points_in_doubt=chunk.header.points_in_doubt, notation=notation)
        return replace(parsed, batch=with_sources(parsed.batch, source_of))


def _block(parsed: Parsed, chunk: Records, size: int, *, is_last: bool) -> Block:
    notes = {*chunk.header.notes, *parsed.notes, *(_totals_notes(parsed.batch, chunk.file.path) if is_last else ())}
    return Block(Applied(parsed.records, parsed.batch, parsed.rejects, parsed.skipped, notes=notes), size)


def _totals_notes(last_batch: pa.RecordBatch, path: str) -> set[str]:
    """Such a row may well be data, so it is loaded."""
    last_values = (values[-1].as_py() for values in last_batch.itercolumns()) if len(last_batch) > 1 else ()
    label = next((value for value in last_values if isinstance(value, str) and value), "")
    if not re.fullmatch(r"\s*(grand )?(totals?|sum)\s*:?\s*", label, re.IGNORECASE):
        return set()
    line = last_batch[LINE][-1]
    return {f"{path}, line {line} starts with {quoted(label)}. If it is a row of totals, it does not belong."}
