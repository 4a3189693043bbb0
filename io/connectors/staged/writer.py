"""The step that converts rows, and stages or commits them."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from connectors.monitor import monitor
from connectors.running_limit import RunningLimit, fail_bundle, running_limits
from connectors.staged import owners
from connectors.staged.chunk_commits import Committed
from connectors.staged.conform import Conformer
from connectors.staged.destination import Session
from connectors.staged.joining import Joiner, Seams
from connectors.staged.load import Load
from connectors.staged.receipts import Receipt, RowNumbers
from connectors.staged.shapes import Piece
from transforms.errors import LoadError
from transforms.rejects import REJECTS, TALLIES, Reject
from transforms.rows import Batcher
from transforms.tally import Tally

_MOST_PIECE_BYTES = 16 << 20


class Write(beam.DoFn):
    """Emits receipts. It takes no side input, because that would part it from the steps that feed it."""

    def __init__(self, load: Load, *, bounded: bool) -> None:
        self._load = load
        self._bounded = bounded
        self._writer: _Writer | None = None

    def start_bundle(self) -> None:
        if self._writer:
            self._writer.start()

    def process(self, element: Any) -> Iterable[Any]:
        # Connecting waits for the first element, since many of a runner's bundles are empty.
        self._writer = self._writer or _Writer(self._load, self._bounded)
        batches = self._writer.batcher.add(element)
        return (TaggedOutput(REJECTS, reject) for reject in self._writer.write(batches)) if batches else ()

    def finish_bundle(self) -> Iterator[Any]:
        if self._writer:
            for reject in [*self._writer.write(self._writer.batcher.flush()), *self._writer.finish()]:
                yield TaggedOutput(REJECTS, GlobalWindows.windowed_value(reject))
            yield from map(GlobalWindows.windowed_value, self._writer.receipts)
            yield TaggedOutput(TALLIES, GlobalWindows.windowed_value(self._writer.tally))

    def teardown(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None


class _Writer:
    """Converts the next batch while a second thread sends the last."""

    def __init__(self, load: Load, bounded: bool) -> None:
        self._load = load
        self._bounded = bounded
        self._session: Session = load.open()
        target, policy = self._session.describe(), load.run.policy
        self._conformer = Conformer(target, policy, load.spelling)
        self._limit: RunningLimit | None = None
        if policy.commit == "chunk" and target.columns is not None:
            self._limit = running_limits.setdefault(load.run.id, RunningLimit(load.limit))
        elif not bounded:
            raise LoadError(f"{target.name} does not exist, and no types hold for an input that never ends. Create it.")
        elif policy.commit == "chunk":
            self._conformer.notes.add(
                "The table is new, and its types needed the whole input, so all rows came at once."
            )
        self._sender = ThreadPoolExecutor(1, "beamload-sender")
        if bounded:
            load.clean_up_at_exit()
        self.start()

    def start(self) -> None:
        self.batcher = Batcher(self._conformer.absence_matters)
        self._joiner = Joiner()
        self.tally = Tally("write", is_sink=True)
        self.receipts: list[Receipt | Committed] = []
        self._unsaved: list[Reject] = []
        self._numbers = RowNumbers()
        self._sending: Future[Receipt | Committed] | None = None

    def write(self, batches: Sequence[pa.RecordBatch]) -> Iterator[Reject]:
        self.tally.received += sum(map(len, batches))
        for batch in batches:
            # A chunk's line in the ledger is about one file.
            for joined, seams in [(batch, None)] if self._limit else self._joiner.add(batch):
                yield from self._write(joined, seams)

    def _write(self, whole: pa.RecordBatch, seams: Seams | None) -> Iterator[Reject]:
        for batch in self._conformer.parts(whole):
            # Sparse records get NULL in every column seen so far, which may be far more than their batch has.
            size = max(1, batch.nbytes, 8 * len(batch) * self._conformer.width)
            step = max(1, len(batch) * _MOST_PIECE_BYTES // size)
            step = min(step, self._load.run.policy.bulk_size or step)
            for start in range(0, max(1, len(batch)), step):
                monitor.check()
                piece, rejects = self._conformer.conform(batch.slice(start, step))
                self.tally.rejected += len(rejects)
                rejects = [*(map(seams.located, rejects) if seams else rejects), *self._wait()]
                self._sending = self._sender.submit(self._send, piece, seams)
                self._unsaved += [] if self._bounded else rejects
                yield from rejects

    def finish(self) -> list[Reject]:
        refused = [reject for joined in self._joiner.flush() for reject in self._write(*joined)] + self._wait()
        if not self._bounded and self._limit and self._limit.passed:
            fail_bundle(self._load.limit, self._load.reject_file, self._unsaved + refused)
        return refused

    def _wait(self) -> list[Reject]:
        """Account for the piece in flight. Returns its rows that the server refused."""
        sending, self._sending = self._sending, None
        sent = sending.result() if sending else None
        self.tally.notes |= self._conformer.notes
        if sent is None:
            return []
        self.receipts.append(replace(sent, refused=[]))
        self.tally.rejected += len(sent.refused)
        if isinstance(sent, Receipt):
            self.tally.passed += sent.rows
        else:
            self.tally.passed += sent.written + sent.held_back
            self.tally.skipped += sent.skipped
            self.tally.notes |= sent.notes
        return list(sent.refused)

    def close(self) -> None:
        # Queued behind any COPY in flight: after Ctrl-C, Beam tears down a step that is still working.
        self._sender.submit(self._session.close)
        self._sender.shutdown(wait=False)

    def _send(self, piece: Piece, seams: Seams | None) -> Receipt | Committed:
        owners.check_wanted(self._load.run.id)
        if self._limit is None:
            receipt = self._session.stage(piece, self._numbers)
            return (
                replace(receipt, seams=seams, refused=list(map(seams.located, receipt.refused))) if seams else receipt
            )
        if piece.origin and piece.origin.file and not piece.origin.distinct_lines:
            if not self._load.run.policy.keyed:
                raise LoadError(
                    f"{piece.source} may give several rows for one line, and chunk commits resume by line. "
                    "Load it atomically, or with --mode=skip_existing."
                )
            piece = replace(piece, origin=replace(piece.origin, file=None))
        if self._limit.passed:
            return Committed(held_back=piece.rows)
        return self._session.commit(piece, self._limit)
