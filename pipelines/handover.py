"""How summaries get from the workers to the command, and into the report."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.transforms.combiners import ToList
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec

from connectors import files
from connectors.sink import WriteResult
from connectors.summary import Summary, blank_summary, raise_if_refused
from pipelines.report import total, write_report
from pipelines.runner import Runner
from transforms.errors import LoadError, OutcomeUnknownError, UsageError


class Nearby:
    """For workers on this machine, which append to the command's own files."""

    def __init__(self, results: Sequence[WriteResult], scratch: Path) -> None:
        self._paths = {scratch / str(number): result.summary for number, result in enumerate(results)}
        for path, summary in self._paths.items():
            summary | f"Hand over {path.name}" >> beam.Map(_append, path)

    def summaries(self) -> list[Summary]:
        if any(summary.is_bounded and not path.exists() for path, summary in self._paths.items()):
            raise OutcomeUnknownError("The job ended without a summary.")
        return [total(map(json.loads, path.read_bytes().splitlines() if path.exists() else [])) for path in self._paths]

    def clean_up(self) -> None:
        pass


class Remote:
    """For workers elsewhere. The graph writes the report, because the command may be long gone."""

    def __init__(self, results: Sequence[WriteResult], report: str | None, runner: Runner) -> None:
        has_folder = runner.options.view_as(GoogleCloudOptions).temp_location
        self._bounded = all(result.summary.is_bounded for result in results)
        checked = has_folder or (runner.saved_as and self._bounded)  # A saved job's sinks insist on a path themselves.
        if not checked and not all(result.load.reject_file.is_named for result in results):
            raise UsageError(
                "Workers run elsewhere, so name a place that they all share for the rejected rows: "
                "--rejects=PATH, or a folder as --temp_location."
            )
        self._own_file = None
        if results and not report and self._bounded and not runner.instead_of_waiting:
            self._own_file = "{0.path}.{0.run_id}.report".format(results[0].load.reject_file)
        self._path = (report or self._own_file) if results else None
        if not results:
            return
        summaries = [result.summary for result in results] | "Gather summaries" >> beam.Flatten()
        if self._path:
            summaries |= "Report" >> _WriteReport(self._path)
        if runner.instead_of_waiting:  # Only the job's own state can tell of a refused load.
            summaries | "Check" >> beam.Map(raise_if_refused)

    def summaries(self) -> list[Summary]:
        if self._path is None:
            return []
        with suppress(OSError, ValueError), files.open_stored(self._path) as file:
            report = json.load(file)
            if report["error"] != _UNFINISHED:
                return list(report.get("tables") or [{key: report[key] for key in report if key != "seconds"}])
        if not self._bounded:
            return []
        raise OutcomeUnknownError(f"The job ended, but its report is not at {self._path}. Do the workers share it?")

    def clean_up(self) -> None:
        with suppress(LoadError):
            if self._own_file:
                files.delete(self._own_file)


_UNFINISHED = "The job has not finished. If it is no longer running, the runner's log says why."


class _WriteReport(beam.PTransform[Any, Any]):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    def expand(self, summaries: Any) -> Any:
        if not summaries.is_bounded:
            keyed = summaries | "Key" >> beam.Map(_keyed).with_output_types(tuple[int, Any])
            return keyed | "Keep up to date" >> beam.ParDo(_RunningReport(self._path))
        # A job that fails cannot write a report, and an earlier run's must not pass for its own.
        started = summaries.pipeline | beam.Impulse() | "Start" >> beam.Map(_start, self._path)
        return summaries | ToList() | "Finish" >> beam.FlatMap(_finish, self._path, beam.pvalue.AsList(started))


_SO_FAR = beam.DoFn.StateParam(ReadModifyWriteStateSpec("so far", beam.coders.PickleCoder()))


class _RunningReport(beam.DoFn):
    def __init__(self, path: str) -> None:
        self._path = path

    def process(self, element: Any, state: Any = _SO_FAR) -> Iterator[Any]:
        started, so_far = state.read() or (time.time(), blank_summary(""))
        so_far = total([so_far, element[1]])
        state.write((started, so_far))
        write_report(self._path, [so_far], time.time() - started)
        yield so_far


def _keyed(summary: Any) -> Any:
    return 0, summary


def _start(_: Any, path: str) -> float:
    write_report(path, [blank_summary("") | {"error": _UNFINISHED}], 0)
    return time.time()


def _finish(summaries: Any, path: str, started: Any) -> Any:
    write_report(path, sorted(summaries, key=lambda each: each["table"]), time.time() - min(started))
    return summaries


def _append(summary: Any, path: Path) -> None:
    with path.open("a") as file:
        file.write(json.dumps(summary, default=str) + "\n")
