"""Repeating a source's poll inside the graph, so that a submitted job keeps loading."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.io.iobase import RestrictionProgress, RestrictionTracker
from apache_beam.io.watermark_estimators import WalltimeWatermarkEstimator
from apache_beam.metrics import monitoring_infos
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.pvalue import PBegin, PCollection
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.transforms.core import RestrictionProvider
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Duration

from connectors.lanes import mark_capped
from connectors.monitor import monitor
from connectors.placement import is_local
from transforms.errors import UsageError

_GLANCE_SECONDS = 0.1


@dataclass(frozen=True)
class Polled:
    elements: Iterable[Any]
    position: Any = None  # What the next poll is given. A cluster saves it with its checkpoints.
    has_more: bool = False  # Poll again without waiting.


class Follow(beam.PTransform[PBegin, PCollection[Any]]):
    """Calls `poll` for ever, first with None, and waits `seconds` after each call. Each poll ends its bundle.

    Beam's PeriodicImpulse would not do. It keeps no position, spins on the local runner, and stops ending its bundles
    once polls take longer than its interval. On the local runner, nothing after a shuffle of the output runs.
    """

    def __init__(self, poll: Callable[[Any], Polled], seconds: float, at_end: Callable[[Any], object] = bool) -> None:
        """A local job that is told to end gives `at_end` the position that its next poll would have got."""
        super().__init__()
        self._at_end = at_end
        if not seconds > 0:
            raise UsageError("The time between polls must be more than 0 seconds.")
        self._poll = poll
        self._seconds = seconds

    def expand(self, begin: PBegin) -> PCollection[Any]:
        local = is_local(begin.pipeline)
        if local:
            _prepare_local_runner(begin.pipeline)
        elif type(begin.pipeline.runner).__name__ != "DataflowRunner":
            # Else Flink keeps the output of a bundle that a checkpoint ends until the next, which never comes.
            begin.pipeline.options.view_as(_FlinkOptions).finish_bundle_before_checkpointing = True
        polled: PCollection[Any] = (
            begin | beam.Impulse() | "Poll" >> beam.ParDo(_Poll(self._poll, self._seconds, self._at_end, local))
        )
        return mark_capped(polled)  # One worker polls.


class _FlinkOptions(PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--finish_bundle_before_checkpointing", action="store_true", default=None)


def _prepare_local_runner(pipeline: beam.Pipeline) -> None:
    if pipeline.options.view_as(DirectOptions).direct_num_workers != 1:
        # With more, it drops what a step defers and reports success.
        raise UsageError("The local runner can follow an input only with --direct_num_workers=1.")
    # It chains each bundle's metrics to the last one's lazily, which would keep 20 KB for every poll.
    vars(fn_runner)["consolidate_monitoring_infos"] = lambda metrics: list(monitoring_infos.consolidate(metrics))


@dataclass(frozen=True)
class _Next:
    position: Any = None
    due: float = 0


class _Tracker(RestrictionTracker):
    """Its restriction is the next poll, or None once the runner has taken that away."""

    def __init__(self, upcoming: _Next | None) -> None:
        self._upcoming = upcoming

    def current_restriction(self) -> _Next | None:
        return self._upcoming

    def try_claim(self, upcoming: _Next) -> bool:
        self._upcoming = self._upcoming and upcoming
        return self._upcoming is not None

    def try_split(self, fraction_of_remainder: float) -> tuple[None, _Next] | None:
        if fraction_of_remainder or self._upcoming is None:
            return None
        rest, self._upcoming = self._upcoming, None
        return None, rest

    def current_progress(self) -> RestrictionProgress:
        return RestrictionProgress(completed=0, remaining=1)

    def check_done(self) -> None:
        """Polling is never done."""

    def is_bounded(self) -> bool:
        return False


class _Polls(RestrictionProvider):
    def initial_restriction(self, _: Any) -> _Next:
        return _Next()

    def create_tracker(self, upcoming: _Next | None) -> _Tracker:
        return _Tracker(upcoming)

    def restriction_size(self, _: Any, upcoming: _Next | None) -> int:
        return 1


_TRACKER = beam.DoFn.RestrictionParam(_Polls())
_WATERMARK = beam.DoFn.WatermarkEstimatorParam(WalltimeWatermarkEstimator.default_provider())


class _Poll(beam.DoFn):
    def __init__(
        self, poll: Callable[[Any], Polled], seconds: float, at_end: Callable[[Any], object], local: bool
    ) -> None:
        self._at_end = at_end
        self._poll = poll
        self._seconds = seconds
        self._local = local

    @beam.DoFn.unbounded_per_element()  # type: ignore[untyped-decorator]
    def process(self, _: Any, tracker: Any = _TRACKER, watermark: Any = _WATERMARK) -> Iterator[Any]:
        if (upcoming := tracker.current_restriction()) is None:
            return
        if self._local:  # It ignores the delay that it is asked for.
            while not monitor.ending and (left := upcoming.due - time.time()) > 0:
                monitor.stopped.wait(min(left, _GLANCE_SECONDS))
                monitor.check()
            if monitor.ending:
                self._at_end(upcoming.position)
                return
        polled = self._poll(upcoming.position)
        wait = 0 if polled.has_more else self._seconds
        if tracker.try_claim(_Next(polled.position, time.time() + wait)):
            now = watermark.current_watermark()
            yield from (TimestampedValue(element, now) for element in polled.elements)
            tracker.defer_remainder(Duration(wait))
