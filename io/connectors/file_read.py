"""What all sources of files share: matching, spreading chunks over workers, and accounting for rows."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PBegin, PCollection, TaggedOutput

from connectors.files import InputFile, match_files
from connectors.monitor import monitor
from connectors.sink import FileChooser, Sink
from transforms.errors import UsageError
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs, route
from transforms.step import Applied
from transforms.tally import Tally

Path = str | PathLike[str]
RowMaker = Callable[[pa.RecordBatch], Iterable[Any]]


@dataclass(frozen=True)
class Chunk:
    """What one worker reads at a time. By itself, a whole file."""

    file: InputFile


@dataclass(frozen=True)
class Block:
    parsed: Applied
    size: int  # The stored bytes that were read for it.
    notes: set[str] = field(default_factory=set)


class FileFormat:
    def plan(self, file: InputFile) -> Iterator[Chunk]:
        raise NotImplementedError

    def read(self, chunk: Chunk) -> Iterator[Block]:
        raise NotImplementedError


class FileRead(beam.PTransform[PBegin, PCollection[Any]]):
    def __init__(
        self,
        patterns: Path | Sequence[Path],
        file_format: FileFormat,
        as_rows: RowMaker | None,
        rejects: Rejects | None,
        sink: Sink | None,
        wanted: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self._patterns = [fspath(each) for each in ([patterns] if isinstance(patterns, str | PathLike) else patterns)]
        self._format = file_format
        self._rejects = rejects or (sink.rejects if sink else None)
        self._choose_files: FileChooser = sink.file_chooser() if sink else list
        if sink and self._rejects is not sink.rejects:
            raise UsageError("A source and its sink share one Rejects. Give it to the sink.")
        self._reader = _Read(type(self).__name__, file_format, as_rows, wanted, self._rejects is not None)

    def display_data(self) -> dict[str, Any]:
        return {"patterns": ", ".join(self._patterns)}

    def expand(self, begin: PBegin) -> PCollection[Any]:
        chunks = (
            begin
            | beam.Impulse()
            | "Match" >> beam.FlatMap(_match, self._patterns, self._choose_files)
            | "Spread files" >> beam.Reshuffle()
            | "Plan chunks" >> beam.FlatMap(_plan, self._format)
            | "Spread chunks" >> beam.Reshuffle()
        )
        read = chunks | "Read" >> beam.ParDo(self._reader).with_outputs(REJECTS, TALLIES, main="data")
        if self._rejects:
            self._rejects.add(StepOutputs(read[REJECTS], read[TALLIES]))
        data: PCollection[Any] = read.data
        return data

    def batches(self) -> Iterator[tuple[pa.RecordBatch, Sequence[Reject]]]:
        """Read every batch and its rejects in this process, with no pipeline."""
        for file in self._choose_files(match_files(self._patterns)):
            for chunk in self._format.plan(file):
                yield from ((block.parsed.batch, block.parsed.rejects) for block in self._format.read(chunk))


def checked_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise UsageError(f"Unknown encoding {name!r}. Common ones are utf-8, cp1252 and utf-16.") from None
    # A byte order mark is always skipped, so naming it need not cost the splitting of files.
    return codecs.lookup(name).name.removesuffix("-sig")


def _match(_: Any, patterns: list[str], choose_files: Any) -> Any:
    return choose_files(match_files(patterns))


def _plan(file: Any, file_format: Any) -> Any:
    return file_format.plan(file)


class _Read(beam.DoFn):
    def __init__(
        self, step: str, file_format: FileFormat, as_rows: RowMaker | None, wanted: Sequence[str], collects: bool
    ) -> None:
        self._step = step
        self._format = file_format
        self._as_rows = as_rows
        self._wanted = wanted
        self._collects_rejects = collects

    def process(self, chunk: Any) -> Iterator[Any]:
        tally = Tally(self._step, is_source=True, files={chunk.file.version}, wanted=set(self._wanted))
        for block in self._format.read(chunk):
            batch, rejects = block.parsed.batch, block.parsed.rejects
            monitor.advance(size=block.size, rows=len(batch) + len(rejects) + block.parsed.skipped)
            block.parsed.count_in(tally)
            tally.notes |= block.notes
            yield from (route(reject, collected=self._collects_rejects) for reject in rejects)
            yield from self._as_rows(batch) if self._as_rows else [batch]
        yield TaggedOutput(TALLIES, tally)
