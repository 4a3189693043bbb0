"""The loading job: from options to a pipeline, and from its end to an exit status."""

import json
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from enum import IntEnum
from pathlib import Path
from typing import Any

import apache_beam as beam

from connectors import CsvRead, PostgresWrite, Summary, files
from connectors.monitor import monitor
from connectors.staged.load import Load
from connectors.staged.preview import preview
from connectors.staged.summary import blank_summary
from pipelines.options import Options
from pipelines.output import EXAMPLE, Output, choose_output, local_lines
from pipelines.progress import show_progress
from pipelines.report import preview_lines, summary_lines, write_report
from pipelines.runner import Runner, without_step_name
from transforms import LoadError, Rejects, UsageError
from transforms.errors import OutcomeUnknownError


class Status(IntEnum):
    LOADED = 0
    NOTHING_LOADED = 1
    WRONG_USAGE = 2
    PARTLY_OR_UNKNOWN = 3


def run_job(options: Options, beam_flags: Sequence[str], started: float) -> Status:
    job = _Job(options)
    try:
        summary = job.run(beam_flags)
        if summary is None:
            return Status.LOADED
        failure = Status.PARTLY_OR_UNKNOWN if summary["written"] else Status.NOTHING_LOADED
        status = failure if summary["error"] else Status.LOADED
    except (Exception, KeyboardInterrupt) as error:
        if options.verbose or not isinstance(error, LoadError | KeyboardInterrupt):
            traceback.print_exc()
        summary, status = job.settle(error)
    # The outcome is settled. Nothing from here on may change the exit status, or a caller would load twice.
    _ignore_interrupts()
    seconds = time.monotonic() - started
    with _only_warning():
        if job.report:
            write_report(job.report, summary, seconds)
    with _only_warning():
        print(*summary_lines(summary, seconds), sep="\n", file=sys.stderr if status else sys.stdout)
        if status is Status.NOTHING_LOADED:
            print("Nothing was loaded.", file=sys.stderr)
        elif status is Status.PARTLY_OR_UNKNOWN and options.commit == "chunk":
            print("The chunks that were committed stay. Run the load again to resume it.", file=sys.stderr)
        elif status is Status.LOADED and job.output.local:
            print(*local_lines(job.output.local, job.output.table), sep="\n")
    return status


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"Warning: {error}", file=sys.stderr)


class _Job:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._load: Load | None = None
        self._patterns = options.input or [str(EXAMPLE)]
        self.report: str | None = None

    def run(self, beam_flags: Sequence[str]) -> Summary | None:
        """None for a preview."""
        options = self._options
        self._claim_report()
        runner = Runner(options.runner, beam_flags)
        rejects = Rejects(options.max_rejects, options.rejects)
        total_bytes = sum(file.size for file in files.match_files(self._patterns))
        if not total_bytes and not options.allow_empty:
            raise LoadError(f"{', '.join(self._patterns)} is empty: there is not even a header.")
        self.output = choose_output(options, workers_share_process=runner.workers_share_process)
        read, write = _transforms(self._patterns, self.output, rejects, options)
        if options.preview:
            print(*preview_lines(preview(write.new_load(), read.batches())), sep="\n")
            return None
        with tempfile.TemporaryDirectory() as scratch, show_progress(total_bytes) if runner.is_local else nullcontext():
            pipeline = runner.pipeline()
            result = pipeline | read | write
            result.summary | "Hand over" >> beam.Map(_hand_over, Path(scratch, "summary"))
            # Mistakes in the address show here, before any work is done.
            with closing(result.load.open()) as session:
                session.describe()
            if options.rejects:
                files.create(options.rejects).close()
            self._load = result.load
            runner.run(pipeline, verbose=options.verbose)
            summary: Summary = json.loads(Path(scratch, "summary").read_bytes())
        return summary

    def settle(self, error: BaseException) -> tuple[Summary, Status]:
        """Stop the workers, clear away the load, and find out whether it was published after all."""
        _ignore_interrupts()
        monitor.stopped.set()
        message = "Stopped." if isinstance(error, KeyboardInterrupt) else without_step_name(error)
        summary = blank_summary(self._options.table or "") | {"read": monitor.rows_read, "error": message}
        if self._load is None:
            return summary, Status.WRONG_USAGE if isinstance(error, UsageError) else Status.NOTHING_LOADED
        # Only what runs in this process shows on the monitor.
        unseen = not self._load.run.in_process
        partly = self._options.commit == "chunk" and (unseen or monitor.chunks_committed)
        try:
            published = self._load.discard()
        except LoadError:
            unknown = (
                isinstance(error, OutcomeUnknownError)
                or unseen
                or (monitor.publishing and not isinstance(error, LoadError))
            )
            return summary, Status.PARTLY_OR_UNKNOWN if unknown or partly else Status.NOTHING_LOADED
        if published:
            return published, Status.LOADED
        return summary, Status.PARTLY_OR_UNKNOWN if partly else Status.NOTHING_LOADED

    def _claim_report(self) -> None:
        """Refuse to write over an input, and find out now if the report cannot be written."""
        written = [os.path.realpath(path) for path in (self._options.rejects, self._options.report) if path]
        read = (
            {os.path.realpath(file.path) for pattern in self._patterns for file in _found(pattern)}
            if written
            else set()
        )
        if read & set(written) or len(set(written)) < len(written):
            raise UsageError("--rejects and --report must each name a file of their own, and not an input.")
        if self._options.report and not self._options.preview:
            files.create(self._options.report).close()
            self.report = self._options.report


def _transforms(
    patterns: list[str], output: Output, rejects: Rejects, options: Options
) -> tuple[CsvRead, PostgresWrite]:
    write = PostgresWrite(
        output.url,
        output.table,
        mode=options.mode,
        key=options.key,
        commit=options.commit,
        load_id=options.load_id,
        only_new_files=options.only_new_files,
        new_columns=options.new_columns,
        missing_columns=options.missing_columns,
        allow_empty=options.allow_empty,
        staging_schema=options.staging_schema,
        password=output.password,
        types=dict(options.types),
        date_format=options.date_format,
        timezone=options.timezone,
        rejects=rejects,
        raise_on_refusal=False,
    )
    read = CsvRead(
        patterns,
        batched=True,
        delimiter=options.delimiter,
        encoding=options.encoding,
        skip_rows=options.skip_rows,
        null=options.null,
        sink=write,
    )
    return read, write


def _found(pattern: str) -> list[files.InputFile]:
    try:
        return files.match_files([pattern])
    except LoadError:  # Raised again once it can go into the report.
        return []


def _hand_over(summary: Any, path: Path) -> None:
    path.write_text(json.dumps(summary, default=str))


def _ignore_interrupts() -> None:
    for interrupt in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interrupt, signal.SIG_IGN)
