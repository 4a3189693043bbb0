"""What all sinks share: the graph around the writing step, and its result."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import apache_beam as beam
import platformdirs
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import DirectOptions, GoogleCloudOptions
from apache_beam.pvalue import PCollection
from apache_beam.transforms.combiners import ToList

from connectors.delivery import Delivery
from connectors.files import InputFile
from connectors.lanes import IntoLanes, LettingGo, Spread, is_capped, lanes_for
from connectors.metrics import count_bundle, count_outcome
from connectors.placement import is_local, saved_as
from connectors.positions import Positions
from connectors.reject_files import RejectFile, WriteShard, read_rejects
from connectors.summary import Summary, raise_if_refused, summary_of
from transforms.errors import UsageError
from transforms.names import fold
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs
from transforms.step import Step, unwindowed
from transforms.tally import add_up

T = TypeVar("T")
FileChooser = Callable[[Sequence[InputFile]], list[InputFile]]


class SinkLoad(Protocol):
    """One run of a sink, as a launcher sees it."""

    @property
    def table(self) -> str: ...

    @property
    def reject_file(self) -> RejectFile: ...

    @property
    def in_process(self) -> bool:
        """Whether all workers are threads of this process."""

    @property
    def is_atomic(self) -> bool:
        """Whether a failure leaves nothing stored."""

    def check(self) -> None:
        """Reach the destination, so that a mistake in its address shows before any work is done."""

    def discard(self) -> Summary | None:
        """Remove all that the load has left about. Returns its summary, if it was published."""


@dataclass(frozen=True)
class WriteResult:
    # One element, emitted after the commit, so that later steps can wait on it. If the input never ends, one a bundle,
    # and one more wherever rows were rejected or skipped on the way.
    summary: PCollection[Summary]
    load: SinkLoad
    _rejects: Callable[[], PCollection[Reject]]

    @cached_property
    def rejects(self) -> PCollection[Reject]:
        """The rejected rows of the sink and of every step that shares its `Rejects`."""
        return self._rejects()


class Sink(beam.PTransform[PCollection[Any], Any]):
    _connections_each = 1  # How many one worker opens.
    _most_connections: int | None = None  # By default --max_connections.
    _saved = False  # Whether the graph goes into a job that is run many times.
    _delivery: Delivery | None = None

    def __init__(self, rejects: Rejects | None, *, raise_on_refusal: bool) -> None:
        super().__init__()
        self.rejects = rejects or Rejects()
        self._raise_on_refusal = raise_on_refusal

    def file_chooser(self) -> FileChooser:
        """For a source that feeds this sink alone: a function that leaves out the files that it need not read."""
        return list

    def offset_ledger(self) -> Positions | None:
        """For a source of partitions that feeds this sink alone: their offsets, if it commits them with the rows."""
        return None

    def advance_after(self, delivery: Delivery) -> None:
        """Called by a source with a position, as it joins the pipeline."""
        if self._delivery:
            raise UsageError("A sink keeps the position of only one source.")
        self._delivery = delivery

    def spread(self) -> Spread:
        """For a source that feeds this sink alone: its `Reshuffle`, which keeps within `--max_connections`."""
        return Spread(self._connections_each, self._most_connections)

    @property
    def own_steps(self) -> Sequence[Step]:
        """What its options do to the rows before they are written."""
        return ()

    def display_data(self) -> dict[str, Any]:
        """A sink adds its address, and never a secret or the reference to one."""
        return {"max_rejects": self.rejects.limit.text} | ({"rejects": self.rejects.path} if self.rejects.path else {})

    def _lineage(self, table: str) -> Sequence[str]:
        """The system, and the names that lead to the table."""
        return [type(self).__name__.removesuffix("Write").lower(), self.display_data().get("server", ""), table]

    def _note_if_saved(self, rows: PCollection[Any]) -> None:
        self._saved = rows.is_bounded and bool(saved_as(rows.pipeline.options))
        if self._saved and not self.rejects.path:
            raise UsageError("A saved job cannot pick a new place for each run's rejects. Name one with --rejects.")

    def _reject_file(self, table: str, run_id: str, folder: str | None) -> RejectFile:
        name = f"{fold(table)[:60]}-{time.strftime('%Y%m%d-%H%M%S')}-{run_id[:6]}.jsonl"
        unnamed = FileSystems.join(folder or platformdirs.user_state_dir("beamload"), "rejects", name)
        # A saved job that restarts after its commit has nothing left to read, and must not empty the file.
        return RejectFile(self.rejects.path or unnamed, run_id, is_named=bool(self.rejects.path) and not self._saved)

    def _write(self, rows: PCollection[Any], load: SinkLoad, writer: beam.DoFn, last_step: Any) -> WriteResult:
        """`last_step` makes the summary from one list: the writer's main output, and all tallies and reject shards."""
        rows = unwindowed(rows, "Rows")
        if lanes := lanes_for(rows.pipeline, self._connections_each, self._most_connections):
            rows, writer = rows if is_capped(rows) else rows | "Cap connections" >> IntoLanes(lanes), LettingGo(writer)
        if self._delivery:
            self._delivery.check_path(rows)
        for own_step in self.own_steps:
            rows |= own_step
        written = rows | "Write" >> beam.ParDo(writer).with_outputs(REJECTS, TALLIES, main="receipts")
        written[TALLIES] | "Count bundle" >> beam.Map(count_bundle)
        count = "Count outcome" >> beam.Map(count_outcome, self._lineage(load.table))
        self.rejects.add(StepOutputs(written[REJECTS], written[TALLIES]))
        outputs, tallies = [written.receipts], []
        for number, step in enumerate(self.rejects.close(), 1):
            saver = f"Save rejects {number}" >> beam.ParDo(WriteShard(load.reject_file))
            outputs.append(unwindowed(step.rejects, f"Rejects {number}") | saver)
            tallies.append(unwindowed(step.tallies, f"Tallies {number}"))
        if not rows.is_bounded:
            summarize = beam.FlatMap(_summarize, load.table, load.reject_file)
            summaries = tallies | "Gather" >> beam.Flatten() | "Summarize" >> summarize
            summaries | count
            return WriteResult(summaries, load, self.rejects.output)
        # ToList gives an empty list for no input, so the last step always runs.
        outputs += self._delivery.for_last_step() if self._delivery else []
        summary = [*outputs, *tallies] | "Gather" >> beam.Flatten() | "List" >> ToList() | last_step
        summary = self._delivery.saved_after(summary) if self._delivery else summary
        summary | count
        if self._raise_on_refusal:
            summary |= "Check" >> beam.Map(raise_if_refused)
        # From the file, because only it has the rows that the server refused.
        return WriteResult(
            summary, load, lambda: summary | f"{summary.producer.full_label} rejects" >> beam.FlatMap(_saved_rejects)
        )


