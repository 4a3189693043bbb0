"""The CsvRead transform."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike, fspath
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PBegin, PCollection, TaggedOutput

from connectors.csv.chunks import plan_chunks
from connectors.csv.input import CsvInput, totals_notes
from connectors.csv.options import CsvOptions
from connectors.monitor import monitor
from connectors.sink import Sink
from transforms.batch import without_lines
from transforms.cast import Spelling
from transforms.errors import UsageError
from transforms.profile import merge_profiles, profile, typed_rows
from transforms.rejects import REJECTS, TALLIES, Rejects, StepOutputs, route
from transforms.survey import new_survey_name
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
        header: True, False, or its number of rows. By default it is one row, and a file that looks otherwise fails.
        columns: Names to use instead of the header's, or of `column_1` and so on.
        null: Words that mean NULL when they stand without quotes.
        decimal_mark: `.` or `,`. By default each column's values tell.
        pad_short_rows: Give NULL for the last fields that a row lacks, even if other rows have values there.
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
        header: int | None = None,
        columns: Sequence[str] = (),
        null: str | Sequence[str] = (),
        decimal_mark: str | None = None,
        pad_short_rows: bool = False,
        date_format: str | Sequence[str] = (),
        chunk_bytes: int = 4 << 20,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
        super().__init__()
        if date_format and (batched or not infer_types):
            raise UsageError("This CsvRead yields text, so give date_format to the sink that converts it.")
        options = CsvOptions(
            delimiter=delimiter,
            encoding=encoding,
            skip_rows=skip_rows,
            header=header,
            columns=tuple(columns),
            null=(null,) if isinstance(null, str) else tuple(null),
            decimal_mark=decimal_mark,
            pad_short_rows=pad_short_rows,
            chunk_bytes=chunk_bytes,
        )
        paths = [fspath(each) for each in ([patterns] if isinstance(patterns, str | PathLike) else patterns)]
        self._input = CsvInput(paths, sink.file_chooser() if sink else list, options.checked())
        self._spelling = Spelling.of(date_format)
        self._sink = sink
        self._batched = batched
        self._infer_types = infer_types
        self._rejects = rejects or (sink.rejects if sink else None)
        if sink and self._rejects is not sink.rejects:
            raise UsageError("A source and its sink share one Rejects. Give it to the sink.")

    def display_data(self) -> dict[str, Any]:
        return {"patterns": ", ".join(self._input.patterns)}

    def expand(self, begin: PBegin) -> PCollection[Any]:
        chunks = (
            begin
            | beam.Impulse()
            | "Match" >> beam.FlatMap(_match, self._input)
            | "Spread files" >> beam.Reshuffle()
            | "Plan chunks" >> beam.FlatMap(_plan, self._input.options)
            | "Spread chunks" >> (self._sink.spread() if self._sink else beam.Reshuffle())
        )
        types: Any = None if self._batched else {}
        if self._infer_types and not self._batched:
            profiles = chunks | "Profile" >> beam.FlatMap(_profile, self._input, self._spelling)
            types = beam.pvalue.AsSingleton(profiles | "Merge profiles" >> beam.CombineGlobally(merge_profiles))
        reader = _Read(self._input, self._spelling, collects_rejects=self._rejects is not None)
        read = chunks | "Read" >> beam.ParDo(reader, types).with_outputs(REJECTS, TALLIES, main="data")
        if self._rejects:
            self._rejects.add(StepOutputs(read[REJECTS], read[TALLIES]))
        data: PCollection[Any] = read.data
        return data

    def batches(self) -> Iterator[tuple[pa.RecordBatch, Sequence[Any]]]:
        """Read every batch and its rejects in this process, with no pipeline."""
        return ((parsed.batch, parsed.rejects) for parsed in self._input.read_all(new_survey_name()))


def _match(_: Any, source: CsvInput) -> Iterable[Any]:
    survey = new_survey_name()
    return [(file, survey) for file in source.files()]


def _plan(surveyed: Any, options: CsvOptions) -> Iterable[Any]:
    file, survey = surveyed
    return ((chunk, survey) for chunk in plan_chunks(file, options))


def _profile(surveyed: Any, source: CsvInput, spelling: Spelling) -> Iterable[Any]:
    return (profile(without_lines(parsed.batch), spelling) for parsed, _ in source.read(*surveyed))


class _Read(beam.DoFn):
    def __init__(self, source: CsvInput, spelling: Spelling, *, collects_rejects: bool) -> None:
        self._input = source
        self._spelling = spelling
        self._collects_rejects = collects_rejects

    def process(self, element: Any, types: Any) -> Iterator[Any]:
        """With `types` it yields dicts, in which a column that they do not name stays text."""
        chunk, survey = element
        tally = Tally("CsvRead", is_source=True, notes=set(chunk.header.notes), files={chunk.file.version})
        for parsed, size in self._input.read(chunk, survey):
            monitor.advance(size=size, rows=parsed.records)
            tally.received += parsed.records
            tally.passed += len(parsed.batch)
            tally.rejected += len(parsed.rejects)
            tally.skipped += parsed.skipped
            tally.notes |= parsed.notes
            yield from (route(reject, collected=self._collects_rejects) for reject in parsed.rejects)
            if types is None:
                yield parsed.batch
            else:
                yield from typed_rows(without_lines(parsed.batch), types, self._spelling)
        if chunk.is_last:
            tally.notes |= totals_notes(parsed.batch, chunk.file.path)
        yield TaggedOutput(TALLIES, tally)
