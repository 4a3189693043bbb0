"""One direct load's identity and settings, and the step that ends it."""

from collections.abc import Sequence
from dataclasses import dataclass

from connectors.direct.destination import Destination
from connectors.reject_files import RejectFile, Shard
from connectors.running_limit import passed_partway, running_limits
from connectors.sink import only
from connectors.summary import Summary, summary_of, with_rejects
from transforms.errors import LoadError
from transforms.rejects import Limit
from transforms.tally import Tally, add_up


@dataclass
class Shortfall:
    """The good rows of one bundle that were not written."""

    rows: int = 0
    in_doubt: int = 0
    error: str | None = None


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

    def conclude(self, outputs: Sequence[Shortfall | Tally | Shard]) -> Summary:
        """Runs once all writers are done. Running it again gives the same summary."""
        tallies, shortfalls, shards = only(Tally, outputs), only(Shortfall, outputs), only(Shard, outputs)
        totals, unwritten = add_up(tallies), sum(each.rows for each in shortfalls)
        written = sum(tally.passed for tally in tallies if tally.is_sink) - unwritten
        summary = with_rejects(summary_of(self.table, totals, written=written), self.reject_file, shards)
        errors = [each.error for each in shortfalls if each.error]
        try:
            self.reject_file.join(shards)
            self.limit.check(totals.rejected, totals.read)
        except LoadError as error:
            errors.append(str(error))
        if unwritten:
            errors.append(passed_partway(self.limit))
        if in_doubt := sum(each.in_doubt for each in shortfalls):
            summary["in_doubt"] = in_doubt
            summary["notes"].append(f"Of the rows that do not count as written, {in_doubt:,} may be stored in part.")
        self.discard()
        return summary | {"error": errors[0] if errors else None}
