"""The graph of a staged load."""

import secrets
import time
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import platformdirs
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions, GoogleCloudOptions
from apache_beam.pvalue import PCollection
from apache_beam.transforms.combiners import ToList
from apache_beam.transforms.window import GlobalWindows

from connectors.reject_files import RejectFile, WriteShard
from connectors.staged.destination import Destination
from connectors.staged.load import Load
from connectors.staged.publish import publish, raise_if_refused
from connectors.staged.summary import Summary
from connectors.staged.writer import Stage
from transforms.cast import Spelling
from transforms.errors import UsageError
from transforms.names import fold
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs

_LOCAL_RUNNERS = {"BundleBasedDirectRunner", "FnApiRunner", "SwitchingDirectRunner"}


@dataclass(frozen=True)
class WriteResult:
    summary: PCollection[Summary]  # One element, emitted after the commit, so that later steps can wait on it.
    load: Load
    _rejects: Rejects

    @property
    def rejects(self) -> PCollection[Reject]:
        """The rejected rows of the sink and of every step that shares its `Rejects`."""
        return self._rejects.output()


class StagedWrite(beam.PTransform[PCollection[Any], Any]):
    def __init__(
        self, destination: Destination, *, spelling: Spelling, rejects: Rejects | None, raise_on_refusal: bool
    ) -> None:
        super().__init__()
        self._destination = destination
        self._spelling = spelling
        self._rejects = rejects
        self._raise_on_refusal = raise_on_refusal

    def new_load(self, *, folder: str | None = None, in_process: bool = True) -> Load:
        rejects, load_id = self._rejects or Rejects(), secrets.token_hex(8)
        name = f"{fold(self._destination.table)[:60]}-{time.strftime('%Y%m%d-%H%M%S')}-{load_id[:6]}.jsonl"
        path = rejects.path or FileSystems.join(folder or platformdirs.user_state_dir("beamload"), "rejects", name)
        file = RejectFile(path, load_id)
        return Load(load_id, self._destination, self._spelling, rejects.limit, file, bool(rejects.path), in_process)

    def expand(self, rows: PCollection[Any]) -> WriteResult:
        if not rows.is_bounded:
            raise UsageError("An atomic load needs an input that ends.")
        pipeline, rejects = rows.pipeline, self._rejects or Rejects()
        load = self.new_load(
            folder=pipeline.options.view_as(GoogleCloudOptions).temp_location,
            in_process=type(pipeline.runner).__name__ in _LOCAL_RUNNERS
            and pipeline.options.view_as(DirectOptions).direct_running_mode != "multi_processing",
        )
        staged = _unwindowed(rows, "Rows") | "Stage" >> beam.ParDo(Stage(load)).with_outputs(
            REJECTS, TALLIES, main="receipts"
        )
        rejects.add(StepOutputs(staged[REJECTS], staged[TALLIES]))
        outputs = [staged.receipts]
        for number, step in enumerate(rejects.close(), 1):
            saver = f"Save rejects {number}" >> beam.ParDo(WriteShard(load.reject_file))
            outputs += [
                _unwindowed(step.rejects, f"Rejects {number}") | saver,
                _unwindowed(step.tallies, f"Tallies {number}"),
            ]
        summary = (
            outputs
            | "Gather" >> beam.Flatten()
            | "List" >> ToList()  # Gives an empty list for no input, so publish always runs.
            | "Publish" >> beam.Map(_publish, load)
        )
        if self._raise_on_refusal:
            summary |= "Check" >> beam.Map(raise_if_refused)
        return WriteResult(summary, load, rejects)


def _publish(outputs: Any, load: Load) -> Any:
    return publish(load, outputs)


def _unwindowed(elements: PCollection[Any], label: str) -> Any:
    return elements if elements.windowing.is_default() else elements | label >> beam.WindowInto(GlobalWindows())
