"""Telling the user what a load did or would do."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from connectors import files
from connectors.staged.preview import Preview
from connectors.summary import Summary, blank_summary
from transforms.rejects import Reject, describe

_WIDEST_CELL = 30
_MOST_NOTES = 20


def write_report(path: str, summaries: Sequence[Summary], seconds: float) -> None:
    report = {**total(summaries), "seconds": round(seconds, 3), **({"tables": summaries} if summaries[1:] else {})}
    with files.create(path) as file:
        file.write(json.dumps(report, indent=2, default=str).encode() + b"\n")


def total(summaries: Iterable[Summary]) -> Summary:
    """Of a job's sinks, or of the bundles of an input that never ends."""
    result = blank_summary("")
    tables: dict[str, None] = {}
    for each in summaries:
        tables[each["table"]] = None
        for count in ("read", "written", "rejected", "skipped"):
            result[count] += each[count]
        if in_doubt := each.get("in_doubt"):
            result["in_doubt"] = result.get("in_doubt", 0) + in_doubt
        if failures := each.get("failures"):
            result["failures"] = result.get("failures", []) + failures
        result["created"] = result["created"] or each["created"]
        result["rejects_path"] = result["rejects_path"] or each["rejects_path"]
        result["error"] = result["error"] or each["error"]
        result["first_rejects"] = result["first_rejects"] or each["first_rejects"]
        result["notes"] = list(dict.fromkeys(result["notes"] + each["notes"]))
    return result | {"table": ", ".join(filter(None, tables))}


def summary_lines(summary: Summary, seconds: float) -> Iterator[str]:
    if summary["error"] and "failures" not in summary:
        yield f"Error: {summary['error']}"
    else:
        rate = f"{summary['read'] / seconds:,.0f} rows/s"
        yield f"Loaded {_rows(summary['written'])} into {summary['table'] or 'the output'} in {seconds:.1f} s ({rate})."
        yield "  {read:,} read, {written:,} written, {rejected:,} rejected, {skipped:,} skipped".format_map(summary)
        if summary["created"]:
            yield "  Created the table: " + ", ".join(f"{name} {kind}" for name, kind in summary["created"].items())
    yield from _note_lines(summary["notes"])
    yield from _reject_lines(summary["first_rejects"], summary["rejected"])
    if summary["rejects_path"]:
        yield f"The rejected rows are in {summary['rejects_path']}"
    yield from (f"Error: {failure}" for failure in summary.get("failures", ()))


def preview_lines(preview: Preview) -> Iterator[str]:
    if preview.create_statement:
        yield f"{preview.create_statement};"
    else:
        yield f"{preview.table} exists. The input fills these columns:"
        yield from (f"    {column.name} {column.declared}" for column in preview.columns)
    yield ""
    yield from table_lines([column.name for column in preview.columns], preview.rows)
    yield ""
    yield f"{_rows(preview.read)} read, of which {preview.rejected:,} would be rejected. Nothing was changed."
    yield from _note_lines(preview.notes)
    yield from _reject_lines(preview.first_rejects, preview.rejected)


def table_lines(names: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    cells = [list(names), *([_cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return (" | ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def _cell(value: object) -> str:
    text = "NULL" if value is None else "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"


def _note_lines(notes: Sequence[str]) -> Iterator[str]:
    yield from (f"  {note}" for note in notes[:_MOST_NOTES])
    if len(notes) > _MOST_NOTES:
        yield f"  … and {len(notes) - _MOST_NOTES:,} more notes, which a load's --report lists."


def _reject_lines(first: Sequence[Reject], count: int) -> Iterator[str]:
    yield from (f"  {describe(reject)}" for reject in first)
    if first and count > len(first):
        yield f"  … and {count - len(first):,} more."


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
