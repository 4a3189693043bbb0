"""One load's identity and settings, as every step of it knows them."""

import contextlib
from dataclasses import dataclass

from connectors.monitor import monitor
from connectors.reject_files import RejectFile
from connectors.staged.destination import Destination, Session
from connectors.staged.summary import Summary
from transforms.cast import Spelling
from transforms.errors import LoadError
from transforms.rejects import Limit


@dataclass(frozen=True)
class Load:
    id: str  # Made when the graph is built, so that a restarted job publishes once.
    destination: Destination
    spelling: Spelling
    limit: Limit
    reject_file: RejectFile
    reject_file_is_named: bool
    in_process: bool  # Whether all workers are threads of one process, with which the job ends.

    def open(self) -> Session:
        return self.destination.open(self.id, in_process=self.in_process)

    def clean_up_at_exit(self) -> None:
        if self.in_process:
            monitor.clean_ups[self.id] = self.discard_if_possible

    def discard(self) -> Summary | None:
        """Remove all that the load has left about. Returns its record, if it was published."""
        monitor.clean_ups.pop(self.id, None)
        self.reject_file.delete_shards()
        with contextlib.closing(self.open()) as session:
            return session.discard()

    def discard_if_possible(self) -> None:
        # What stays behind goes when its lease runs out, and is no reason to hide the load's own outcome.
        with contextlib.suppress(LoadError, OSError):
            self.discard()
