"""Running a job, and turning its end into a report and an exit status."""

import json
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any

import apache_beam as beam

from connectors import Summary, files
from connectors.monitor import monitor
from connectors.sink import WriteResult
from connectors.summary import blank_summary
from pipelines.job import Job
from pipelines.options import Options
from pipelines.progress import show_progress
from pipelines.report import preview_lines, summary_lines, total, write_report
from pipelines.runner import without_step_name
from transforms import LoadError, UsageError
from transforms.errors import OutcomeUnknownError


class Status(IntEnum):
    LOADED = 0
    NOTHING_LOADED = 1
    WRONG_USAGE = 2
    PARTLY_OR_UNKNOWN = 3


def launch(plan: Callable[[], Job], options: Options, started: float) -> Status:
    with tempfile.TemporaryDirectory() as scratch:
        run = _Run(options, Path(scratch))
        try:
            summaries = run.run(plan)
            status = _status_of(summaries)
        except (Exception, KeyboardInterrupt) as error:
            if options.verbose or not isinstance(error, LoadError | KeyboardInterrupt):
                traceback.print_exc()
            summaries, status = run.settle(error)
        # The outcome is settled. Nothing from here on may change the exit status, or a caller would load twice.
        _ignore_interrupts()
    seconds = time.monotonic() - started
    with _only_warning():
        if run.report:
            write_report(run.report, summaries, seconds)
    with _only_warning():
        for summary in summaries:
            print(*summary_lines(summary, seconds), sep="\n", file=sys.stderr if status else sys.stdout)
        if status is Status.NOTHING_LOADED:
            print("Nothing was loaded.", file=sys.stderr)
        elif status is Status.PARTLY_OR_UNKNOWN and options.commit == "chunk":
            print("The chunks that were committed stay. Run the load again to resume it.", file=sys.stderr)
        elif status is Status.LOADED and summaries:
            print(*(f"{line}\n" for line in run.job.closing_lines()), sep="", end="")
    return status


def _status_of(summaries: Sequence[Summary]) -> Status:
    if not any(summary["error"] for summary in summaries):
        return Status.LOADED
    stored = any(summary["written"] or summary.get("in_doubt") for summary in summaries)
    return Status.PARTLY_OR_UNKNOWN if stored else Status.NOTHING_LOADED


@contextmanager
def _only_warning() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"Warning: {error}", file=sys.stderr)


class _Run:
    def __init__(self, options: Options, scratch: Path) -> None:
        self._options = options
        self._scratch = scratch
        self._results: Sequence[WriteResult] = ()
        self.report: str | None = None

    def run(self, plan: Callable[[], Job]) -> list[Summary]:
        """A summary for each sink, or none for a preview."""
        options = self._options
        self._claim_report([file for pattern in options.input or () for file in _found(pattern)])
        self.job = job = plan()
        if unpicked := options.unpicked():
            raise UsageError(f"--{unpicked[0]} has no effect on this kind of input or output. Leave it out.")
        self._claim_report(job.files)
        if options.preview:
            if job.preview is None or options.follow:
                raise UsageError("--preview shows how files would load into one table, without --follow.")
            print(*preview_lines(job.preview()), sep="\n")
            return []
        pipeline = job.runner.pipeline()
        results = job.build(pipeline)
        for number, result in enumerate(results):
            result.summary | f"Hand over {number}" >> beam.Map(_hand_over, self._scratch / str(number))
            # Mistakes in the address show here, before any work is done.
            result.load.check()
        for path in filter(None, [options.rejects, self.report]):
            files.create(path).close()
        self._results = results
        with show_progress(sum(file.size for file in job.files)) if job.runner.is_local else nullcontext():
            job.runner.run(pipeline, verbose=options.verbose)
        if any(each.summary.is_bounded and not (self._scratch / str(n)).exists() for n, each in enumerate(results)):
            raise OutcomeUnknownError("The job ended without a summary.")
        return self._handed_over()

    def settle(self, error: BaseException) -> tuple[list[Summary], Status]:
        """Stop the workers, clear away the load, and find out whether it was published after all."""
        _ignore_interrupts()
        monitor.stopped.set()
        stopped = isinstance(error, KeyboardInterrupt)
        message = "Stopped." if stopped else without_step_name(error)
        failed = blank_summary(self._options.table or "")
        failed |= {"read": monitor.rows_read, "written": monitor.rows_written, "error": message}
        if not self._results:
            return [failed], Status.WRONG_USAGE if isinstance(error, UsageError) else Status.NOTHING_LOADED
        if not any(result.summary.is_bounded for result in self._results):
            so_far = self._handed_over()
            if stopped:  # That is how following ends.
                return so_far, Status.LOADED
            partly = monitor.chunks_committed or not self._results[0].load.in_process
            return [total(so_far) | {"error": message}], Status.PARTLY_OR_UNKNOWN if partly else Status.NOTHING_LOADED
        # Only what runs in this process shows on the monitor.
        unseen = not all(result.load.in_process for result in self._results)
        partly = monitor.chunks_committed or (unseen and not all(each.load.is_atomic for each in self._results))
        published: list[Summary] = []
        for result in self._results:
            try:
                published += filter(None, [result.load.discard()])
            except LoadError:
                interrupted = monitor.publishing and not isinstance(error, LoadError)
                partly = partly or unseen or interrupted or isinstance(error, OutcomeUnknownError)
        if len(published) == len(self._results):
            return published, Status.LOADED
        return [*published, failed], Status.PARTLY_OR_UNKNOWN if partly or published else Status.NOTHING_LOADED

    def _handed_over(self) -> list[Summary]:
        paths = [self._scratch / str(number) for number in range(len(self._results))]
        return [total(map(json.loads, path.read_bytes().splitlines() if path.exists() else [])) for path in paths]

    def _claim_report(self, inputs: Sequence[files.InputFile]) -> None:
        """Refuse to write over an input."""
        self.report = None
        written = [os.path.realpath(path) for path in (self._options.rejects, self._options.report) if path]
        read = {os.path.realpath(file.path) for file in inputs} if written else set()
        if read & set(written) or len(set(written)) < len(written):
            raise UsageError("--rejects and --report must each name a file of their own, and not an input.")
        self.report = None if self._options.preview else self._options.report


def _found(pattern: str) -> list[files.InputFile]:
    with suppress(LoadError):  # Raised again once it can go into the report.
        return [] if "://" in pattern else files.match_files([pattern])
    return []


def _hand_over(summary: Any, path: Path) -> None:
    with path.open("a") as file:
        file.write(json.dumps(summary, default=str) + "\n")


def _ignore_interrupts() -> None:
    for interrupt in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interrupt, signal.SIG_IGN)
