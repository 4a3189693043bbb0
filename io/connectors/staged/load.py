"""One load's identity and settings, as every step of it knows them."""

import contextlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from connectors.monitor import monitor
from connectors.reject_files import RejectFile
from connectors.running_limit import running_limits
from connectors.staged import owners
from connectors.staged.destination import Destination, Run, Session
from connectors.staged.receipts import Receipt
from connectors.summary import Summary
from transforms.cast import Spelling
from transforms.errors import LoadError
from transforms.rejects import Limit


@dataclass(frozen=True)
class Load:
    run: Run
    destination: Destination
    spelling: Spelling
    limit: Limit
    reject_file: RejectFile

    @property
    def table(self) -> str:
        return self.destination.table

    @property
    def in_process(self) -> bool:
        return self.run.in_process

    @property
    def is_atomic(self) -> bool:
        return self.run.policy.commit == "atomic"

    def check(self) -> None:
        with contextlib.closing(self.open()) as session:
            session.describe()

    def open(self) -> Session:
        return self.destination.open(self.run)

    def named_by(self, receipts: Sequence[Receipt]) -> "Load":
        """A saved job's load is named by its receipts, which are new in each run and the same if publish is retried."""
        if not self.run.saved:
            return self
        name = f"{min(receipt.first for receipt in receipts):x}" if receipts else secrets.token_hex(8)
        return replace(self, run=replace(self.run, saved_load_id=f"{self.run.id}-{name}"))

    def clean_up_at_exit(self) -> None:
        if self.run.in_process:
            owners.claim(self.run.id)
            monitor.clean_ups[self.run.id] = self.discard_if_possible

    def discard(self) -> Summary | None:
        """Remove all that the load has left about. Returns its summary, if it was published."""
        monitor.clean_ups.pop(self.run.id, None)
        running_limits.pop(self.run.id, None)
        with contextlib.suppress(LoadError):  # The outcome and the staging matter more.
            self.reject_file.delete_shards(of_others=owners.has_ended)
        if self.in_process:
            owners.call_off(self.run.id)
        left_nothing = False
        try:
            with contextlib.closing(self.open()) as session:
                published = session.discard()
            left_nothing = not monitor.stopped.is_set()  # A worker that was stopped may still be staging.
            return published
        finally:
            owners.release(self.run.id, left_nothing=left_nothing)

    def discard_if_possible(self) -> None:
        # What stays behind goes when its lease runs out, and is no reason to hide the load's own outcome.
        with contextlib.suppress(LoadError, OSError):
            self.discard()
