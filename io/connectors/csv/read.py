"""The CsvRead transform."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PCollection

from connectors.csv.format import CsvFormat
from connectors.csv.options import CsvOptions
from connectors.file_read import POLL_SECONDS, FileRead, Path
from connectors.sink import Sink
from transforms.batch import without_lines
from transforms.cast import Spelling
from transforms.errors import UsageError
from transforms.profile import Profile, merge_profiles, profile, typed_rows
from transforms.rejects import Rejects


class CsvRead(FileRead):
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
        follow: Never end, and read each new file once it has stayed the same between two polls.
        poll_seconds: The time between those polls.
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
        follow: bool = False,
        poll_seconds: float = POLL_SECONDS,
        rejects: Rejects | None = None,
        sink: Sink | None = None,
    ) -> None:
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
        self._spelling = Spelling.of(date_format)
        self._profiles = infer_types and not batched
        if follow and self._profiles:
            raise UsageError("No types hold for files that are yet to come. Give batched=True or infer_types=False.")
        as_rows = None if batched else partial(_as_rows, self._spelling)
        super().__init__(
            patterns,
            CsvFormat(options.checked()),
            as_rows,
            follow=follow,
            poll_seconds=poll_seconds,
            rejects=rejects,
            sink=sink,
        )

    def _side_inputs(self, work: PCollection[Any]) -> list[Any]:
        if not self._profiles:
            return []
        profiles = work | "Profile" >> beam.FlatMap(_profile, self._input, self._spelling)
        return [beam.pvalue.AsSingleton(profiles | "Merge profiles" >> beam.CombineGlobally(merge_profiles))]


def _profile(work: Any, source: Any, spelling: Spelling) -> Iterable[Any]:
    return (profile(without_lines(block.parsed.batch), spelling) for block in source.read(work))


def _as_rows(spelling: Spelling, batch: pa.RecordBatch, types: Profile | None = None) -> Iterable[Any]:
    return typed_rows(without_lines(batch), types or {}, spelling)
