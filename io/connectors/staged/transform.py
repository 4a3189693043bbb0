"""The graph of a staged load."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import apache_beam as beam
import platformdirs
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions, GoogleCloudOptions
from apache_beam.pvalue import PCollection
from apache_beam.transforms.combiners import ToList
from apache_beam.transforms.window import GlobalWindows

from connectors.files import InputFile
from connectors.reject_files import RejectFile, WriteShard, read_rejects
from connectors.staged.destination import Destination, Run
from connectors.staged.history import files_to_read
from connectors.staged.load import Load
from connectors.staged.policy import Policy
from connectors.staged.publish import publish, raise_if_refused
from connectors.staged.summary import Summary, blank_summary
from connectors.staged.writer import Write
from transforms.cast import Spelling
from transforms.errors import UsageError
from transforms.names import fold
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs

FileChooser = Callable[[Sequence[InputFile]], list[InputFile]]

_LOCAL_RUNNERS = {"BundleBasedDirectRunner", "FnApiRunner", "SwitchingDirectRunner"}


@dataclass(frozen=True)
class WriteResult:
    # One element, emitted after the commit, so that later steps can wait on it. If the input never ends, one a bundle.
    summary: PCollection[Summary]
    load: Load
    _rejects: Callable[[], PCollection[Reject]]

    @cached_property
    def rejects(self) -> PCollection[Reject]:
        """The rejected rows of the sink and of every step that shares its `Rejects`."""
        return self._rejects()


class StagedWrite(beam.PTransform[PCollection[Any], Any]):
    def __init__(
        self,
        destination: Destination,
        policy: Policy,
        spelling: Spelling,
        rejects: Rejects | None,
        *,
        raise_on_refusal: bool,
    ) -> None:
        super().__init__()
        self._destination = destination
        self._policy = policy
        self._spelling = spelling
        self._raise_on_refusal = raise_on_refusal
        self._chooses_files = False
        self.rejects = rejects or Rejects()

    def file_chooser(self) -> FileChooser:
        """For a source that feeds this sink alone: a function that leaves out the files that it need not read."""
        self._chooses_files = True
        if not self._policy.only_new_files and not self._policy.load_id:
            return list
        return partial(_choose_files, self._destination, Run(secrets.token_hex(8), self._policy, in_process=False))

    def new_load(self, *, folder: str | None = None, in_process: bool = False) -> Load:
        run = Run(secrets.token_hex(8), self._policy, in_process)
        name = f"{fold(self._destination.table)[:60]}-{time.strftime('%Y%m%d-%H%M%S')}-{run.id[:6]}.jsonl"
        unnamed = FileSystems.join(folder or platformdirs.user_state_dir("beamload"), "rejects", name)
        file = RejectFile(self.rejects.path or unnamed, run.id, is_named=bool(self.rejects.path))
        return Load(run, self._destination, self._spelling, self.rejects.limit, file)

    def expand(self, rows: PCollection[Any]) -> Any:
        """Returns a `WriteResult`. Beam would take that annotation for a type hint, and warn."""
        self._policy.check_input(bounded=rows.is_bounded)
        if self._policy.only_new_files and not self._chooses_files:
            raise UsageError(
                "only_new_files needs the source to know this sink. Give it sink=, as in CsvRead(..., sink=write)."
            )
        options = rows.pipeline.options
        load = self.new_load(
            folder=options.view_as(GoogleCloudOptions).temp_location,
            in_process=type(rows.pipeline.runner).__name__ in _LOCAL_RUNNERS
            and options.view_as(DirectOptions).direct_running_mode != "multi_processing",
        )
        writer = beam.ParDo(Write(load, bounded=rows.is_bounded)).with_outputs(REJECTS, TALLIES, main="receipts")
        written = _unwindowed(rows, "Rows") | "Write" >> writer
        self.rejects.add(StepOutputs(written[REJECTS], written[TALLIES]))
        outputs = [written.receipts]
        for number, step in enumerate(self.rejects.close(), 1):
            saver = f"Save rejects {number}" >> beam.ParDo(WriteShard(load.reject_file))
            outputs += [
                _unwindowed(step.rejects, f"Rejects {number}") | saver,
                _unwindowed(step.tallies, f"Tallies {number}"),
            ]
        if not rows.is_bounded:
            return WriteResult(
                written[TALLIES] | "Summarize" >> beam.FlatMap(_summarize, load), load, self.rejects.output
            )
        summary = (
            outputs
            | "Gather" >> beam.Flatten()
            | "List" >> ToList()  # Gives an empty list for no input, so publish always runs.
            | "Publish" >> beam.Map(_publish, load)
        )
        if self._raise_on_refusal:
            summary |= "Check" >> beam.Map(raise_if_refused)
        # From the file, because only it has the rows that the server refused.
        return WriteResult(
            summary, load, lambda: summary | f"{summary.producer.full_label} rejects" >> beam.FlatMap(_saved_rejects)
        )


def _choose_files(destination: Destination, run: Run, files: Sequence[InputFile]) -> list[InputFile]:
    with closing(destination.open(run)) as session:
        return files_to_read(files, session.history(), run.policy)


def _publish(outputs: Any, load: Load) -> Any:
    return publish(load, outputs)


def _saved_rejects(summary: Any) -> Iterator[Any]:
    if summary["rejects_path"]:
        yield from read_rejects(summary["rejects_path"])


def _summarize(tally: Any, load: Load) -> Iterator[Any]:
    if tally.received:
        counts = {"read": tally.received, "written": tally.passed, "rejected": tally.rejected, "skipped": tally.skipped}
        yield {**blank_summary(load.destination.table), **counts, "notes": sorted(tally.notes)}


def _unwindowed(elements: PCollection[Any], label: str) -> Any:
    return elements if elements.windowing.is_default() else elements | label >> beam.WindowInto(GlobalWindows())