def shared_rejects(rejects: Rejects | None, sink: Sink | None) -> Rejects | None:
    """Those of a source that may have been given its sink."""
    if sink and rejects and rejects is not sink.rejects:
        raise UsageError("A source and its sink share one Rejects. Give it to the sink.")
    return sink.rejects if sink else rejects


def temp_folder(rows: PCollection[Any]) -> str | None:
    folder: str | None = rows.pipeline.options.view_as(GoogleCloudOptions).temp_location
    return folder


def runs_in_process(rows: PCollection[Any]) -> bool:
    mode = rows.pipeline.options.view_as(DirectOptions).direct_running_mode
    return is_local(rows.pipeline) and mode != "multi_processing"


def only(kind: type[T], outputs: Iterable[object]) -> list[T]:
    return [output for output in outputs if isinstance(output, kind)]


def _saved_rejects(summary: Any) -> Iterator[Any]:
    if summary["rejects_path"]:
        yield from read_rejects(summary["rejects_path"])


def _summarize(tally: Any, table: str, file: RejectFile) -> Iterator[Any]:
    """An input that never ends has no last step, so each step tells what it left out. The counts add up."""
    left_out = tally.rejected + tally.skipped
    if tally.received if tally.is_sink else left_out or tally.notes:
        written = tally.passed if tally.is_sink else 0
        totals = replace(add_up([tally]), read=written + left_out)
        yield {**summary_of(table, totals, written=written), "rejects_path": file.shards if tally.rejected else None}
