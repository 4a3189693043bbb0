"""Keeping one worker's parcels on their way, and accounting for their rows."""

import threading
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple

import pyarrow as pa

from connectors.direct.destination import Outcome, Parcel, Sender
from connectors.direct.load import Account, DirectLoad
from connectors.monitor import monitor
from connectors.running_limit import RunningLimit, fail_bundle, running_limits
from transforms.batch import Origin, lines_of, origin_of
from transforms.errors import LoadError
from transforms.rejects import Limit, Reject
from transforms.tally import Tally, add_up


class _Checked(NamedTuple):
    rows: int = 0
    rejected: int = 0
    origin: Origin | None = None
    first_line: int | None = None


class Dispatcher:
    """After an error that it may not raise it sends nothing more, and only counts the rows that still come."""

    def __init__(self, load: DirectLoad, *, bounded: bool, raises: bool) -> None:
        self._load = load
        self._bounded = bounded
        self._raises = raises
        self._sender: Sender | None = None
        self._error: str | None = None
        self._threads = ThreadPoolExecutor(load.in_flight, "beamload-sender")
        # A share of the first rows says little about the whole, and what has been sent cannot be taken back.
        limit = Limit("100%") if bounded and load.limit.text.endswith("%") else load.limit
        self._limit = running_limits.setdefault(load.reject_file.run_id, RunningLimit(limit))

    def start(self) -> None:
        self._tally, self._account = Tally("write", is_sink=True), Account()
        self._rejects: list[Reject] = []
        self._unsaved: list[Reject] = []
        self._answers: SimpleQueue[Future[tuple[int, Outcome]]] = SimpleQueue()
        self._under_way = 0
        if self._raises:
            self._error = None
        if self._sender:
            self._sender.start_bundle()

    def send(self, batches: Sequence[pa.RecordBatch]) -> None:
        for batch in batches:
            monitor.check()
            self._tally.received += len(batch)
            self._account.unwritten += len(batch)  # Until they are in a parcel, rejected or skipped.
            try:
                if not self._error:
                    self._send(batch)
            except LoadError as error:
                self._fail(str(error))

    def take_rejects(self) -> list[Reject]:
        rejects, self._rejects = self._rejects, []
        return rejects

    def finish(self) -> tuple[Tally, Account]:
        self._wait(until=0)
        if not self._bounded and self._limit.passed and self._tally.received:
            fail_bundle(self._load.limit, self._load.reject_file, self._unsaved)
        self._tally.passed += self._account.unwritten
        add_up([self._tally])
        return self._tally, self._account

    def close(self) -> None:
        # After Ctrl-C, Beam tears down a step that is still working.
        threading.Thread(target=self._close_when_idle, daemon=True).start()

    def _close_when_idle(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._sender:
            self._sender.close()

    def _send(self, batch: pa.RecordBatch) -> None:
        origin = origin_of(batch)
        if not len(batch):
            self._limit.admits(_Checked(origin=origin), 0)
            return
        # Connecting waits for the first row, since many of a runner's bundles are empty.
        self._sender = self._sender or self._load.destination.open()
        prepared = self._sender.prepare(batch)
        rejected, lacking = len(prepared.rejects), self._account.lacking
        self._account.lacking = set(prepared.lacking) if lacking is None else lacking.intersection(prepared.lacking)
        self._count(prepared.rejects, prepared.skipped, prepared.notes)
        self._account.unwritten -= rejected + prepared.skipped
        if self._limit.admits(_Checked(len(batch) - rejected, rejected, origin, lines_of(batch)[0].as_py()), 0):
            for parcel in prepared.parcels:
                # Parcels queue behind those in flight, so that the threads stay busy while the next batch is prepared.
                self._wait(until=2 * self._load.in_flight)
                self._account.unwritten -= parcel.rows
                self._under_way += 1
                self._threads.submit(self._deliver, parcel).add_done_callback(self._answers.put)

    def _deliver(self, parcel: Parcel) -> tuple[int, Outcome]:
        """On a sending thread. Also returns how many rows were left unsettled."""
        if self._error or self._limit.passed or monitor.stopped.is_set():
            return parcel.rows, Outcome()
        monitor.chunks_committed = True
        try:
            outcome = parcel.deliver()
        except LoadError as error:
            outcome = Outcome(error=str(error), in_doubt=parcel.rows)
        monitor.wrote(outcome.written)
        self._limit.admits(_Checked(), len(outcome.rejects))
        self._error = self._error or outcome.error
        return parcel.rows - outcome.written - len(outcome.rejects) - outcome.skipped if outcome.error else 0, outcome

    def _wait(self, until: int) -> None:
        while self._under_way > until:
            self._under_way -= 1
            unsettled, outcome = self._answers.get().result()
            monitor.check()
            self._account.unwritten += unsettled
            self._tally.passed += outcome.written
            self._account.in_doubt += outcome.in_doubt
            self._account.keys += [outcome.keys] if outcome.keys else []
            self._account.counts.update(outcome.counts)
            self._count(outcome.rejects, outcome.skipped, outcome.notes)
            if outcome.error:
                self._fail(outcome.error)

    def _count(self, rejects: Sequence[Reject], skipped: int, notes: Collection[str]) -> None:
        self._tally.rejected += len(rejects)
        self._tally.skipped += skipped
        self._tally.notes.update(notes)
        self._rejects += rejects
        self._unsaved += [] if self._bounded else rejects

    def _fail(self, error: str) -> None:
        self._error = self._account.error = self._error or error
        if self._raises:
            raise LoadError(self._error)
