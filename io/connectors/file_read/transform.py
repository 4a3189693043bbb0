"""The graph of a source of files."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PBegin, PCollection, TaggedOutput

from connectors import files
from connectors.file_read.formats import Block, Chunk, Company, FileFormat, in_runs
from connectors.files import InputFile
from connectors.follow import Follow, Polled
from connectors.monitor import monitor
from connectors.sink import FileChooser, Sink, shared_rejects
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs, route
from transforms.tally import Tally

Path = str | PathLike[str]
RowMaker = Callable[..., Iterable[Any]]  # Takes a batch, and any side inputs.
Work = tuple[Sequence[Chunk], str]  # With the name of their company.

POLL_SECONDS = 1.0


@dataclass(frozen=True)
class FileInput:
    patterns: Sequence[str]
    format: FileFormat
    choose: FileChooser
    follow: bool

    def files(self) -> list[InputFile]:
        return self.choose(files.match_files(self.patterns))

    def match(self, _: Any) -> Any:
        name = secrets.token_hex(8)
        return [(run, name) for run in in_runs(self.files())]

    def plan(self, matched: Any) -> Any:
        return [(chunks, matched[1]) for chunks in self.format.plan_run(matched[0])]

    def read(self, work: Work) -> Iterator[Block]:
        chunks, name = work
        return self.format.read_all(chunks, Company(name, (lambda: [chunks[0].file]) if self.follow else self.files))

    def poll(self, positions: dict[str, Any] | None, *, from_start: bool) -> Polled:
        found = sorted({file for pattern in self.patterns for file in files.find(pattern)})
        news = {
            file.path: self.format.news(
                file, (positions or {}).get(file.path), skip=positions is None and not from_start
            )
            for file in found
        }
        work = [([chunk], name) for each in news.values() for name in [secrets.token_hex(8)] for chunk in each.chunks]
        # A file may be gone for a moment, while it is rotated.
        kept = (positions or {}) | {path: each.position for path, each in news.items()}
        return Polled(work, kept, any(each.has_more for each in news.values()))


class FileRead(beam.PTransform[PBegin, PCollection[Any]]):
    """Yields batches, or with `as_rows` the rows that it makes of each."""

    def __init__(
        self,
        patterns: Path | Sequence[Path],
        file_format: FileFormat,
        as_rows: RowMaker | None,
        *,
        follow: bool = False,
        poll_seconds: float = POLL_SECONDS,
        from_start: bool = True,
        wanted: Sequence[str] = (),
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        super().__init__()
        paths = [fspath(each) for each in ([patterns] if isinstance(patterns, str | PathLike) else patterns)]
        self._input = FileInput(paths, file_format, sink.file_chooser() if sink else list, follow)
        self._polls = Follow(partial(self._input.poll, from_start=from_start), poll_seconds) if follow else None
        self._sink = sink
        self._rejects = shared_rejects(rejects, sink)
        self._reader = _Read(type(self).__name__, self._input, as_rows, wanted, self._rejects is not None)

    def display_data(self) -> dict[str, Any]:
        return {"patterns": ", ".join(self._input.patterns)}

    def expand(self, begin: PBegin) -> PCollection[Any]:
        work = (
            begin | self._polls
            if self._polls
            else (
                begin
                | beam.Impulse()
                | "Match" >> beam.FlatMap(self._input.match)
                | "Spread files" >> beam.Reshuffle()
                | "Plan chunks" >> beam.FlatMap(self._input.plan)
                | "Spread chunks" >> (self._sink.spread() if self._sink else beam.Reshuffle())
            )
        )
        reader = beam.ParDo(self._reader, *self._side_inputs(work))
        read = work | "Read" >> reader.with_outputs(REJECTS, TALLIES, main="data")
        if self._rejects:
            self._rejects.add(StepOutputs(read[REJECTS], read[TALLIES]))
        data: PCollection[Any] = read.data
        return data

    def _side_inputs(self, work: PCollection[Any]) -> list[Any]:
        return []

    def batches(self) -> Iterator[tuple[pa.RecordBatch, Sequence[Reject]]]:
        """Read every batch and its rejects in this process, with no pipeline."""
        blocks = self._input.format.blocks(Company(secrets.token_hex(8), self._input.files))
        return ((block.parsed.batch, block.parsed.rejects) for block in blocks)


class _Read(beam.DoFn):
    def __init__(
        self, step: str, source: FileInput, as_rows: RowMaker | None, wanted: Sequence[str], collects: bool
    ) -> None:
        self._step = step
        self._input = source
        self._as_rows = as_rows
        self._wanted = wanted
        self._collects_rejects = collects

    def process(self, work: Any, *sides: Any) -> Iterator[Any]:
        versions = {chunk.file.version for chunk in work[0]}
        tally = Tally(self._step, is_source=True, files=versions, wanted=set(self._wanted))
        for block in self._input.read(work):
            monitor.advance(size=block.size, rows=block.parsed.received)
            block.parsed.count_in(tally)
            yield from (route(reject, collected=self._collects_rejects) for reject in block.parsed.rejects)
            yield from self._as_rows(block.parsed.batch, *sides) if self._as_rows else [block.parsed.batch]
        yield TaggedOutput(TALLIES, tally)
