"""The graph of a polled read."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PBegin, PCollection, TaggedOutput

from connectors.delivery import Delivery
from connectors.follow import Follow, Polled
from connectors.monitor import monitor
from connectors.polling.source import Plan, Reader, Source
from connectors.positions import Advance, Position, PositionFiles, Positions
from connectors.sink import Sink, shared_rejects
from transforms.errors import UsageError
from transforms.rejects import REJECTS, TALLIES, Reject, Rejects, StepOutputs, route
from transforms.tally import Tally

_ADVANCES = "advances"


class _Progress(NamedTuple):
    known: dict[str, Position | None]  # By stream, as they were before the last poll.
    advances: Sequence[Advance] = ()
    has_more: bool = False


class PolledRead(beam.PTransform[PBegin, PCollection[Any]]):
    """Reads up to the source's present end, or with `follow` does so for ever.

    A position is saved only after delivery: by the sink's last step, or, when following, by the next poll. Each poll
    ends its bundle, and a sink ends a bundle only once its rows are confirmed and its rejects saved.
    """

    def __init__(
        self,
        source: Source,
        positions: Positions | str | None,
        follow: bool,
        poll_seconds: float,
        batched: bool,
        rejects: Rejects | None,
        sink: Sink | None,
    ) -> None:
        super().__init__()
        self._source = source
        self._positions = PositionFiles(positions) if isinstance(positions, str) else positions
        self._batched = batched
        self._follow = follow
        self._poll_seconds = poll_seconds
        self._rejects = shared_rejects(rejects, sink)
        self._sink = sink
        if positions and not sink:
            raise UsageError("A position advances after delivery, so the source must know its sink. Give it sink=.")

    def expand(self, begin: PBegin) -> PCollection[Any]:
        if not self._follow:
            planner = beam.FlatMap(_plan_once, self._source, self._positions).with_outputs(_ADVANCES, main="parts")
            planned = begin | beam.Impulse() | "Plan" >> planner
            spread = self._sink.spread() if self._sink else beam.Reshuffle()
            parts, advances = planned.parts | "Spread" >> spread, planned[_ADVANCES]
        else:
            poll = _Poll(self._source, self._positions)
            parts, advances = begin | Follow(poll, self._poll_seconds, poll.save), None
        reader = _Read(self._source, batched=self._batched, collects_rejects=self._rejects is not None)
        read = parts | "Read" >> beam.ParDo(reader).with_outputs(REJECTS, TALLIES, main="data")
        if self._rejects:
            self._rejects.add(StepOutputs(read[REJECTS], read[TALLIES]))
        data: PCollection[Any] = read.data
        if self._sink and self._positions:
            self._sink.advance_after(Delivery(self._positions, data, advances))
        return data

    def batches(self) -> Iterator[tuple[pa.RecordBatch, Sequence[Reject]]]:
        """Read every new batch and its rejects in this process, with no pipeline. No position moves."""
        with closing(self._source.open()) as reader:
            for part in _plan(reader, self._positions).parts:
                yield from ((found.batch, found.rejects) for found in reader.read(part) if found.batch.num_columns)


@dataclass(frozen=True)
class _Note:
    text: str


def _plan(reader: Reader, positions: Positions | None) -> Plan:
    return reader.plan(positions.read if positions else lambda streams: [None] * len(streams), following=False)


def _plan_once(_: Any, source: Any, positions: Any) -> Iterator[Any]:
    with closing(source.open()) as reader:
        plan = _plan(reader, positions)
    yield from (*plan.parts, *map(_Note, plan.notes))
    yield from (TaggedOutput(_ADVANCES, advance) for advance in plan.advances)


class _Poll:
    def __init__(self, source: Source, positions: Positions | None) -> None:
        self._source = source
        self._positions = positions

    @cached_property
    def _reader(self) -> Reader:
        return self._source.open()

    def save(self, previous: _Progress | None) -> None:
        if self._positions and previous and previous.advances:
            self._positions.save(previous.advances)

    def __call__(self, previous: _Progress | None) -> Polled:
        self.save(previous)
        known, delivered, has_more = previous or _Progress({})
        known = known | {advance.stream: advance.after for advance in delivered}
        if delivered and not has_more:
            return Polled([], _Progress(known))

        def positions_of(streams: Sequence[str]) -> list[Position | None]:
            if self._positions and (new := [stream for stream in streams if stream not in known]):
                known.update(zip(new, self._positions.read(new), strict=True))
            return list(map(known.get, streams))

        plan = self._reader.plan(positions_of, following=True)
        # A position is saved at once, by a poll that does nothing else unless more is waiting.
        parts = [*plan.parts, *map(_Note, plan.notes)]
        return Polled(parts, _Progress(known, plan.advances, plan.has_more), has_more=bool(plan.advances))


class _Read(beam.DoFn):
    def __init__(self, source: Source, *, batched: bool, collects_rejects: bool) -> None:
        self._source = source
        self._batched = batched
        self._collects_rejects = collects_rejects
        self._reader: Reader | None = None

    def process(self, part: Any) -> Iterator[Any]:
        tally = Tally("read", is_source=True)
        if isinstance(part, _Note):
            tally.notes.add(part.text)
        else:
            yield from self._read(part, tally)
        yield TaggedOutput(TALLIES, tally)

    def teardown(self) -> None:
        # After Ctrl-C, Beam tears down a step that is still working.
        if self._reader and not monitor.stopped.is_set():
            self._reader.close()
            self._reader = None

    def _read(self, part: Any, tally: Tally) -> Iterator[Any]:
        self._reader = self._reader or self._source.open()
        for found in self._reader.read(part):
            monitor.advance(size=0, rows=found.received)
            found.count_in(tally)
            yield from (route(reject, collected=self._collects_rejects) for reject in found.rejects)
            if found.batch.num_columns:
                yield from [found.batch] if self._batched else self._reader.rows(found.batch)
