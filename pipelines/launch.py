"""Running a job, and turning its end into a report and an exit status."""

import os
import re
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from enum import IntEnum
from itertools import product
from pathlib import Path

from apache_beam.io.filesystem import FileSystem

from connectors import Summary, files
from connectors.monitor import monitor
from connectors.sink import WriteResult
from connectors.summary import blank_summary, with_failures
from pipelines.failures import JobLostError, without_step_name
from pipelines.handover import Nearby, Remote
from pipelines.job import Job
from pipelines.options import Options
from pipelines.progress import show_progress
from pipelines.report import preview_lines, summary_lines, total, write_report
from transforms import LoadError, UsageError
from transforms.errors import OutcomeUnknownError

_NOT_AN_INPUT = "--rejects and --report must each name a file of their own, and not an input."


class Status(IntEnum):
    LOADED = 0
    NOTHING_LOADED = 1
    WRONG_USAGE = 2
    PARTLY_OR_UNKNOWN = 3


def launch(plan: Callable[[], Job], options: Options, started: float) -> Status:
    # A worker that was stopped may still hand over its summary while the folder is removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        run = _Run(options, Path(scratch))
        try:
            summaries = run.run(plan)
            status = _status_of(summaries)
            _ignore_interrupts()
        except (Exception, KeyboardInterrupt) as error:
            if options.verbose or not isinstance(error, LoadError | KeyboardInterrupt):
                traceback.print_exc()
            summaries, status = run.settle(error)
    # The outcome is settled. Nothing from here on may change the exit status, or a caller would load twice.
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
        self._handover: Nearby | Remote | None = None
        self._may_outlive_us = False
        self.report: str | None = None

    def run(self, plan: Callable[[], Job]) -> list[Summary]:
        """A summary for each sink, or none for a preview."""
        options = self._options
        self._claim_report([file for pattern in options.patterns_read() for file in _found(pattern)])
        self.job = job = plan()
        if unpicked := options.unpicked():
            raise UsageError(f"--{unpicked[0]} has no effect on this kind of input or output. Leave it out.")
        self._claim_report(job.files)
        if options.follow:
            self._refuse_to_write_among_inputs()
        if options.preview:
            if job.preview is None or options.follow:
                raise UsageError("--preview shows how files would load into one table, without --follow.")
            print(*preview_lines(job.preview()), sep="\n")
            return []
        pipeline = job.runner.pipeline()
        results = job.build(pipeline)
        runner = job.runner
        if runner.workers_share_process:
            self._handover = Nearby(results, self._scratch)
            for result in results:
                result.load.check()  # Mistakes in the address show here, before any work is done.
        else:
            self._refuse_to_write_among_inputs()
            self._handover = Remote(results, self.report, runner)
            self._may_outlive_us = not runner.saved_as
        if runner.instead_of_waiting:
            self.report = None
            runner.run(pipeline, verbose=options.verbose)
            print(runner.instead_of_waiting)
            return []
        for path in filter(None, [options.rejects, self.report]):
            files.create(path).close()
        self._results = results
        if runner.is_local and not any(result.summary.is_bounded for result in results):
            _on_interrupt(_end_after_this_poll)
        with show_progress(sum(file.size for file in job.files)) if runner.is_local else nullcontext():
            runner.run(pipeline, verbose=options.verbose)
        summaries = self._handover.summaries()
        self._handover.clean_up()
        return summaries

    def settle(self, error: BaseException) -> tuple[list[Summary], Status]:
        """Stop the workers, clear away the load, and find out whether it was published after all."""
        _ignore_interrupts()
        monitor.stopped.set()
        stopped = isinstance(error, KeyboardInterrupt)
        message = "Stopped." if stopped else without_step_name(error)
        failed = blank_summary(self._options.table or "")
        failed |= {"read": monitor.rows_read, "written": monitor.rows_written, "error": message}
        if (stopped or isinstance(error, JobLostError)) and self._may_outlive_us:
            self.report = None  # The job's to write.
            advice = " The job may be running on the cluster. Look there, and cancel it there, before you load again."
            return [failed | {"error": message + advice}], Status.PARTLY_OR_UNKNOWN
        if self._handover:
            self._handover.clean_up()
        if not self._results or not self._handover:
            return [failed], Status.WRONG_USAGE if isinstance(error, UsageError) else Status.NOTHING_LOADED
        if not any(result.summary.is_bounded for result in self._results):
            so_far = self._handover.summaries()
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
            if stopped or isinstance(error, OutcomeUnknownError):
                return published, Status.LOADED
            # Such as a template's step that waits for the summary, or the saving of a source's position.
            last = with_failures(published.pop(), [f"The rows are stored, but the job failed: {message}"])
            return [*published, last], Status.PARTLY_OR_UNKNOWN
        return [*published, failed], Status.PARTLY_OR_UNKNOWN if partly or published else Status.NOTHING_LOADED

    def _claim_report(self, inputs: Sequence[files.InputFile]) -> None:
        """Refuse to write over an input."""
        self.report = None
        written = [os.path.realpath(path) for path in (self._options.rejects, self._options.report) if path]
        read = {os.path.realpath(file.path) for file in inputs} if written else set()
        if read & set(written) or len(set(written)) < len(written):
            raise UsageError(_NOT_AN_INPUT)
        self.report = None if self._options.preview else self._options.report

    def _refuse_to_write_among_inputs(self) -> None:
        """By their names alone, since the files may be out of the command's reach, or still to come."""
        for pattern, path in product(self._options.input or (), (self._options.rejects, self._options.report)):
            if path and re.match(FileSystem.translate_pattern(pattern), path):
                self.report = None
                raise UsageError(_NOT_AN_INPUT)


def _found(pattern: str) -> list[files.InputFile]:
    with suppress(LoadError):  # Raised again once it can go into the report.
        return [] if "://" in pattern else files.match_files([pattern])
    return []


def _ignore_interrupts() -> None:
    _on_interrupt(signal.SIG_IGN)


def _end_after_this_poll(*_: object) -> None:
    """So that the counts are whole. A second interrupt does not wait."""
    monitor.ending = True
    _on_interrupt(signal.default_int_handler)


def _on_interrupt(handler: Callable[..., object] | signal.Handlers) -> None:
    for interrupt in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interrupt, handler)
