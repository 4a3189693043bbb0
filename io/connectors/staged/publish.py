"""The step that checks a load and makes it visible."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

from connectors.monitor import monitor
from connectors.reject_files import Shard, earliest
from connectors.staged.chunk_commits import Committed
from connectors.staged.destination import Publication
from connectors.staged.load import Load
from connectors.staged.receipts import Receipt
from connectors.staged.summary import Summary, blank_summary
from transforms.errors import LoadError, OutcomeUnknownError
from transforms.rejects import Reject, describe
from transforms.tally import Tally, add_up

T = TypeVar("T")


def publish(load: Load, outputs: Sequence[Receipt | Committed | Tally | Shard]) -> Summary:
    """Runs once all writers are done. Running it again changes nothing, and gives the same summary."""
    monitor.check()
    monitor.publishing = True
    load.clean_up_at_exit()
    totals, shards, chunks = add_up(_only(Tally, outputs)), _only(Shard, outputs), _only(Committed, outputs)
    so_far = blank_summary(load.destination.table) | {
        "read": totals.read,
        "written": sum(chunk.written for chunk in chunks),
        "rejected": totals.rejected,
        "skipped": totals.skipped,
        "notes": totals.notes,
    }
    settled: Summary | None = None

    def save_rejects(refused: Iterable[Reject]) -> Summary:
        nonlocal settled
        late = load.reject_file.write_shard(refused)
        load.reject_file.join(shards + late)
        settled = _with_rejects(so_far, load, shards + late) | {
            "rejected": totals.rejected + sum(each.rows for each in late)
        }
        return settled

    def settle(refused: Iterable[Reject]) -> Summary:
        summary = save_rejects(refused)
        load.limit.check(summary["rejected"], summary["read"])
        if any(chunk.held_back for chunk in chunks):
            raise LoadError(f"The rejects passed the limit of {load.limit.text} partway. Raise --max_rejects to go on.")
        return summary

    try:
        with closing(load.open()) as session:
            summary = session.publish(
                Publication(_only(Receipt, outputs), totals.files, _with_rejects(so_far, load, shards), settle)
            )
    except OutcomeUnknownError:
        raise
    except LoadError as error:
        if shards and settled is None:
            with suppress(LoadError):  # The first error matters more.
                save_rejects([])
        summary = (settled or so_far) | {"error": str(error)}
    load.discard_if_possible()
    return summary


def raise_if_refused(summary: Any) -> Any:
    if summary["error"]:
        outcome = f"Only {summary['written']:,} rows were loaded." if summary["written"] else "Nothing was loaded."
        saved = [f"The rejected rows are in {summary['rejects_path']}"] if summary["rejects_path"] else []
        raise LoadError("\n".join([f"{outcome} {summary['error']}", *map(describe, summary["first_rejects"]), *saved]))
    return summary


def _with_rejects(summary: Summary, load: Load, shards: Sequence[Shard]) -> Summary:
    examples = earliest([reject for shard in shards for reject in shard.examples])
    return {**summary, "rejects_path": load.reject_file.path if shards else None, "first_rejects": examples}


def _only(kind: type[T], outputs: Iterable[object]) -> list[T]:
    return [output for output in outputs if isinstance(output, kind)]
