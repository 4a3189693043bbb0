"""The step that checks a load and makes it visible."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any

from connectors.monitor import monitor
from connectors.reject_files import Shard, earliest
from connectors.staged.load import Load
from connectors.staged.receipts import Receipt
from connectors.staged.summary import Summary
from transforms.errors import LoadError, OutcomeUnknownError
from transforms.rejects import describe
from transforms.tally import Tally, add_up


def publish(load: Load, outputs: Iterable[Receipt | Tally | Shard]) -> Summary:
    """Runs once all writers are done. Running it again changes nothing, and gives the same summary."""
    monitor.check()
    monitor.publishing = True
    load.clean_up_at_exit()
    outputs = list(outputs)
    shards = [output for output in outputs if isinstance(output, Shard)]
    totals = add_up(output for output in outputs if isinstance(output, Tally))
    summary = Summary(
        table=load.destination.table,
        read=totals.read,
        written=0,
        rejected=totals.rejected,
        skipped=totals.skipped,
        created=None,
        rejects_path=load.reject_file.path if shards else None,
        first_rejects=earliest([reject for shard in shards for reject in shard.examples]),
        notes=totals.notes,
        error=None,
    )
    try:
        # A named file is written even when empty, so that an earlier load's rejects cannot pass for this one's.
        if shards or load.reject_file_is_named:
            load.reject_file.join(shards)
        load.limit.check(totals)
        with closing(load.open()) as session:
            summary = session.publish([output for output in outputs if isinstance(output, Receipt)], summary)
    except OutcomeUnknownError:
        raise
    except LoadError as error:
        summary["error"] = str(error)
    load.discard_if_possible()
    return summary


def raise_if_refused(summary: Any) -> Any:
    if summary["error"]:
        saved = [f"The rejected rows are in {summary['rejects_path']}"] if summary["rejects_path"] else []
        lines = [f"Nothing was loaded. {summary['error']}", *map(describe, summary["first_rejects"]), *saved]
        raise LoadError("\n".join(lines))
    return summary
