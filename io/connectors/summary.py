"""What a load reports."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from connectors.reject_files import RejectFile, Shard, earliest
from transforms.errors import LoadError
from transforms.rejects import Reject, describe
from transforms.tally import Totals


class Summary(TypedDict):
    """`read` = `written` + `rejected` + `skipped`, unless the load failed."""

    table: str
    read: int
    written: int
    rejected: int
    skipped: int
    created: dict[str, str] | None  # The columns and their types, if the load created the table.
    rejects_path: str | None
    first_rejects: list[Reject]
    notes: list[str]
    error: str | None
    # From sinks without staging: rows that do not count as written, yet may be stored in whole or in part.
    in_doubt: NotRequired[int]
    # What went wrong beside a load that ran to its end, such as one feed among several. `error` is the first.
    failures: NotRequired[list[str]]


def blank_summary(table: str) -> Summary:
    return Summary(
        table=table,
        read=0,
        written=0,
        rejected=0,
        skipped=0,
        created=None,
        rejects_path=None,
        first_rejects=[],
        notes=[],
        error=None,
    )


def summary_of(table: str, totals: Totals, *, written: int) -> Summary:
    return blank_summary(table) | {
        "read": totals.read,
        "written": written,
        "rejected": totals.rejected,
        "skipped": totals.skipped,
        "notes": totals.notes,
    }


def with_rejects(summary: Summary, file: RejectFile, shards: Sequence[Shard]) -> Summary:
    examples = earliest([reject for shard in shards for reject in shard.examples])
    return {**summary, "rejects_path": file.path if shards else None, "first_rejects": examples}


def with_failures(summary: Summary, failures: Sequence[str]) -> Summary:
    if not failures:
        return summary
    if summary["error"] and "failures" not in summary:
        return {**summary, "notes": summary["notes"] + [each for each in failures if each not in summary["error"]]}
    return {**summary, "failures": [*summary.get("failures", ()), *failures], "error": summary["error"] or failures[0]}


def raise_if_refused(summary: Any) -> Any:
    if summary["error"]:
        stored = summary["written"] or summary.get("in_doubt")
        outcome = f"Only {summary['written']:,} rows were loaded." if stored else "Nothing was loaded."
        saved = [f"The rejected rows are in {summary['rejects_path']}"] if summary["rejects_path"] else []
        details = [*summary.get("failures", ())[1:], *map(describe, summary["first_rejects"])]
        raise LoadError("\n".join([f"{outcome} {summary['error']}", *details, *saved]))
    return summary
