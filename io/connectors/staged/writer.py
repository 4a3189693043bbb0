"""The step that converts and stages rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from connectors.monitor import monitor
from connectors.staged.conform import Conformer
from connectors.staged.destination import Session
from connectors.staged.load import Load
from connectors.staged.receipts import Receipt, RowNumbers
from transforms.rejects import REJECTS, TALLIES, Reject
from transforms.rows import Batcher
from transforms.tally import Tally

_MOST_PIECE_BYTES = 16 << 20


class Stage(beam.DoFn):
    """Emits receipts. It takes no side input, because that would part it from the steps that feed it."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._writer: _Writer | None = None

    def start_bundle(self) -> None:
        if self._writer:
            self._writer.start()

    def process(self, element: Any) -> Iterator[Any]:
        # Connecting waits for the first element, since many of a runner's bundles are empty.
        self._writer = self._writer or _Writer(self._load)
        if batches := self._writer.batcher.add(element):
            for reject in self._writer.write(batches):
                yield TaggedOutput(REJECTS, reject)

    def finish_bundle(self) -> Iterator[Any]:
        if self._writer:
            for reject in self._writer.write(self._writer.batcher.flush()):
                yield TaggedOutput(REJECTS, GlobalWindows.windowed_value(reject))
            yield from map(GlobalWindows.windowed_value, self._writer.wait())
            yield TaggedOutput(TALLIES, GlobalWindows.windowed_value(self._writer.tally))

    def teardown(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None


class _Writer:
    """Converts the next batch while a second thread sends the last."""

    def __init__(self, load: Load) -> None:
        self._session: Session = load.open()
        self._conformer = Conformer(self._session.describe(), load.spelling)
        self._sender = ThreadPoolExecutor(1, "beamload-sender")
        load.clean_up_at_exit()
        self.start()

    def start(self) -> None:
        self.batcher = Batcher(self._conformer.has_default)
        self.tally = Tally("write", is_sink=True)
        self._numbers = RowNumbers()
        self._receipts: list[Receipt] = []
        self._sending: Future[Receipt] | None = None

    def write(self, batches: Sequence[pa.RecordBatch]) -> Iterator[Reject]:
        for batch in batches:
            self.tally.received += len(batch)
            step = max(1, len(batch) * _MOST_PIECE_BYTES // max(1, batch.nbytes))
            for start in range(0, max(1, len(batch)), step):
                monitor.check()
                piece, rejects = self._conformer.conform(batch.slice(start, step))
                self.tally.rejected += len(rejects)
                self.wait()
                self._sending = self._sender.submit(self._session.stage, piece, self._numbers)
                yield from rejects

    def wait(self) -> list[Receipt]:
        if self._sending:
            self._receipts.append(self._sending.result())
            self.tally.passed += self._receipts[-1].rows
            self._sending = None
        return self._receipts

    def close(self) -> None:
        # Queued behind any COPY in flight: after Ctrl-C, Beam tears down a step that is still working.
        self._sender.submit(self._session.close)
        self._sender.shutdown(wait=False)
