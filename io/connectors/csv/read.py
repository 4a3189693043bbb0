"""The CsvRead transform."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike, fspath
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PBegin, PCollection, TaggedOutput

from connectors.csv.chunks import Chunk, plan_chunks, read_chunk
from connectors.csv.options import CsvOptions
from connectors.files import match_files
from connectors.monitor import monitor
from connectors.sink import FileChooser, Sink
from transforms.batch import without_lines
from transforms.cast import Spelling
from transforms.errors import UsageError
from transforms.profile import merge_profiles, profile, typed_rows
from transforms.rejects import REJECTS, TALLIES, Rejects, StepOutputs, route
from transforms.tally import Tally

Path = str | PathLike[str]


class CsvRead(beam.PTransform[PBegin, PCollection[Any]]):
    """Reads CSV files, each by its own header, and splits large ones across workers.

    ::

        rows = p | CsvRead("orders*.csv")
        p | CsvRead("orders*.csv.gz", batched=True) | PostgresWrite(url, "orders")

    An unquoted empty field is NULL and a quoted one is the empty string. A record with the wrong number of fields or
    a misplaced quote goes to `rejects`; without `rejects` it fails the job.

    Args:
        patterns: Paths or globs, on any of Beam's file systems. Names ending in .gz, .zst or .bz2 are decompressed.
        batched: Yield `pyarrow.RecordBatch`es of the text as it stands, for a sink to convert. This is the fast way.
            Otherwise yield dicts.
        infer_types: Give the values of dicts the narrowest type that holds their whole column, which takes a second
            read. False leaves them text.
        delimiter: By default comma, semicolon, tab or pipe, as each file shows.
        encoding: The files' encoding.
        skip_rows: The number of lines above the header. By default a title is recognised.
        null: Words that mean NULL when they stand without quotes.
        date_format: Patterns such as `%d/%m/%Y` for the dates in dicts. For batches, give them to the sink.
        chunk_bytes: About how much of a file one worker reads at a time.
        rejects: Where bad records go. By default those of `sink`.
        sink: The one sink that these files feed, if it has `only_new_files` or a `load_id`. What it has loaded already
            is then not read.
    """

    def __init__(
        self,
        patterns: Path | Sequence[Path],
        *,
        batched: bool = False,
        infer_types: bool = True,
        delimiter: str | None = None,
        encoding: str = "utf-8",
        skip_rows: int | None = None,
        null: str | Sequence[str] = (),
        date_format: str | Sequence[str] = (),
        chunk_bytes: int = 4 << 20,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        super().__init__()
        if date_format and (batched or not infer_types):
            raise UsageError("This CsvRead yields text, so give date_format to the sink that converts it.")
        self._patterns = [fspath(each) for each in ([patterns] if isinstance(patterns, str | PathLike) else patterns)]
        self._options = CsvOptions.checked(delimiter, encoding, skip_rows, null, chunk_bytes)
        self._spelling = Spelling.of(date_format)
        self._batched = batched
        self._infer_types = infer_types
        self._rejects = rejects or (sink.rejects if sink else None)
        self._choose_files: FileChooser = sink.file_chooser() if sink else list
        if sink and self._rejects is not sink.rejects:
            raise UsageError("A source and its sink share one Rejects. Give it to the sink.")

    def display_data(self) -> dict[str, Any]:
        return {"patterns": ", ".join(self._patterns)}

    def expand(self, begin: PBegin) -> PCollection[Any]:
        chunks = (
            begin
            | beam.Impulse()
            | "Match" >> beam.FlatMap(_match, self._patterns, self._choose_files)
            | "Spread files" >> beam.Reshuffle()
            | "Plan chunks" >> beam.FlatMap(_plan, self._options)
            | "Spread chunks" >> beam.Reshuffle()
        )
        types: Any = None if self._batched else {}
        if self._infer_types and not self._batched:
            profiles = chunks | "Profile" >> beam.FlatMap(_profile, self._options, self._spelling)
            types = beam.pvalue.AsSingleton(profiles | "Merge profiles" >> beam.CombineGlobally(merge_profiles))
        reader = _Read(self._options, self._spelling, collects_rejects=self._rejects is not None)
        read = chunks | "Read" >> beam.ParDo(reader, types).with_outputs(REJECTS, TALLIES, main="data")
        if self._rejects:
            self._rejects.add(StepOutputs(read[REJECTS], read[TALLIES]))
        data: PCollection[Any] = read.data
        return data

    def batches(self) -> Iterator[tuple[pa.RecordBatch, Sequence[Any]]]:
        """Read every batch and its rejects in this process, with no pipeline."""
        for file in self._choose_files(match_files(self._patterns)):
            for chunk in plan_chunks(file, self._options):
                yield from ((parsed.batch, parsed.rejects) for parsed, _ in read_chunk(chunk, self._options))


def _match(_: Any, patterns: list[str], choose_files: Any) -> Any:
    return choose_files(match_files(patterns))


def _plan(file: Any, options: CsvOptions) -> Iterable[Any]:
    return plan_chunks(file, options)


def _profile(chunk: Any, options: CsvOptions, spelling: Spelling) -> Iterable[Any]:
    return (profile(without_lines(parsed.batch), spelling) for parsed, _ in read_chunk(chunk, options))


class _Read(beam.DoFn):
    def __init__(self, options: CsvOptions, spelling: Spelling, *, collects_rejects: bool) -> None:
        self._options = options
        self._spelling = spelling
        self._collects_rejects = collects_rejects

    def process(self, element: Any, types: Any) -> Iterator[Any]:
        """With `types` it yields dicts, in which a column that they do not name stays text."""
        chunk: Chunk = element
        tally = Tally("CsvRead", is_source=True, notes=set(chunk.header.notes), files={chunk.file.version})
        for parsed, size in read_chunk(chunk, self._options):
            monitor.advance(size=size, rows=parsed.records)
            tally.received += parsed.records
            tally.passed += len(parsed.batch)
            tally.rejected += len(parsed.rejects)
            tally.skipped += parsed.skipped
            yield from (route(reject, collected=self._collects_rejects) for reject in parsed.rejects)
            if types is None:
                yield parsed.batch
            else:
                yield from typed_rows(without_lines(parsed.batch), types, self._spelling)
        if tally.skipped:
            tally.notes.add("Rows that hold only separators were skipped.")
        yield TaggedOutput(TALLIES, tally)
