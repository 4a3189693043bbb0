"""What all transforms share: they take rows or batches, give the same back, and account for each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from transforms.batch import with_more_rejected
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs, route
from transforms.rows import Row, as_mapping
from transforms.tally import Tally

_ROWS_AT_A_TIME = 1000


@dataclass(frozen=True)
class Applied:
    received: int
    batch: pa.RecordBatch
    rejects: Sequence[Reject] = ()
    skipped: int = 0
    made: int = 0  # Rows beyond those that came in.
    found: set[str] = field(default_factory=set)  # Which of the step's `wanted` names the batch has.
    notes: set[str] = field(default_factory=set)

    def count_in(self, tally: Tally) -> None:
        tally.received += self.received
        tally.passed += len(self.batch)
        tally.rejected += len(self.rejects)
        tally.skipped += self.skipped
        tally.made += self.made
        tally.found |= self.found
        tally.notes |= self.notes


@dataclass(frozen=True)
class AppliedToRows:
    outcomes: Sequence[list[Row] | Reject]  # Of each row that came in.
    found: set[str] = field(default_factory=set)


class Step(beam.PTransform[PCollection[Any], PCollection[Any]]):
    """What it gives for a row never depends on the other rows of its batch."""

    # Names that the user gave. Sparse records may lack them, but one that no record has is a mistake.
    wanted: Sequence[str] = ()

    def __init__(self, rejects: Rejects | None = None) -> None:
        super().__init__()
        self._rejects = rejects

    def apply(self, batch: pa.RecordBatch) -> Applied:
        raise NotImplementedError

    def apply_to_rows(self, rows: Sequence[Row]) -> AppliedToRows:
        """Values that the step does not change stay the objects that they were."""
        raise NotImplementedError

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        applier = _Apply(self.for_workers(), collects_rejects=self._rejects is not None)
        applied = elements | "Apply" >> beam.ParDo(applier).with_outputs(REJECTS, TALLIES, main="data")
        if self._rejects:
            self._rejects.add(StepOutputs(*(unwindowed(applied[tag], tag) for tag in (REJECTS, TALLIES))))
        data: PCollection[Any] = applied.data
        return data

    def for_workers(self) -> "Step":
        """A copy that holds no part of the pipeline, and so can be pickled."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _rejects=None, inputs=(), pipeline=None)
        return copy


def unwindowed(elements: PCollection[Any], label: str) -> Any:
    return elements if elements.windowing.is_default() else elements | label >> beam.WindowInto(GlobalWindows())


class _Apply(beam.DoFn):
    def __init__(self, step: Step, *, collects_rejects: bool) -> None:
        self._step = step
        self._collects_rejects = collects_rejects

    def start_bundle(self) -> None:
        self._tally = Tally(type(self._step).__name__, wanted=set(self._step.wanted))
        self._waiting: list[WindowedValue] = []

    def process(
        self,
        element: Any,
        timestamp: Any = beam.DoFn.TimestampParam,
        window: Any = beam.DoFn.WindowParam,
        pane: Any = beam.DoFn.PaneInfoParam,
    ) -> Iterator[Any]:
        self._last = WindowedValue(None, timestamp, (window,), pane)
        if not isinstance(element, pa.RecordBatch | pa.Table):
            self._waiting.append(self._last.with_value(as_mapping(element)))
            if len(self._waiting) >= _ROWS_AT_A_TIME:
                yield from self._flush()
            return
        for batch in element.to_batches() if isinstance(element, pa.Table) else [element]:
            applied = self._step.apply(batch)
            applied.count_in(self._tally)
            yield from (route(reject, collected=self._collects_rejects) for reject in applied.rejects)
            yield with_more_rejected(applied.batch, len(applied.rejects))

    def finish_bundle(self) -> Iterator[Any]:
        yield from self._flush()
        if self._tally.received:
            yield TaggedOutput(TALLIES, self._last.with_value(self._tally))

    def _flush(self) -> Iterator[Any]:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        applied = self._step.apply_to_rows([each.value for each in waiting])
        self._tally.received += len(waiting)
        self._tally.found |= applied.found
        for each, outcome in zip(waiting, applied.outcomes, strict=True):
            if isinstance(outcome, list):
                self._tally.passed += len(outcome)
                self._tally.skipped += not outcome
                self._tally.made += max(0, len(outcome) - 1)
                yield from map(each.with_value, outcome)
            else:
                self._tally.rejected += 1
                yield TaggedOutput(REJECTS, each.with_value(route(outcome, collected=self._collects_rejects).value))
