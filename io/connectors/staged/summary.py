"""What a load reports."""

from typing import TypedDict

from transforms.rejects import Reject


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
