"""Progress, cancellation and clean-up for jobs that run inside this process.

Beam's local runner has none of them. On a cluster nobody reads this state, and leases do the cleaning up.
"""

import atexit
import threading
from collections.abc import Callable

from transforms.errors import LoadError


class Monitor:
    def __init__(self) -> None:
        self.bytes_read = 0
        self.rows_read = 0
        self.rows_written = 0  # By sinks without staging.
        self.publishing = False
        self.chunks_committed = False
        self.ending = False  # An input that is followed ends after the poll in hand.
        self.stopped = threading.Event()
        self.clean_ups: dict[str, Callable[[], object]] = {}  # By load, for those that have not reached their end.
        self._lock = threading.Lock()

    def advance(self, *, size: int, rows: int) -> None:
        with self._lock:
            self.bytes_read += size
            self.rows_read += rows
        self.check()

    def wrote(self, rows: int) -> None:
        with self._lock:
            self.rows_written += rows

    def check(self) -> None:
        if self.stopped.is_set():
            raise LoadError("The job was stopped.")

    def clean_up(self) -> None:
        while self.clean_ups:
            self.clean_ups.popitem()[1]()


monitor = Monitor()
atexit.register(monitor.clean_up)
