"""One direct load's identity and settings, and the step that ends it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from connectors.direct.destination import REPLACED, Destination
from connectors.reject_files import RejectFile, Shard
from connectors.running_limit import passed_partway, running_limits
from connectors.sink import only
from connectors.summary import Summary, summary_of, with_failures, with_rejects
from transforms.errors import LoadError, quoted
from transforms.rejects import Limit
from transforms.tally import Tally, add_up


@dataclass
class Account:
    """What one bundle has to tell besides its tally."""

    unwritten: int = 0  # Good rows.
    in_doubt: int = 0
    error: str | None = None
    counts: Counter[str] = field(default_factory=Counter)
    lacking: set[str] | None = None  # From all its batches.
    keys: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class DirectLoad:
    destination: Destination
    limit: Limit
    reject_file: RejectFile
    in_process: bool
    in_flight: int
    flush_interval: float | None
    is_atomic = False

    @property
    def table(self) -> str:
        return self.destination.table

    def check(self) -> None:
        self.destination.open().close()

    def discard(self) -> None:
        running_limits.pop(self.reject_file.run_id, None)
        self.reject_file.delete_shards()

    def conclude(self, outputs: Sequence[Account | Tally | Shard]) -> Summary:
        """Runs once all writers are done. Running it again gives the same summary."""
        tallies, accounts, shards = only(Tally, outputs), only(Account, outputs), only(Shard, outputs)
        totals, unwritten = add_up(tallies), sum(each.unwritten for each in accounts)
        written = sum(tally.passed for tally in tallies if tally.is_sink) - unwritten
        summary = with_rejects(summary_of(self.table, totals, written=written), self.reject_file, shards)
        errors = [each.error for each in accounts if each.error]
        lacking = [each.lacking for each in accounts if each.lacking is not None]
        if lacking and (unknown := set.intersection(*lacking)):
            errors.append(f"No row has the field {quoted(min(unknown))}. Check the name.")
        counts = sum((each.counts for each in accounts), Counter[str]())
        summary["notes"] += [f"{what}: {count:,}." for what, count in counts.items()]
        keys = np.sort(np.frombuffer(b"".join(part for each in accounts for part in each.keys), np.uint64))
        if replaced := int(np.count_nonzero(keys[1:] == keys[:-1])):
            summary |= {"written": written - replaced, "skipped": totals.skipped + replaced}
            summary["notes"] = list(dict.fromkeys([*summary["notes"], REPLACED]))
        try:
            self.reject_file.join(shards)
            self.limit.check(totals.rejected, totals.read)
        except LoadError as error:
            errors.append(str(error))
        if unwritten:
            errors.append(passed_partway(self.limit))
        if in_doubt := sum(each.in_doubt for each in accounts):
            summary["in_doubt"] = in_doubt
            summary["notes"].append(f"Of the rows that do not count as written, {in_doubt:,} may be stored anyway.")
        self.discard()
        return with_failures(summary | {"error": errors[0] if errors else None}, totals.failures)
