"""The step that batches rows, and holds none of them longer than the flush interval."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from connectors.direct.dispatch import Dispatcher
from connectors.direct.load import DirectLoad
from transforms.rejects import REJECTS, TALLIES
from transforms.rows import Batcher


class CappedBatcher(Batcher):
    """A batch is full at `most_rows`, if not before."""

    def __init__(self, most_rows: int = sys.maxsize) -> None:
        super().__init__(lambda _: False)
        self._most_rows = most_rows
        self._capacity: int = min(self._capacity, most_rows)

    def flush(self) -> list[pa.RecordBatch]:
        batches = super().flush()
        self._capacity = min(self._capacity, self._most_rows)
        return batches


class Write(beam.DoFn):
    """It takes no side input, because that would part it from the steps that feed it.

    A thread keeps the flush interval. Beam's timers need a shuffle, and its local runner fires them at once.
    """

    def __init__(self, load: DirectLoad, batcher: Callable[[], Batcher], *, bounded: bool, raises: bool) -> None:
        self._load = load
        self._new_batcher = batcher
        self._bounded = bounded
        self._raises = raises

    def setup(self) -> None:
        self._dispatcher = Dispatcher(self._load, bounded=self._bounded, raises=self._raises)
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def start_bundle(self) -> None:
        with self._lock:
            self._batcher = self._new_batcher()
            self._timer_error: Exception | None = None
            self._dispatcher.start()

    def process(self, element: Any) -> Sequence[Any]:
        with self._lock:
            if self._timer_error:
                raise self._timer_error
            if batches := self._batcher.add(element):
                self._dispatcher.send(batches)
                return [TaggedOutput(REJECTS, reject) for reject in self._dispatcher.take_rejects()]
            if self._timer is None and self._load.flush_interval:
                self._timer = threading.Timer(self._load.flush_interval, self._flush_on_time)
                self._timer.daemon = True
                self._timer.start()
            return ()

    def finish_bundle(self) -> Iterator[Any]:
        with self._lock:
            self._cancel_timer()
            if self._timer_error:
                raise self._timer_error
            self._dispatcher.send(self._batcher.flush())
            tally, account = self._dispatcher.finish()
        for reject in self._dispatcher.take_rejects():
            yield TaggedOutput(REJECTS, GlobalWindows.windowed_value(reject))
        yield GlobalWindows.windowed_value(account)
        yield TaggedOutput(TALLIES, GlobalWindows.windowed_value(tally))

    def teardown(self) -> None:
        self._cancel_timer()
        self._dispatcher.close()

    def _flush_on_time(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():  # Else it was cancelled while it waited for the lock.
                self._timer = None
                try:
                    self._dispatcher.send(self._batcher.flush())
                except Exception as error:  # Only the runner's thread can fail the bundle.
                    self._timer_error = error

    def _cancel_timer(self) -> None:
        timer, self._timer = self._timer, None
        if timer:
            timer.cancel()
