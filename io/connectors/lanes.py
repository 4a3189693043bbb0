"""Capping a sink's connections, however many workers the runner has.

Work is dealt to a fixed number of keys, the lanes, and a runner works on a key in one place at a time.
"""

import argparse
import os
import random
import zlib
from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import DirectOptions, FlinkRunnerOptions, PipelineOptions
from apache_beam.pvalue import PCollection
from apache_beam.transforms.userstate import ReadModifyWriteStateSpec

from connectors.placement import is_local
from transforms.batch import origin_of
from transforms.errors import UsageError

MOST_CONNECTIONS = 32  # A stock PostgreSQL server has 100.
_capped: WeakSet[Any] = WeakSet()  # The steps whose output few enough workers have.


class SinkOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--max_connections", type=int, default=MOST_CONNECTIONS, help="How many each Beamload sink may write over."
        )


def lanes_for(pipeline: beam.Pipeline, connections_each: int, most: int | None = None) -> int | None:
    """How many workers may write at once. None if the runner has no more than that anyway."""
    most = most or pipeline.options.view_as(SinkOptions).max_connections
    if most < 1:
        raise UsageError("--max_connections must be at least 1.")
    lanes, workers = max(1, most // connections_each), _workers(pipeline)
    return None if workers and workers <= lanes else int(lanes)


def _workers(pipeline: beam.Pipeline) -> int | None:
    if is_local(pipeline):
        return pipeline.options.view_as(DirectOptions).direct_num_workers or os.cpu_count()
    flink = pipeline.options.view_as(FlinkRunnerOptions)
    return flink.parallelism if type(pipeline.runner).__name__ == "FlinkRunner" and flink.parallelism > 0 else None


def mark_capped(elements: PCollection[Any]) -> PCollection[Any]:
    _capped.add(elements.producer)
    return elements


def is_capped(elements: Any) -> bool:
    """Whether nothing has dealt the elements out again since they were capped."""
    step = elements.producer
    return step in _capped or (isinstance(step.transform, beam.ParDo) and is_capped(step.inputs[0]))


class Spread(beam.PTransform[PCollection[Any], PCollection[Any]]):
    """Deals out a source's descriptions of work, so that the sink need not shuffle the rows themselves."""

    def __init__(self, connections_each: int, most: int | None) -> None:
        super().__init__()
        self._most = most
        self._connections_each = connections_each

    def expand(self, parts: PCollection[Any]) -> PCollection[Any]:
        lanes = lanes_for(parts.pipeline, self._connections_each, self._most)
        return parts | (beam.Reshuffle() if lanes is None else IntoLanes(lanes))  # type: ignore[no-any-return]


class IntoLanes(beam.PTransform[PCollection[Any], PCollection[Any]]):
    def __init__(self, lanes: int) -> None:
        super().__init__()
        self._lanes = lanes

    def expand(self, elements: PCollection[Any]) -> PCollection[Any]:
        dealer = beam.ParDo(_Deal(self._lanes, in_order=not elements.is_bounded)).with_output_types(tuple[int, Any])
        lane = beam.ParDo(_Lane())  # type: ignore[no-untyped-call]
        return mark_capped(elements | "Deal" >> dealer | "Follow the lane" >> lane)


class _Deal(beam.DoFn):
    def __init__(self, lanes: int, *, in_order: bool) -> None:
        self._lanes = lanes
        self._in_order = in_order

    def setup(self) -> None:
        self._turn = random.randrange(self._lanes)

    def process(self, element: Any) -> Iterator[Any]:
        if not self._in_order:
            self._turn += 1
        elif isinstance(element, pa.RecordBatch) and (origin := origin_of(element)):
            self._turn = zlib.crc32(origin.source.encode(errors="replace"))
        yield self._turn % self._lanes, element


_STATE = beam.DoFn.StateParam(ReadModifyWriteStateSpec("unused", beam.coders.BooleanCoder()))


class _Lane(beam.DoFn):
    """Having state gets it the shuffle by key. GroupByKey would hold a lane in memory, and need windows on a stream."""

    def process(self, element: Any, _: Any = _STATE) -> Iterator[Any]:
        yield element[1]


class LettingGo(beam.DoFn):
    """A writer that ends with each bundle, because a lane's next bundle may go to another worker."""

    def __init__(self, writer: beam.DoFn) -> None:
        self._writer = writer
        self._started = False

    def start_bundle(self) -> None:
        self._writer.setup()
        self._started = True
        self._writer.start_bundle()

    def process(self, element: Any) -> Any:
        return self._writer.process(element)

    def finish_bundle(self) -> Iterator[Any]:
        yield from self._writer.finish_bundle()
        self.teardown()

    def teardown(self) -> None:
        if self._started:
            self._started = False
            self._writer.teardown()
