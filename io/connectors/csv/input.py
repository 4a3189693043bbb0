"""All the files of one CsvRead, as batches whose columns can ask what the rest of them holds."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from connectors.csv.chunks import Chunk, plan_chunks, read_chunk
from connectors.csv.options import CsvOptions
from connectors.csv.parse import Parsed
from connectors.files import InputFile, match_files
from connectors.monitor import monitor
from transforms.batch import LINE
from transforms.errors import quoted
from transforms.notation import COMMA, POINT
from transforms.survey import SourceColumn, offer_survey, with_sources

_NOTATIONS = {".": POINT.name, ",": COMMA.name}


@dataclass(frozen=True)
class CsvInput:
    patterns: Sequence[str]
    choose_files: Callable[[Sequence[InputFile]], list[InputFile]]
    options: CsvOptions

    def files(self) -> list[InputFile]:
        return self.choose_files(match_files(self.patterns))

    def read(self, chunk: Chunk, survey: str) -> Iterator[tuple[Parsed, int]]:
        offer_survey(survey, lambda: (parsed.batch for parsed in self.read_all(survey)))
        notation = _NOTATIONS.get(self.options.decimal_mark or "")
        source_of = partial(SourceColumn, survey, points_in_doubt=chunk.header.points_in_doubt, notation=notation)
        for parsed, size in read_chunk(chunk, self.options):
            monitor.check()
            yield replace(parsed, batch=with_sources(parsed.batch, source_of)), size

    def read_all(self, survey: str) -> Iterator[Parsed]:
        for file in self.files():
            for chunk in plan_chunks(file, self.options):
                yield from (parsed for parsed, _ in self.read(chunk, survey))


def totals_notes(last_batch: pa.RecordBatch, path: str) -> set[str]:
    """Such a row may well be data, so it is loaded."""
    row = last_batch[-1:].to_pylist()[0] if len(last_batch) > 1 else {}
    label = next((value for value in row.values() if isinstance(value, str) and value), "")
    if not re.fullmatch(r"\s*(grand )?(totals?|sum)\s*:?\s*", label, re.IGNORECASE):
        return set()
    return {f"{path}, line {row[LINE]} starts with {quoted(label)}. If it is a row of totals, it does not belong."}
