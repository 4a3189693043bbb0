"""The step that checks a load and makes it visible."""

from collections.abc import Iterable, Sequence
from contextlib import closing, suppress

from connectors.monitor import monitor
from connectors.positions import Advance
from connectors.reject_files import Shard
from connectors.running_limit import passed_partway
from connectors.sink import only
from connectors.staged.chunk_commits import Committed, check_each_line_once
from connectors.staged.destination import Publication
from connectors.staged.load import Load
from connectors.staged.receipts import Receipt
from connectors.summary import Summary, summary_of, with_failures, with_rejects
from transforms.errors import LoadError, OutcomeUnknownError
from transforms.rejects import Reject
from transforms.tally import Tally, add_up


def publish(load: Load, outputs: Sequence[Receipt | Committed | Tally | Shard | Advance]) -> Summary:
    """Runs once all writers are done. Running it again changes nothing, and gives the same summary."""
    monitor.check()
    monitor.publishing = True
    load = load.named_by(only(Receipt, outputs))
    load.clean_up_at_exit()
    totals, shards, chunks = add_up(only(Tally, outputs)), only(Shard, outputs), only(Committed, outputs)
    so_far = summary_of(load.table, totals, written=sum(chunk.written for chunk in chunks))
    joined = {receipt.source: receipt.seams for receipt in only(Receipt, outputs) if receipt.seams}
    settled: Summary | None = None

    def save_rejects(refused: Iterable[Reject]) -> Summary:
        nonlocal settled
        late = load.reject_file.write_shard(
            seams.located(each) if (seams := joined.get(each["source"])) else each for each in refused
        )
        load.reject_file.join(shards + late)
        settled = with_rejects(so_far, load.reject_file, shards + late) | {
            "rejected": totals.rejected + sum(each.rows for each in late)
        }
        return settled

    def settle(refused: Iterable[Reject]) -> Summary:
        summary = save_rejects(refused)
        load.limit.check(summary["rejected"], summary["read"])
        if any(chunk.held_back for chunk in chunks):
            raise LoadError(passed_partway(load.limit))
        return summary

    try:
        check_each_line_once(chunks)
        # Without a part of its input, a replace would lose that part's rows, and a load's ID would be used up.
        if totals.failures and (not totals.read or load.run.policy.mode == "replace" or load.run.policy.load_id):
            raise LoadError(totals.failures[0])
        with closing(load.open()) as session:
            summary = session.publish(
                Publication(
                    only(Receipt, outputs),
                    totals.files,
                    with_rejects(so_far, load.reject_file, shards),
                    settle,
                    only(Advance, outputs),
                )
            )
    except OutcomeUnknownError:
        raise
    except LoadError as error:
        if shards and settled is None:
            with suppress(LoadError):  # The first error matters more.
                save_rejects([])
        summary = (settled or so_far) | {"error": str(error)}
    load.discard_if_possible()
    return with_failures(summary, totals.failures)
